//! Finding a dataset's stored chunks, and getting at their bytes.

use std::collections::HashMap;
use std::fs;

use h5zwasm::{Buffer, Counter, Error, ErrorKind, Result};
use h5zwasm_platform::files::{for_concurrent_reads, read_at};

use super::chunks::Chunks;
use super::filters::{Filters, StoredChunk};
use crate::array::region::{Region, Tile};
use crate::hdf5::{ChunkLocation, Dataset, Stored};

/// The addresses of all chunks come at once, so they are fetched only if this part of them is
/// needed.
const WORTH_A_SCAN: u64 = 16;

pub struct Index<'a> {
    dataset: &'a Dataset,
    chunk_len: usize,
    /// Of the chunks that workers can read for themselves.
    places: HashMap<Vec<u64>, ChunkLocation>,
    file: Option<&'a fs::File>,
}

pub enum Found<'a> {
    Chunk(Fetch<'a>),
    Nothing,
    /// Only an ordinary call can tell what is there, or what is wrong.
    Unknown,
}

/// What the file has in the place of a chunk that is about to be written.
#[derive(Clone, Copy, PartialEq)]
pub enum Old {
    Nothing,
    /// A chunk that has gone through all filters.
    Filtered,
    /// One of `len` bytes that has skipped the filters of `mask`.
    Skipped {
        len: usize,
        mask: u32,
    },
}

/// How a tile gets into the file. The CPU and the devices both go by this.
pub enum Admission {
    /// Its values make a whole new chunk, in the place of this.
    Whole(Old),
    /// It must be merged into the old chunk.
    Merge(Old),
    /// Only HDF5's own write can do it.
    Ordinary,
}

/// A chunk's bytes, or how any thread can get them.
pub enum Fetch<'a> {
    Done(StoredChunk),
    From(&'a fs::File, ChunkLocation),
}

impl<'a> Index<'a> {
    pub fn new(dataset: &'a Dataset, chunk_len: usize) -> Self {
        Self { dataset, chunk_len, places: HashMap::new(), file: None }
    }

    /// The file, if reading a region's chunks from it behind HDF5's back is safe and pays.
    pub fn file_for(dataset: &Dataset, region: &Region, chunk: &[usize]) -> Option<fs::File> {
        let (needed, all) = (
            region.tile_count(chunk),
            Region::whole(&dataset.extents().ok()?[0]).tile_count(chunk),
        );
        // Under SWMR, an address can go out of date at any time.
        let safe = || !dataset.file.is_swmr() && !dataset.file.buffers_pages();
        let pays = needed > 1 && needed >= all / WORTH_A_SCAN;
        (pays && safe()).then(|| for_concurrent_reads(dataset.file.on_disk()?))?
    }

    /// An index whose chunks workers read from `file`. Nothing may be written while it is in use.
    pub fn scanned(dataset: &'a Dataset, chunk_len: usize, file: Option<&'a fs::File>) -> Self {
        let mut index = Self::new(dataset, chunk_len);
        if file.is_some()
            && dataset.visit_chunks(|origin, place| _ = index.places.insert(origin.into(), place))
        {
            index.file = file;
        }
        index
    }

    /// The file, if workers read chunks from it.
    pub fn file(&self) -> Option<&'a fs::File> {
        self.file
    }

    /// How to write a tile of a dataset that has this shape.
    pub fn admit(&self, chunks: &Chunks, tile: &Tile, shape: &[u64]) -> Admission {
        let is_only_chunk = || Region::whole(shape).tile_count(&chunks.shape) == 1;
        match self.old(&tile.origin, &chunks.filters) {
            None => Admission::Ordinary,
            // A direct write would have to leave this chunk unfiltered, as the sink explains.
            Some(Old::Skipped { .. }) if chunks.filters.write_frames() && is_only_chunk() => {
                Admission::Ordinary
            }
            Some(old) if old == Old::Nothing || tile.covers(&chunks.shape, shape) => {
                Admission::Whole(old)
            }
            Some(old) => Admission::Merge(old),
        }
    }

    /// What a direct write of this chunk would replace, unless only an ordinary call can tell.
    pub fn old(&self, origin: &[u64], filters: &Filters) -> Option<Old> {
        self.old_by(origin, |len| filters.may_have_skipped(len, self.chunk_len))
    }

    /// The same. HDF5 gives the mask only with the chunk, so that is read if `may_have_skipped`
    /// says so of its length.
    pub fn old_by(&self, origin: &[u64], may_have_skipped: impl Fn(usize) -> bool) -> Option<Old> {
        match self.dataset.stored(origin) {
            Stored::Nothing => Some(Old::Nothing),
            Stored::Bytes(len) if !may_have_skipped(len) => Some(Old::Filtered),
            Stored::Bytes(len) if self.dataset.is_plausible(len) => {
                match self.dataset.read_chunk(origin, len).ok()? {
                    (_, 0) => Some(Old::Filtered),
                    (_, mask) => Some(Old::Skipped { len, mask }),
                }
            }
            _ => None,
        }
    }

    pub fn find(&self, origin: &[u64]) -> Result<Found<'a>> {
        let len = match self.dataset.stored(origin) {
            Stored::Bytes(len) if self.dataset.is_plausible(len) => len,
            Stored::Nothing => return Ok(Found::Nothing),
            _ => return Ok(Found::Unknown),
        };
        // The scan is believed only where it agrees with the look-up that HDF5 itself goes by.
        if let Some((file, place)) =
            self.file.zip(self.places.get(origin).filter(|it| it.len == len))
        {
            return Ok(Found::Chunk(Fetch::From(file, *place)));
        }
        let (bytes, skipped_filters) = self.dataset.read_chunk(origin, len)?;
        Ok(Found::Chunk(Fetch::Done(StoredChunk { bytes, skipped_filters })))
    }
}

impl Fetch<'_> {
    pub fn finish(self, preads: Counter) -> Result<StoredChunk> {
        match self {
            Self::Done(stored) => Ok(stored),
            Self::From(file, ChunkLocation { address, len, skipped_filters }) => {
                let mut bytes = Buffer::stale(len)?;
                read_at(file, &mut bytes, address)
                    .map_err(|error| Error::new(ErrorKind::Io, error))?;
                preads.add(1);
                Ok(StoredChunk { bytes, skipped_filters })
            }
        }
    }
}
