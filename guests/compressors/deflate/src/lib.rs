//! `deflate`: one zlib stream, as HDF5's gzip filter writes. Deflate is LZ77 matching followed by
//! Huffman coding.
//!
//! This uses zlib-rs, and the sandboxed gzip filter uses libdeflate. The two libraries write
//! different streams for the same input, so giving both the same one would change the chunks that
//! one of them stores.

use h5zwasm_sdk::{Block, Compressor, Error, Info, Layout, Options, Result};
use zlib_rs::{DeflateConfig, InflateConfig, ReturnCode};

#[derive(Options)]
struct Settings {
    /// Higher is smaller and slower
    #[option(default = 4, min = 0, max = 9)]
    level: i32,
}

struct Deflate;

impl Compressor for Deflate {
    type Options = Settings;

    fn describe() -> Info {
        Info::new("deflate", env!("CARGO_PKG_VERSION"), "Deflate, the algorithm of gzip")
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        let (data, config) = (block.bytes(), DeflateConfig::new(options.level));
        let mut stream = vec![0; zlib_rs::compress_bound(data.len())];
        let len =
            written(zlib_rs::compress_slice(&mut stream, data, config)).map_err(Error::failed)?;
        stream.truncate(len);
        Ok(stream)
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Block> {
        let config = InflateConfig::default();
        let mut block = vec![0; output.byte_len()];
        let len = written(zlib_rs::decompress_slice(&mut block, &data, config))
            .map_err(Error::corrupt)?;
        block.truncate(len);
        Block::from_bytes(output, block)
    }
}

fn written((output, code): (&mut [u8], ReturnCode)) -> Result<usize, String> {
    if code == ReturnCode::Ok { Ok(output.len()) } else { Err(format!("zlib reports {code:?}")) }
}

h5zwasm_sdk::export!(Deflate);
