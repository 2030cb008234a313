//! `lz4`: one LZ4 block, with no header.
//!
//! The codec is our own, as the libraries take their 32-bit paths in WebAssembly and use no SIMD.
//! The tests hold it against liblz4 in both directions.

mod decode;
mod encode;
mod raw;

use h5zwasm_sdk::{Compressor, Error, Info, Layout, Options, Result, Stage};

struct Lz4;

impl Compressor for Lz4 {
    fn describe() -> Info {
        Info::new("lz4", env!("CARGO_PKG_VERSION"), "LZ4: the fastest, for a modest ratio")
    }

    fn plan(_: &Options, _: &Layout) -> Result<Stage> {
        // Matches reach back only 64 KiB, and at this speed it pays to stay in the cache.
        Ok(Stage::default().block_size(128 << 10))
    }

    fn encode(_: &Options, _: &Layout, data: Vec<u8>) -> Result<Vec<u8>> {
        Ok(encode::block(&data))
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Vec<u8>> {
        decode::block(&data, output.byte_len())
            .ok_or_else(|| Error::corrupt("the stream is not valid LZ4"))
    }
}

h5zwasm_sdk::export!(Lz4);
