//! `bitround`: bit rounding, which keeps only the leading bits of each float's mantissa.
//!
//! It rounds to the nearest, with ties to even, and leaves the other bits zero. So it limits the
//! relative error of normal numbers, where `quant` limits the absolute error. The output is as long
//! as the input, and a lossless stage behind it gains from the zeros. NaN, infinities and the fill
//! value stay as they are, and no value is rounded to one of them. See `docs/lossy.md`.

use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Options, Result, Stage};

#[derive(Options)]
struct Settings {
    /// How many bits of the mantissa to keep
    #[option(max = 52)]
    bits: u8,
    #[option(host = "fill")]
    fill: Option<Vec<u8>>,
}

struct Bitround;

impl Compressor for Bitround {
    type Options = Settings;

    fn describe() -> Info {
        let summary = "Lossy: rounds floats to fewer bits, to help the next stage";
        Info::new("bitround", env!("CARGO_PKG_VERSION"), summary).elements(&[
            Element::F16,
            Element::F32,
            Element::F64,
        ])
    }

    fn plan(_: &Settings, input: &Layout) -> Result<Stage> {
        if let Element::Opaque(_) = input.element {
            return Err(Error::unsupported("it takes f16, f32 and f64"));
        }
        Ok(Stage::default()
            .with_trait(Stage::LOSSY)
            .with_trait(Stage::REWRITE_STABLE)
            .output(input.clone()))
    }

    fn encode(options: &Settings, mut block: Block) -> Result<Vec<u8>> {
        macro_rules! round {
            ($word:ty, $mantissa:literal) => {{
                let dropped = u32::saturating_sub($mantissa, options.bits.into());
                let infinity = <$word>::MAX >> 1 >> $mantissa << $mantissa;
                let fill = options.fill.as_deref().and_then(|it| it.try_into().ok());
                // With no fill value, the substitute is an infinity, which is kept anyway.
                let fill = fill.map_or(infinity, <$word>::from_le_bytes);
                // Readers compare numbers, so a fill value of zero has both signs.
                let compared = <$word>::MAX >> u32::from(fill << 1 == 0);
                let is_special =
                    |bits: $word| (bits & infinity == infinity) | ((bits ^ fill) & compared == 0);
                for bits in block.values_mut::<$word>()?.iter_mut().filter(|_| dropped > 0) {
                    // Ties go to the even neighbour.
                    let half = (1 << dropped >> 1) - 1 + (*bits >> dropped & 1);
                    let rounded = bits.wrapping_add(half) >> dropped << dropped;
                    *bits = if is_special(*bits) | is_special(rounded) { *bits } else { rounded };
                }
            }};
        }
        match block.layout().element {
            Element::F16 => round!(u16, 10),
            Element::F32 => round!(u32, 23),
            _ => round!(u64, 52),
        }
        Ok(block.into_bytes())
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        Block::from_bytes(output, stream)
    }
}

h5zwasm_sdk::export!(Bitround);
