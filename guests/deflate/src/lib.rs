//! `deflate`: one zlib stream, as HDF5's gzip filter writes.

use h5zwasm_sdk::{Compressor, Error, Info, Layout, OptionInfo, Options, Result};
use zlib_rs::{DeflateConfig, InflateConfig, ReturnCode};

struct Deflate;

impl Compressor for Deflate {
    fn describe() -> Info {
        Info::new("deflate", env!("CARGO_PKG_VERSION"), "Deflate, the algorithm of gzip")
            .option(OptionInfo::int("level", "Higher is smaller and slower", 0..=9, 4))
    }

    fn encode(options: &Options, _: &Layout, data: Vec<u8>) -> Result<Vec<u8>> {
        let config = DeflateConfig::new(options.int("level")? as i32);
        let mut stream = vec![0; zlib_rs::compress_bound(data.len())];
        let len =
            written(zlib_rs::compress_slice(&mut stream, &data, config)).map_err(Error::failed)?;
        stream.truncate(len);
        Ok(stream)
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Vec<u8>> {
        let config = InflateConfig::default();
        let mut block = vec![0; output.byte_len()];
        let len = written(zlib_rs::decompress_slice(&mut block, &data, config))
            .map_err(Error::corrupt)?;
        block.truncate(len);
        Ok(block)
    }
}

fn written((output, code): (&mut [u8], ReturnCode)) -> Result<usize, String> {
    if code == ReturnCode::Ok { Ok(output.len()) } else { Err(format!("zlib reports {code:?}")) }
}

h5zwasm_sdk::export!(Deflate);
