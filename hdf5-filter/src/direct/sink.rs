//! Handing encoded chunks to HDF5.

use std::ops::Range;

use h5zwasm::device::Frames;
use h5zwasm::{Buffer, Counter, Error, ErrorKind, Result};

use super::chunks::{Chunks, at, stored_raw};
use super::filters::{EncodedChunk, StoredChunk};
use super::index::{Index, Old};
use super::{ordinary, plain};
use crate::array::region::{Region, Tile};
use crate::hdf5::{Allocation, Dataset, Filter, Handover, Stored};
use crate::registered;
use crate::safety::checkpoint;
use crate::safety::room::{Need, Room};

/// Where the encoded chunks of one call, or of one writer, go into the file.
pub struct Sink {
    pub room: Room,
    pub allocation: Allocation,
    /// Whether a stored chunk has been written again since the file was last flushed.
    pub has_replaced: bool,
    written: Counter,
    failure: Option<Error>,
}

impl Sink {
    pub fn new(dataset: &Dataset, mut room: Room) -> Result<Self> {
        let allocation = dataset.allocation()?;
        // HDF5 then writes chunks of fill values itself, and can't do without a mandatory filter.
        if allocation != Allocation::Incremental
            && !dataset.filters()?.iter().all(Filter::is_optional)
        {
            registered::register_for(dataset)?;
        }
        if let Some(need) = ordinary::late_allocation(dataset)? {
            room.claim(dataset, need)?;
        }
        Ok(Self {
            room,
            allocation,
            has_replaced: false,
            written: Counter::named("direct.chunks_written"),
            failure: None,
        })
    }

    /// Lends `work` a sink for one call, which writes a region.
    pub fn with<T>(
        dataset: &Dataset,
        region: &Region,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut sink = Self::new(dataset, Room::for_region(dataset, region)?)?;
        let (result, settled) = (work(&mut sink), sink.settle(dataset));
        result.and_then(|value| settled.and_then(|()| sink.finish()).map(|()| value))
    }

    /// Room for the chunk must have been claimed.
    pub fn put(
        &mut self,
        dataset: &Dataset,
        chunks: &Chunks,
        tile: &Tile,
        old: Old,
        encoded: &EncodedChunk,
    ) -> Result<()> {
        self.has_replaced |= old != Old::Nothing;
        if encoded.is_plain {
            plain::write(dataset, &tile.origin, encoded, &mut self.room).map_err(at(tile))?;
        } else {
            self.store(dataset, chunks, &tile.origin, old, &encoded.bytes).map_err(at(tile))?;
            self.written.add(1);
        }
        self.failure = self.failure.take().or_else(|| encoded.failure.clone());
        Ok(())
    }

    fn store(
        &mut self,
        dataset: &Dataset,
        chunks: &Chunks,
        origin: &[u64],
        mut old: Old,
        bytes: &[u8],
    ) -> Result<()> {
        // HDF5 may have written fill values there meanwhile, without the filters that it lacks.
        if self.allocation != Allocation::Incremental && old == Old::Nothing {
            // With late allocation, it does so at the start of the first write.
            if matches!(dataset.stored(origin), Stored::Nothing) {
                dataset.write_chunk(origin, bytes, 0)?;
            }
            let found = Index::new(dataset, chunks.byte_len()).old_by(origin, |_| true);
            old = found.ok_or_else(|| Error::new(ErrorKind::Io, "HDF5 can't look it up"))?;
        }
        let Old::Skipped { len, mask } = old else { return dataset.write_chunk(origin, bytes, 0) };

        // HDF5 remembers the old mask until it looks up another chunk, and would read the new bytes
        // as if they had skipped those filters too. So where there is no other chunk, they have to.
        let Some(other) = other_origin(origin, &chunks.shape, &dataset.extents()?[0]) else {
            let (stored, mut skipping) = (
                StoredChunk { bytes: Buffer::copy_of(bytes)?, skipped_filters: 0 },
                Buffer::default(),
            );
            chunks.filters.decode(&stored, chunks.byte_len(), &mut |chunk| {
                chunks.filters.encode_skipping(mask, chunk).map(|encoded| skipping = encoded.bytes)
            })?;
            self.room.claim(dataset, Need::of_chunks(1, skipping.len()))?;
            return overwrite(dataset, origin, len, &skipping, mask);
        };
        overwrite(dataset, origin, len, bytes, 0)?;
        // Only reading a chunk is sure to look it up, as it may be in HDF5's cache. That goes for
        // one of fill values too, which is not stored, and so can't be read.
        match dataset.stored(&other) {
            Stored::Bytes(len) => dataset.read_chunk(&other, len).map(drop),
            Stored::Nothing => dataset.read_chunk(&other, 0).map(drop).or(Ok(())),
            Stored::Unknown => Err(Error::new(ErrorKind::Io, "HDF5 can't look up its neighbour")),
        }
    }

    /// Claims room for one of a device's frames, and writes it.
    pub fn put_from(
        &mut self,
        dataset: &Dataset,
        tile: &Tile,
        frames: &mut Frames,
        place: Range<usize>,
        handover: Handover,
    ) -> Result<()> {
        self.room.claim(dataset, Need::of_chunks(1, place.len()))?;
        if handover == Handover::Device {
            let (device, address) = frames.on_device()?;
            dataset.write_chunk_from(
                &tile.origin,
                device,
                address + place.start as u64,
                place.len(),
            )?;
        } else if handover == Handover::Copy {
            dataset.write_chunk(&tile.origin, &Buffer::copy_of(&frames.on_host()?[place])?, 0)?;
        } else {
            dataset.write_chunk(&tile.origin, &frames.on_host()?[place], 0)?;
        }
        self.written.add(1);
        Ok(())
    }

    /// Flushes the file if chunks have been replaced.
    pub fn settle(&mut self, dataset: &Dataset) -> Result<()> {
        if std::mem::take(&mut self.has_replaced) {
            checkpoint::after_replacing(&dataset.file)
        } else {
            Ok(())
        }
    }

    /// Reports a compressor's failure, now that it can cost no data.
    pub fn finish(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), |cause| Err(stored_raw(cause)))
    }
}

/// Replaces a chunk of `old_len` bytes. HDF5 records a new mask only together with a new length.
fn overwrite(
    dataset: &Dataset,
    origin: &[u64],
    old_len: usize,
    bytes: &[u8],
    mask: u32,
) -> Result<()> {
    if bytes.len() == old_len {
        dataset.write_chunk(origin, &[bytes, &[0]].concat(), mask)?;
    }
    dataset.write_chunk(origin, bytes, mask)
}

/// The origin of another chunk of a dataset of this shape, if it has one.
fn other_origin(origin: &[u64], chunk: &[usize], shape: &[u64]) -> Option<Vec<u64>> {
    let axis = (0..shape.len()).find(|axis| shape[*axis] > chunk[*axis] as u64)?;
    let mut other = origin.to_vec();
    other[axis] = origin[axis].checked_sub(chunk[axis] as u64).unwrap_or(chunk[axis] as u64);
    Some(other)
}
