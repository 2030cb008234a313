//! Registered filter 2, HDF5's shuffle: byte planes, and then the bytes that make no whole element.
//!
//! The parameter is the size of an element.

use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};
use h5zwasm_transpose::bytes::{from_planes, to_planes};

struct Shuffle;

fn rearranged(
    transpose: fn(usize, &[u8]) -> Vec<u8>,
    cd_values: &[u32],
    data: Vec<u8>,
) -> Result<Vec<u8>> {
    match *cd_values {
        [size] if size == 1 || size as usize > data.len() / 2 => Ok(data),
        [size] if size > 1 => Ok(transpose(size as usize, &data)),
        _ => Err(Error::bad_option("it takes one parameter, the size of an element")),
    }
}

impl RegisteredFilter for Shuffle {
    const ID: u16 = 2;
    const NAME: &str = "shuffle";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "HDF5's shuffle, for parallel reading and writing";

    fn set_local(_: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
        Ok(vec![chunk.layout.element.size() as u32])
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        rearranged(to_planes, cd_values, data)
    }

    fn decode(cd_values: &[u32], stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        rearranged(from_planes, cd_values, stream)
    }
}

h5zwasm_sdk::export_filter!(Shuffle);
