//! `lz4`: one LZ4 block, with no header. LZ4 is LZ77 matching with no entropy coder.

use h5zwasm_liblz4::{compress, decompress};
use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Result, Stage};

/// The bytes to ask for in a block, or in each of its byte planes: twice LZ4's window. More would
/// find few more matches, and leave the cache.
const BLOCK_BYTES: u32 = 128 << 10;
/// The most rows of a shape that is taken for the output of `shuffle`: the widest number's bytes.
const MAX_PLANES: usize = 8;
/// The shortest row that is taken for a byte plane, and not for a row of a small array of bytes.
const MIN_PLANE_LEN: usize = 4 << 10;

struct Lz4;

impl Compressor for Lz4 {
    type Options = ();

    fn describe() -> Info {
        Info::new("lz4", env!("CARGO_PKG_VERSION"), "LZ4: the fastest, for a modest ratio")
            .elements(&[Element::U8])
    }

    fn plan(_: &(), input: &Layout) -> Result<Stage> {
        // Matches reach back only 64 KiB, and at this speed it pays to stay in the cache. Behind
        // `shuffle` they lie within a byte plane, so each of those should fill the window.
        let planes = match (input.element, &input.shape[..]) {
            (Element::U8, &[planes @ ..=MAX_PLANES, len]) if len >= MIN_PLANE_LEN => planes,
            _ => 1,
        };
        Ok(Stage::default().block_size(planes as u32 * BLOCK_BYTES))
    }

    fn encode(_: &(), block: Block) -> Result<Vec<u8>> {
        Ok(compress(block.bytes()))
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Block> {
        let bytes = decompress(&data, output.byte_len());
        Block::from_bytes(
            output,
            bytes.ok_or_else(|| Error::corrupt("the stream is not valid LZ4"))?,
        )
    }
}

h5zwasm_sdk::export!(Lz4);
