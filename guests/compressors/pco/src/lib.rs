//! `pco`: Pcodec, a lossless coder that models the distribution of numbers.
//!
//! It sorts the numbers or their differences into bins, codes each one's bin with tANS, and stores
//! its offset within the bin as plain bits.

use h5zwasm_libpco::{Effort, compress, decompress, unfit};
use h5zwasm_sdk::{Block, Compressor, Element, Info, Layout, Options, Result, Stage};

#[derive(Options)]
struct Settings {
    /// Higher is smaller and slower
    #[option(default = 8, max = 12)]
    level: u8,
}

struct Pco;

impl Compressor for Pco {
    type Options = Settings;

    fn describe() -> Info {
        Info::new("pco", env!("CARGO_PKG_VERSION"), "Pcodec: a high ratio on numbers")
            .elements(Element::NUMBERS)
    }

    fn plan(_: &Settings, input: &Layout) -> Result<Stage> {
        // Pcodec studies each block first, which pays only over many values.
        matches!(input.element.size(), 1 | 2 | 4 | 8)
            .then(|| Stage::default().block_size(768 << 10))
            .ok_or_else(unfit)
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        compress(block, Effort { level: options.level, deltas: true })
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        decompress(&stream, output)
    }
}

h5zwasm_sdk::export!(Pco);
