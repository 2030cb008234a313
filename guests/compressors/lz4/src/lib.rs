//! `lz4`: one LZ4 block, with no header.

use h5zwasm_liblz4::{compress, decompress};
use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Result, Stage};

const BLOCK_BYTES: u32 = 128 << 10;
/// Other shapes are not the output of `shuffle` on numbers.
const MAX_PLANES: usize = 8;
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
