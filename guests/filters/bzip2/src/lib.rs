//! Registered filter 307, bzip2: the Burrows-Wheeler transform with Huffman coding.
//!
//! A chunk is one bzip2 stream. The parameter is the length of a block, in units of 100,000 bytes.

use std::io::Write;

use bzip2::write::BzEncoder;
use bzip2::{Compression, Decompress, Status};
use h5zwasm_registered::{cut_short, damaged, padded, room};
use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};

struct Bzip2;

fn level(cd_values: &[u32]) -> Result<Compression> {
    Compression::try_new(*cd_values.first().unwrap_or(&9))
        .ok_or_else(|| Error::bad_option("the block size must be from 1 to 9"))
}

impl RegisteredFilter for Bzip2 {
    const ID: u16 = 307;
    const NAME: &str = "bzip2";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "bzip2";

    fn set_local(cd_values: Vec<u32>, _: &Chunk) -> Result<Vec<u32>> {
        level(&cd_values).map(|_| cd_values)
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let mut encoder = BzEncoder::new(Vec::with_capacity(data.len()), level(cd_values)?);
        let stream = encoder.write_all(&data).and_then(|()| encoder.finish());
        Ok(padded(stream.map_err(Error::failed)?, data.len(), &[0]))
    }

    fn decode(_: &[u32], stream: Vec<u8>, size: Option<usize>) -> Result<Vec<u8>> {
        let (mut chunk, _) = room(size.unwrap_or(stream.len().saturating_mul(4)) as u64)?;
        let mut decoder = Decompress::new(false);
        loop {
            let rest = &stream[decoder.total_in() as usize..];
            match decoder.decompress_vec(rest, &mut chunk).map_err(damaged)? {
                Status::StreamEnd => return Ok(chunk),
                Status::MemNeeded => return Err(Error::failed("it ran out of memory")),
                _ if chunk.len() < chunk.capacity() => return Err(cut_short()),
                _ => {
                    let (mut larger, _) = room(2 * chunk.len() as u64)?;
                    larger.extend_from_slice(&chunk);
                    chunk = larger;
                }
            }
        }
    }
}

h5zwasm_sdk::export_filter!(Bzip2);
