//! Registered filter 32015, Zstandard: a chunk is one or more Zstandard frames.
//!
//! The parameter is the level, as a signed number.

use h5zwasm_libzstd::{Settings, compress, decompress_onto, greatest_len};
use h5zwasm_registered::{damaged, padded, room, word};
use h5zwasm_sdk::{Error, RegisteredFilter, Result};

/// An empty Zstandard frame of the kind that decoders skip, which serves as padding.
const SKIPPABLE_FRAME: [u8; 8] = [0x50, 0x2a, 0x4d, 0x18, 0, 0, 0, 0];

struct Zstd;

impl RegisteredFilter for Zstd {
    const ID: u16 = 32015;
    const NAME: &str = "HDF5 zstd filter; see \
        https://github.com/HDFGroup/hdf5_plugins/blob/master/docs/RegisteredFilterPlugins.md";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "Zstandard";

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        // The library takes 0 for its default, and clamps a level that is out of range.
        let settings = Settings::level(word(cd_values, 0).cast_signed());
        Ok(padded(compress(&data, settings).map_err(Error::failed)?, data.len(), &SKIPPABLE_FRAME))
    }

    fn decode(_: &[u32], stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        let len = greatest_len(&stream).ok_or_else(|| damaged("it is no Zstandard frame"))?;
        let (mut chunk, len) = room(len)?;
        decompress_onto(&stream, len, &mut chunk).map_err(damaged)?;
        Ok(chunk)
    }
}

h5zwasm_sdk::export_filter!(Zstd);
