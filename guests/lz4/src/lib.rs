//! `lz4`: one LZ4 block, with no header.
//!
//! The codec is our own, as the libraries take their 32-bit paths in WebAssembly and use no SIMD.
//! The tests hold it against liblz4 in both directions.

mod decode;
mod encode;
mod raw;

use h5zwasm_sdk::{Block, Compressor, Error, Info, Layout, Result, Stage};

struct Lz4;

impl Compressor for Lz4 {
    type Options = ();

    fn describe() -> Info {
        Info::new("lz4", env!("CARGO_PKG_VERSION"), "LZ4: the fastest, for a modest ratio")
    }

    fn plan(_: &(), _: &Layout) -> Result<Stage> {
        // Matches reach back only 64 KiB, and at this speed it pays to stay in the cache.
        Ok(Stage::default().block_size(128 << 10))
    }

    fn encode(_: &(), block: Block) -> Result<Vec<u8>> {
        Ok(encode::block(block.bytes()))
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Block> {
        let bytes = decode::block(&data, output.byte_len());
        Block::from_bytes(
            output,
            bytes.ok_or_else(|| Error::corrupt("the stream is not valid LZ4"))?,
        )
    }
}

h5zwasm_sdk::export!(Lz4);
