//! HDF5's filter 1, deflate, which its users call gzip.
//!
//! A chunk is stored as one zlib stream. The filter's one parameter is the compression level.

use h5zwasm_libzlib::{MAX_LEVEL, compress_onto, decompress_onto};
use h5zwasm_registered::{damaged, with_growing_room};
use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};

struct Deflate;

fn level(cd_values: &[u32]) -> Result<u32> {
    match cd_values {
        &[level @ ..=MAX_LEVEL] => Ok(level),
        _ => Err(Error::bad_option("it takes one parameter, a level from 0 to 9")),
    }
}

impl RegisteredFilter for Deflate {
    const ID: u16 = 1;
    const NAME: &str = "deflate";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "HDF5's gzip, for parallel reading and writing";

    fn set_local(cd_values: Vec<u32>, _: &Chunk) -> Result<Vec<u32>> {
        level(&cd_values).map(|_| cd_values)
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let mut stream = Vec::new();
        compress_onto(&data, level(cd_values)?, &mut stream);
        if stream.len() == data.len() {
            stream.clear();
            compress_onto(&data, 0, &mut stream);
        }
        Ok(stream)
    }

    fn decode(_: &[u32], stream: Vec<u8>, size: Option<usize>) -> Result<Vec<u8>> {
        with_growing_room(size.unwrap_or(stream.len().saturating_mul(4)), |len, chunk| {
            decompress_onto(&stream, len, chunk).map_err(damaged)
        })
    }
}

h5zwasm_sdk::export_filter!(Deflate);
