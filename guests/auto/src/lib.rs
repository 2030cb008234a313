//! `auto`: lossless. It tries several methods on a sample of each block, and uses the best.

mod decimal;
mod method;
mod palette;

use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Options, Result, Stage};
use method::{Coder, Predicted};

/// The last byte of a stream of scaled floats, and of one of ranks. No method has either.
const DECIMAL: u8 = 14;
const PALETTE: u8 = 15;
/// A sample is so many runs from all over the block, and at most so many elements.
const RUNS: usize = 8;
const SAMPLE_LEN: usize = 4096;

#[derive(Options)]
struct Settings {
    /// 0 uses lz4, 1 zstd, and 2 pco as well. 3 tries every method on the whole block.
    #[option(default = 2, max = 3)]
    level: u8,
}

struct Auto;

impl Compressor for Auto {
    type Options = Settings;

    fn describe() -> Info {
        let summary = "Lossless: picks a predictor and a coder for each block";
        Info::new("auto", env!("CARGO_PKG_VERSION"), summary).elements(Element::NUMBERS)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        // A chunk of the usual size makes two blocks. Wide elements need more, to fill zstd's window.
        let wide = (input.element.size().min(8) as u32) << 17;
        Ok(Stage::default().block_size(if options.level > 2 {
            4 << 20
        } else {
            wide.max(768 << 10)
        }))
    }

    fn encode(&Settings { level }: &Settings, block: Block) -> Result<Vec<u8>> {
        if level == 0 {
            return compress(block, level);
        }
        let Some((ranks, values)) = palette::rank(&block)? else {
            return match decimal::scale(&block)? {
                Some((integers, key)) => {
                    Ok([compress(integers, level)?, key, vec![DECIMAL]].concat())
                }
                None => compress(block, level),
            };
        };
        let count = (values.len() / block.layout().element.size()) as u16;
        Ok([&compress(ranks, level)?[..], &values, &count.to_le_bytes(), &[PALETTE]].concat())
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        if let [rest @ .., DECIMAL] = &stream[..] {
            return decimal::restore(rest, output, method::decode);
        }
        let [ref rest @ .., low, high, PALETTE] = stream[..] else {
            return method::decode(output, &stream);
        };
        let count = usize::from(u16::from_le_bytes([low, high]));
        let at = rest.len().checked_sub(count.saturating_mul(output.element.size()));
        let (ranks, values) = rest.split_at(at.ok_or(Error::corrupt("the stream is too short"))?);
        palette::look_up(
            &method::decode(&palette::ranks_layout(output, count), ranks)?,
            values,
            output,
        )
    }
}

fn compress(block: Block, level: u8) -> Result<Vec<u8>> {
    let differences = if level > 0 { Predicted::differences(&block)? } else { None };
    let plain = Predicted { block, axes: 0 };
    let coders: &[Coder] = match level {
        0 => &[Coder::ShuffleLz4, Coder::BitshuffleLz4, Coder::Lz4],
        _ => &[Coder::ShuffleZstd, Coder::Zstd],
    };
    let mut methods: Vec<_> = coders.iter().map(|coder| (&plain, *coder)).collect();
    match &differences {
        Some(differences) if level == 1 => methods.push((differences, Coder::ShuffleZstd)),
        Some(differences) => methods.extend([(differences, Coder::Pco), (&plain, Coder::Pco)]),
        None => {}
    }

    let count = plain.block.layout().count();
    if level > 2 || count <= 2 * SAMPLE_LEN {
        let streams = methods.iter().map(|(input, coder)| input.encode(*coder, level));
        return Ok(streams
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .min_by_key(Vec::len)
            .unwrap_or_default());
    }
    let estimate = |&(input, coder): &(_, Coder)| {
        Ok((sample(input)?.encode(coder, level)?.len(), input, coder))
    };
    let mut ranked = methods.iter().map(estimate).collect::<Result<Vec<_>>>()?;
    ranked.sort_by_key(|method| method.0);
    // A sample shows no distant repeats. So the best of the methods that find those, which are
    // the fast ones, runs in any case, and Pcodec only if it promises to beat that.
    let (mut best, mut pco) = (None, None);
    for (len, input, coder) in ranked.into_iter().rev() {
        *(if coder == Coder::Pco { &mut pco } else { &mut best }) = Some((len, input, coder));
    }
    let stream = best.map_or(Ok(Vec::new()), |(_, input, coder)| input.encode(coder, level))?;
    match pco.filter(|(len, ..)| {
        (len.saturating_sub(OVERHEAD) as f64)
            < stream.len() as f64 * SAMPLE_LEN as f64 / count as f64
    }) {
        Some((_, input, coder)) => {
            Ok(std::cmp::min_by_key(stream, input.encode(coder, level)?, Vec::len))
        }
        None => Ok(stream),
    }
}

/// About what Pcodec's tables take, which a whole block has no more of than its sample.
const OVERHEAD: usize = 100;

fn sample(input: &Predicted) -> Result<Predicted> {
    let (layout, data) = (input.block.layout(), input.block.bytes());
    let (size, run) = (layout.element.size(), SAMPLE_LEN / RUNS);
    // The odd offset keeps the runs from all lying at the same place in their planes.
    let start =
        |index: usize| (layout.count() - run) / (RUNS * RUNS) * (index * RUNS + index * 3 % RUNS);
    let runs: Vec<_> = (0..RUNS).map(|index| &data[start(index) * size..][..run * size]).collect();
    let layout = Layout { element: layout.element, shape: vec![SAMPLE_LEN] };
    Ok(Predicted { block: Block::from_bytes(&layout, runs.concat())?, axes: input.axes })
}

h5zwasm_sdk::export!(Auto);
