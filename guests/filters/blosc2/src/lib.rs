//! Registered filter 32026, Blosc2: each chunk is a [`frame`] that holds one [`buffer`].
//!
//! For a chunk with several axes, the frame says that the buffer's blocks are [`boxes`] of an array.
//!
//! The parameters are a version, the bytes of a block (or 0), of an element and of a chunk, the level,
//! the [`transform`] and the codec. With several axes, their number and their extents follow.

mod boxes;
mod buffer;
mod frame;
mod transform;

use h5zwasm_blosc::Codec;
use h5zwasm_registered::word;
use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};

use boxes::Boxes;
use buffer::Settings;

/// The revision of the native HDF5 filter, which is the first of the stored `cd_values`.
const FILTER_VERSION: u32 = 1;
/// The level, the transform and the codec where a request has none.
const DEFAULTS: [u32; 3] = [5, 1, 0];
const MAX_RANK: usize = 16;

struct Blosc2;

fn settings(cd_values: &[u32]) -> Result<Settings> {
    let [level, transform, codec] =
        [0, 1, 2].map(|at| *cd_values.get(4 + at).unwrap_or(&DEFAULTS[at]));
    if level > 9 {
        return Err(Error::bad_option("the level must be from 0 to 9"));
    }
    let transform = u8::try_from(transform).ok().filter(|it| transform::WRITTEN.contains(it));
    let transform = transform.ok_or(Error::bad_option(
        "the filter must be 0 (none), 1 (shuffle), 2 (bitshuffle), 3 (delta) or 35 (bytedelta)",
    ))?;
    let codec = Codec::REQUESTED.get(codec as usize).filter(|it| **it != Codec::Snappy);
    let codec = *codec.ok_or(Error::bad_option("the codec must be 0, 1, 2, 4 or 5"))?;
    let size = u8::try_from(word(cd_values, 2)).unwrap_or(1).max(1).into();
    Ok(Settings { codec, level, transform, size })
}

impl RegisteredFilter for Blosc2 {
    const ID: u16 = 32026;
    const NAME: &str = "blosc2";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "Blosc2, with BloscLZ, LZ4, LZ4HC, zlib or Zstandard";

    fn set_local(mut cd_values: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
        let (shape, len) = (&chunk.layout.shape, chunk.layout.byte_len() as u32);
        let known = [FILTER_VERSION, word(&cd_values, 1), chunk.base_size as u32, len];
        cd_values.splice(..cd_values.len().min(known.len()), known);
        cd_values.truncate(7);
        if (2..=MAX_RANK).contains(&shape.len()) {
            cd_values.extend(&DEFAULTS[cd_values.len() - 4..]);
            cd_values.extend([shape.len()].iter().chain(shape).map(|number| *number as u32));
        }
        settings(&cd_values).map(|_| cd_values)
    }

    fn chunk_size(cd_values: &[u32]) -> Option<u64> {
        Some(word(cd_values, 3).into()).filter(|size| *size > 0)
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let settings = settings(cd_values)?;
        let block_len = match word(cd_values, 1) as usize {
            0 => settings.usual_block_len(),
            asked => asked,
        };
        let shape: Vec<_> = cd_values.iter().skip(8).map(|extent| *extent as usize).collect();
        let len = shape.iter().try_fold(settings.size, |len, extent| len.checked_mul(*extent));
        // An earlier filter may have added bytes, and an element may be an array or too large.
        let is_array = (2..=MAX_RANK).contains(&shape.len()) && len == Some(data.len());
        let boxes = is_array.then(|| Boxes::of_about(block_len, shape, settings.size));
        let buffer = match &boxes {
            Some(boxes) => buffer::compress(settings, boxes.block_len(), &boxes.gather(&data))?,
            None => buffer::compress(settings, block_len, &data)?,
        };
        Ok(frame::write(settings, boxes.as_ref(), &buffer, data.len()))
    }

    fn decode(_: &[u32], stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        frame::read(&stream)
    }
}

h5zwasm_sdk::export_filter!(Blosc2);
