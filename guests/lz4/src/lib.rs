//! `lz4`: one LZ4 block, with no header.

use h5zwasm_sdk::{Compressor, Error, Info, Layout, Options, Result};

struct Lz4;

impl Compressor for Lz4 {
    fn describe() -> Info {
        Info::new("lz4", env!("CARGO_PKG_VERSION"), "LZ4: the fastest, for a modest ratio")
    }

    fn encode(_: &Options, _: &Layout, data: Vec<u8>) -> Result<Vec<u8>> {
        Ok(lz4_flex::block::compress(&data))
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Vec<u8>> {
        lz4_flex::block::decompress(&data, output.byte_len()).map_err(Error::corrupt)
    }
}

h5zwasm_sdk::export!(Lz4);
