//! A dataset's chunks as workers handle them, with no call of HDF5.

use std::sync::Arc;

use h5zwasm::{Buffer, Contents, Error, ErrorKind, Pipeline, Result, log};

use super::memory::{Input, Output};
use super::region::Tile;
use crate::codec::Codec;
use crate::hdf5::{Dataset, Filling};
use crate::params::corrupt;
use crate::state::State;

/// Chunks that are under way may hold this much, unless there is only one.
const MAX_BYTES_UNDER_WAY: usize = 512 << 20;

pub struct Chunks {
    codec: Arc<Codec>,
    pub shape: Vec<usize>,
    pub element_size: usize,
    pub filling: Filling,
}

/// A chunk as the file has it.
pub struct StoredChunk {
    pub bytes: Buffer,
    pub skipped_filters: u32,
}

/// A chunk for the file, and why it isn't compressed if a compressor has failed.
pub struct Frame {
    pub bytes: Buffer,
    pub failure: Option<Error>,
}

impl Chunks {
    /// None if only HDF5 can handle this dataset's chunks.
    pub fn of(dataset: &Dataset) -> Result<Option<Self>> {
        let decline = |reason: &str| {
            log::info(format_args!("using ordinary HDF5 calls, as {reason}"));
            Ok(None)
        };
        let Some(shape) = dataset.chunk.clone() else {
            return decline("the dataset has no chunks");
        };
        let Some(words) = dataset.sole_filter()? else {
            return decline("h5zwasm is not the one filter of all chunks");
        };
        if dataset.file.is_parallel() {
            return decline("the file is open under MPI");
        }
        let (state, element_size) = (State::get(), dataset.datatype.size());
        let codec = state.codec(&words);
        let is_described = |pipeline: &&Pipeline| {
            let len = shape.iter().fold(element_size, |len, extent| len.saturating_mul(*extent));
            matches!(pipeline.contents(), Contents::Array(array) if array.trailer == 0 && array.layout.byte_len() == len)
        };
        let pipeline = codec.pipeline().ok().filter(is_described);
        let Some(pipeline) = pipeline.filter(|_| dataset.datatype.is_self_contained()) else {
            return decline(
                "the dataset's values lie outside its chunks, or the filter lacks their type",
            );
        };
        state.runtime.grant_in_force().check(pipeline.spec())?;
        Ok(Some(Self { filling: dataset.filling(&dataset.datatype)?, codec, shape, element_size }))
    }

    pub fn pipeline(&self) -> &Pipeline {
        self.codec.pipeline().expect("`of` has checked it")
    }

    pub fn byte_len(&self) -> usize {
        self.pipeline().contents().max_len()
    }

    /// How many chunks to have under way, so that no thread runs dry while HDF5 is at work.
    pub fn window(&self, threads: usize) -> usize {
        let wanted =
            if threads == 1 { 1 } else { threads * ((256 << 10) / self.byte_len()).clamp(3, 32) };
        wanted.min(MAX_BYTES_UNDER_WAY / self.byte_len()).max(1)
    }

    /// Puts a tile's values into `out`.
    pub fn decode(&self, stored: StoredChunk, tile: &Tile, out: &mut Output) -> Result<()> {
        let is_whole = out.shape() == self.shape;
        match (self.unframed(&stored)?, out.as_packed()) {
            (None, Some(place)) if is_whole => {
                self.pipeline().open(&stored.bytes)?.decode_into(place)
            }
            _ => {
                let chunk = self.to_chunk(stored)?;
                out.copy_from(
                    &Input::packed(&chunk, &self.shape, self.element_size)
                        .part(&tile.within_cell()),
                );
                Ok(())
            }
        }
    }

    /// The values of a chunk that no pipeline has touched.
    fn unframed<'a>(&self, stored: &'a StoredChunk) -> Result<Option<&'a [u8]>> {
        let skipped = stored.skipped_filters & 1 != 0;
        match if skipped { Some(&stored.bytes[..]) } else { self.codec.verbatim(&stored.bytes)? } {
            Some(chunk) if chunk.len() != self.byte_len() => {
                Err(corrupt("the chunk is uncompressed, and has the wrong length"))
            }
            chunk => Ok(chunk),
        }
    }

    fn to_chunk(&self, stored: StoredChunk) -> Result<Buffer> {
        match self.unframed(&stored)? {
            Some(chunk) => Buffer::copy_of(chunk),
            None => self.pipeline().open(&stored.bytes)?.to_buffer(),
        }
    }

    /// Puts a tile's values over the `old` chunk, or else over what HDF5 starts a new one with.
    ///
    /// The values are copied first in any case. If the program changed them meanwhile, the checksum
    /// would otherwise not fit, and the whole chunk be lost.
    pub fn encode(&self, old: Option<StoredChunk>, tile: &Tile, values: &Input) -> Result<Frame> {
        let (shape, size) = (&self.shape[..], self.element_size);
        let is_new = old.is_none();
        let mut chunk =
            old.map_or_else(|| Buffer::stale(self.byte_len()), |old| self.to_chunk(old))?;
        if is_new && values.shape() != shape {
            match self.filling.as_ref().filter(|value| value.iter().any(|byte| *byte != 0)) {
                Some(value) => Output::packed(&mut chunk, shape, size)
                    .copy_from(&Input::repeating(value, shape)),
                None => chunk.fill(0),
            }
        }
        Output::packed(&mut chunk, shape, size).part(&tile.within_cell()).copy_from(values);
        self.encode_whole(&chunk)
    }

    pub fn encode_whole(&self, chunk: &[u8]) -> Result<Frame> {
        let frame = self.pipeline().encode(chunk)?;
        Ok(Frame { bytes: frame.to_buffer()?, failure: frame.failure().cloned() })
    }
}

/// Says which chunk an error is about.
pub fn at(tile: &Tile) -> impl Fn(Error) -> Error {
    |error| error.within(format_args!("the chunk at {:?}", tile.origin))
}

/// The error for a write that is complete, though a compressor has failed.
pub fn stored_raw(cause: Error) -> Error {
    Error::new(
        ErrorKind::StoredRaw,
        format_args!("all data is stored, but some of it uncompressed: {cause}"),
    )
}
