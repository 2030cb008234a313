//! `zstd`: one Zstandard frame. Zstandard is LZ77 matching followed by Huffman and tANS coding.
//!
//! Behind `shuffle`, each byte plane has statistics of its own. So planes don't share a Zstandard
//! block, whose entropy tables would then suit neither.

use std::num::NonZero;

use h5zwasm_libzstd::{BLOCK_LEN, Settings, compress, decompress};
use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Options, Result, Stage};

/// The fewest bytes of a byte plane that pay for entropy tables of its own. A tuning choice that
/// the decoder doesn't depend on.
const MIN_PLANE_LEN: usize = 4 << 10;
/// The most rows of a shape that is taken for byte planes. 16 covers a complex number of two f64s.
const MAX_PLANES: usize = 16;

#[derive(Options)]
struct Level {
    /// Higher is smaller and slower
    #[option(default = 3, min = -50, max = 22)]
    level: i32,
}

struct Zstd;

impl Compressor for Zstd {
    type Options = Level;

    fn describe() -> Info {
        Info::new("zstd", env!("CARGO_PKG_VERSION"), "Zstandard: a good ratio at a good speed")
            .elements(&[Element::U8])
    }

    fn plan(options: &Level, input: &Layout) -> Result<Stage> {
        // Those who choose a high level want the distant matches more than the threads.
        let least = if options.level < 10 { 256 << 10 } else { 4 << 20 };
        // A plane that fills one of Zstandard's blocks makes the most of its tables.
        let full_planes = planes(input).map_or(0, |planes| planes.get() * BLOCK_LEN);
        Ok(Stage::default().block_size(full_planes.max(least) as u32))
    }

    fn encode(options: &Level, block: Block) -> Result<Vec<u8>> {
        let (level, planes) = (options.level, planes(block.layout()));
        // Within a plane, a short match hardly beats Huffman codes, and takes far longer.
        let light = planes.is_some() && (0..=3).contains(&level);
        let parts = planes.unwrap_or(NonZero::<usize>::MIN);
        compress(block.bytes(), Settings { level, light, parts }).map_err(Error::failed)
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Block> {
        Block::from_bytes(output, decompress(&data, output.byte_len()).map_err(Error::corrupt)?)
    }
}

/// How many byte planes the block consists of, if it looks like the output of `shuffle`.
fn planes(layout: &Layout) -> Option<NonZero<usize>> {
    match (layout.element, &layout.shape[..]) {
        (Element::U8, &[planes, len]) if planes <= MAX_PLANES && len >= MIN_PLANE_LEN => {
            NonZero::new(planes)
        }
        _ => None,
    }
}

h5zwasm_sdk::export!(Zstd);
