//! `shuffle`: groups the bytes of a block by their place in the element, as HDF5's shuffle does.
//!
//! The high bytes of neighbouring numbers tend to agree, and so become runs for the next stage. The
//! output's shape is one row for each byte plane, by which `lz4` and `zstd` recognize the planes.

use h5zwasm_sdk::{Block, Compressor, Info, Layout, Result, Stage};
use h5zwasm_transpose::bytes;

struct Shuffle;

impl Compressor for Shuffle {
    type Options = ();

    fn describe() -> Info {
        let summary = "Groups bytes by significance, to help the next stage";
        Info::new("shuffle", env!("CARGO_PKG_VERSION"), summary)
    }

    fn plan(_: &(), input: &Layout) -> Result<Stage> {
        Ok(Stage::default().output(Layout::bytes([input.element.size(), input.count()])))
    }

    fn encode(_: &(), block: Block) -> Result<Vec<u8>> {
        Ok(rearrange(bytes::to_planes, block))
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Block> {
        Block::from_bytes(output, rearrange(bytes::from_planes, Block::from_bytes(output, data)?))
    }
}

fn rearrange(transpose: fn(usize, &[u8]) -> Vec<u8>, block: Block) -> Vec<u8> {
    match block.layout().element.size() {
        1 => block.into_bytes(),
        size => transpose(size, block.bytes()),
    }
}

h5zwasm_sdk::export!(Shuffle);
