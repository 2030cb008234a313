//! A compressor to start from. It stores each value's difference from an earlier one, in as few
//! bytes as that takes.

use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Options, Result, Stage};

/// What a spec may set, as in `@NAME@(lag=2)`.
#[derive(Options)]
struct Settings {
    /// How far back the earlier value lies
    #[option(default = 1, min = 1, max = 64)]
    lag: u8,
}

struct Codec;

impl Compressor for Codec {
    type Options = Settings;

    fn describe() -> Info {
        Info::new("@NAME@", env!("CARGO_PKG_VERSION"), "Differences, in few bytes each")
            .elements(Element::NUMBERS)
    }

    fn plan(_: &Settings, input: &Layout) -> Result<Stage> {
        match input.element.size() {
            1 | 2 | 4 | 8 => Ok(Stage::default()),
            _ => Err(Error::unsupported("it takes elements of 1, 2, 4 or 8 bytes")),
        }
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        // An unsigned type shows the bits of any element of its size. For arithmetic on floats,
        // match on the element and take `block.values::<f32>()`.
        Ok(match block.layout().element.size() {
            1 => pack(block.values::<u8>()?, options.lag),
            2 => pack(block.values::<u16>()?, options.lag),
            4 => pack(block.values::<u32>()?, options.lag),
            _ => pack(block.values::<u64>()?, options.lag),
        })
    }

    fn decode(output: &Layout, _format: u32, stream: Vec<u8>) -> Result<Block> {
        let mut block = Block::zeroed(output);
        let done = match output.element.size() {
            1 => unpack(&stream, block.values_mut::<u8>()?),
            2 => unpack(&stream, block.values_mut::<u16>()?),
            4 => unpack(&stream, block.values_mut::<u32>()?),
            _ => unpack(&stream, block.values_mut::<u64>()?),
        };
        done.map(|()| block).ok_or(Error::corrupt("the stream is damaged"))
    }
}

h5zwasm_sdk::export!(Codec);

fn earlier<T: Copy + Into<u64>>(values: &[T], at: usize, lag: u8) -> u64 {
    at.checked_sub(lag.into()).map_or(0, |at| values[at].into())
}

fn pack<T: Copy + Into<u64>>(values: &[T], lag: u8) -> Vec<u8> {
    // `decode` gets no options, so the stream starts with the lag.
    let mut stream = vec![lag];
    for (at, &value) in values.iter().enumerate() {
        let step = value.into().wrapping_sub(earlier(values, at, lag)) as i64;
        // The sign goes into the lowest bit, and then seven bits into each byte.
        let mut code = (step << 1 ^ step >> 63) as u64;
        while code >= 0x80 {
            stream.push(code as u8 | 0x80);
            code >>= 7;
        }
        stream.push(code as u8);
    }
    stream
}

fn unpack<T: Copy + Into<u64> + TryFrom<u64>>(stream: &[u8], values: &mut [T]) -> Option<()> {
    let mut bytes = stream.iter().copied();
    let lag = bytes.next()?;
    for at in 0..values.len() {
        let mut code = 0_u64;
        for shift in (0..64).step_by(7) {
            let byte = bytes.next()?;
            code |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        let step = code >> 1 ^ (code & 1).wrapping_neg();
        values[at] = earlier(values, at, lag).wrapping_add(step).try_into().ok()?;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ramp_shrinks_and_comes_back() -> Result<()> {
        let ramp: Vec<i32> = (0..1000).map(|at| 50_000 + 3 * at).collect();
        let block = Block::from_values([10, 100], &ramp)?;
        let (stream, back) = h5zwasm_sdk::round_trip::<Codec>(&Settings::defaults()?, &block)?;
        assert!(stream.len() < block.bytes().len() / 3);
        assert_eq!(back, block);
        Ok(())
    }
}
