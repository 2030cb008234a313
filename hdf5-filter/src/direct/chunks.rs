//! A dataset's chunks as workers handle them, with no call of HDF5.

use std::time::Instant;

use h5zwasm::{Buffer, Counter, Error, ErrorKind, Result, log};

use super::filters::{EncodedChunk, Filters, StoredChunk};
use crate::array::memory::{Input, Output};
use crate::array::region::Tile;
use crate::hdf5::{Dataset, Filling};

/// Chunks that are under way may hold this much, unless there is only one.
const MAX_BYTES_UNDER_WAY: usize = 512 << 20;

pub struct Chunks {
    pub filters: Filters,
    pub shape: Vec<usize>,
    pub element_size: usize,
    pub filling: Filling,
}

impl Chunks {
    /// None if only HDF5 can handle this dataset's chunks.
    pub fn of(dataset: &Dataset) -> Result<Option<Self>> {
        let decline = |reason: &str| {
            log::info(format_args!("using ordinary HDF5 calls, as {reason}"));
            Ok(None)
        };
        let Some((shape, len)) = dataset.chunk.clone().zip(dataset.chunk_len()) else {
            return decline("the dataset has no chunks");
        };
        if dataset.file.is_parallel() {
            return decline("the file is open under MPI");
        }
        if !dataset.datatype.is_self_contained() {
            return decline("the dataset's values lie outside its chunks");
        }
        let filters = match Filters::of(dataset, len)? {
            Ok(filters) => filters,
            Err(reason) => return decline(&reason),
        };
        let (filling, element_size) =
            (dataset.filling(&dataset.datatype)?, dataset.datatype.size());
        Ok(Some(Self { filters, shape, element_size, filling }))
    }

    pub fn byte_len(&self) -> usize {
        self.element_size * self.shape.iter().product::<usize>()
    }

    /// How many chunks to have under way, so that no thread runs dry while HDF5 is at work.
    pub fn window(&self, threads: usize) -> usize {
        let wanted =
            if threads == 1 { 1 } else { threads * ((256 << 10) / self.byte_len()).clamp(3, 32) };
        wanted.min(MAX_BYTES_UNDER_WAY / self.byte_len()).max(1)
    }

    /// Puts a tile's values into `out`.
    pub fn decode(&self, stored: &StoredChunk, tile: &Tile, out: &mut Output) -> Result<()> {
        if out.shape() == self.shape && out.as_packed().is_some() {
            return self.filters.decode_into(stored, out);
        }
        self.filters.decode(stored, self.byte_len(), &mut |chunk| {
            self.extract(chunk, tile, out);
            Ok(())
        })
    }

    /// The same, from the whole chunk's values.
    pub fn extract(&self, chunk: &[u8], tile: &Tile, out: &mut Output) {
        let values = Input::packed(chunk, &self.shape, self.element_size);
        out.copy_from(&values.part(&tile.within_cell()));
    }

    /// The whole chunk's values.
    pub fn to_buffer(&self, stored: &StoredChunk) -> Result<Buffer> {
        let mut chunk = Buffer::stale(self.byte_len())?;
        let mut out = Output::packed(&mut chunk, &self.shape, self.element_size);
        self.filters.decode_into(stored, &mut out)?;
        Ok(chunk)
    }

    /// Puts a tile's values over the `old` chunk, or else over what HDF5 starts a new one with.
    ///
    /// The values are copied first in any case. If the program changed them meanwhile, the checksum
    /// would otherwise not fit, and the whole chunk be lost.
    pub fn encode(
        &self,
        old: Option<StoredChunk>,
        tile: &Tile,
        values: &Input,
    ) -> Result<EncodedChunk> {
        let mut chunk;
        if let Some(old) = old {
            chunk = self.to_buffer(&old)?;
            let mut out = Output::packed(&mut chunk, &self.shape, self.element_size);
            out.part(&tile.within_cell()).copy_from(values);
        } else {
            chunk = Buffer::stale(self.byte_len())?;
            self.compose(&mut chunk, tile, values);
        }
        self.filters.encode(&chunk)
    }

    /// Makes a new chunk of a tile's values.
    pub fn compose(&self, chunk: &mut [u8], tile: &Tile, values: &Input) {
        let (shape, size) = (&self.shape[..], self.element_size);
        if values.shape() != shape {
            match self.filling.as_ref().filter(|value| value.iter().any(|byte| *byte != 0)) {
                Some(value) => {
                    Output::packed(chunk, shape, size).copy_from(&Input::repeating(value, shape))
                }
                None => chunk.fill(0),
            }
        }
        Output::packed(chunk, shape, size).part(&tile.within_cell()).copy_from(values);
    }
}

/// Makes `work` count its time as that which any number of threads could share.
pub fn timed<J, R>(work: impl Fn(J) -> R) -> impl Fn(J) -> R {
    let nanoseconds = Counter::named("direct.worker_nanoseconds");
    move |job| {
        let (start, result) = (Instant::now(), work(job));
        nanoseconds.add(start.elapsed().as_nanos() as usize);
        result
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
