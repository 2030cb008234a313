//! Registered filter 32000, h5py's LZF: a chunk is one LZF stream.
//!
//! The parameters are the versions of the filter and of LZF, and the bytes of a chunk.

use h5zwasm_liblzf::Lzf;
use h5zwasm_registered::{damaged, with_growing_room, word};
use h5zwasm_sdk::{Chunk, RegisteredFilter, Result};

/// The versions that h5py stores: 4 of its filter, and 1.5 of LZF's interface.
const VERSIONS: [u32; 2] = [4, 0x105];

struct Filter;

impl RegisteredFilter for Filter {
    const ID: u16 = 32000;
    const NAME: &str = "lzf";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "LZF, as h5py writes it";

    fn set_local(mut cd_values: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
        cd_values.resize(cd_values.len().max(3), 0);
        for (given, version) in cd_values.iter_mut().zip(VERSIONS).filter(|it| *it.0 == 0) {
            *given = version;
        }
        cd_values[2] = chunk.layout.byte_len() as u32;
        Ok(cd_values)
    }

    fn chunk_size(cd_values: &[u32]) -> Option<u64> {
        Some(word(cd_values, 2).into()).filter(|size| *size > 0)
    }

    fn encode(_: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let mut stream = Vec::new();
        Lzf::compress_onto(&data, &mut stream);
        // A stream must not have its chunk's length: see `h5zwasm_registered::padded`.
        if stream.len() == data.len() {
            stream.clear();
            Lzf::literals_onto(&data, &mut stream);
        }
        Ok(stream)
    }

    fn decode(_: &[u32], stream: Vec<u8>, size: Option<usize>) -> Result<Vec<u8>> {
        // An earlier filter may have added a checksum.
        let guess = size.unwrap_or(stream.len().saturating_mul(4)).saturating_add(64);
        with_growing_room(guess, |len, chunk| {
            Lzf::decompress_onto(&stream, len, chunk).ok_or_else(|| damaged("it is not LZF"))
        })
    }
}

h5zwasm_sdk::export_filter!(Filter);
