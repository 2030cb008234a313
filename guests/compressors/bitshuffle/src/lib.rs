//! `bitshuffle`: groups the bits of a block by their place in the element.
//!
//! This is Bitshuffle's transposition. A bit that rarely changes becomes a long run for the next
//! stage, even where its byte does change.

use h5zwasm_sdk::{Block, Compressor, Error, Info, Layout, Result, Stage};
use h5zwasm_transpose::bits;

struct Bitshuffle;

impl Compressor for Bitshuffle {
    type Options = ();

    fn describe() -> Info {
        let summary = "Groups bits by significance, to help the next stage";
        Info::new("bitshuffle", env!("CARGO_PKG_VERSION"), summary)
    }

    fn plan(_: &(), input: &Layout) -> Result<Stage> {
        Ok(Stage::default().output(planes_of(input)))
    }

    fn encode(_: &(), block: Block) -> Result<Vec<u8>> {
        Ok(bits::to_planes(block.layout().element.size(), block.bytes()))
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Block> {
        if data.len() != planes_of(output).byte_len() {
            return Err(Error::corrupt("the stream has the wrong length"));
        }
        Block::from_bytes(output, bits::from_planes(output.element.size(), output.count(), &data))
    }
}

fn planes_of(layout: &Layout) -> Layout {
    Layout::bytes([8 * layout.element.size(), bits::plane_len(layout.count())])
}

h5zwasm_sdk::export!(Bitshuffle);
