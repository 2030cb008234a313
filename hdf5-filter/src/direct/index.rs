//! Finding a dataset's stored chunks, and getting at their bytes.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use h5zwasm::{Buffer, Counter, Error, ErrorKind, Result};
use h5zwasm_platform::files::{FileId, for_concurrent_reads, read_at};

use super::block_cache::BlockCache;
use super::chunks::Chunks;
use super::filters::{Filters, StoredChunk};
use crate::array::region::{Region, Tile};
use crate::hdf5::{ChunkLocation, Dataset, Stored};

/// The addresses of all chunks come at once, so they are fetched only if this part of them is
/// needed.
const WORTH_A_SCAN: u64 = 16;

/// Where each chunk lies, by its origin.
pub type Places = HashMap<Vec<u64>, ChunkLocation>;

/// A file from which workers read chunks for themselves. Nothing may be written while it is in use.
pub struct Scanned {
    file: fs::File,
    places: Arc<Places>,
}

pub struct Index<'a> {
    dataset: &'a Dataset,
    chunk_len: usize,
    scanned: Option<&'a Scanned>,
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

impl Scanned {
    /// None unless reading a region's chunks behind HDF5's back is safe and pays.
    pub fn new(
        dataset: &Dataset,
        region: &Region,
        chunk: &[usize],
        cache: Option<&BlockCache>,
    ) -> Option<Self> {
        let needed = region.tile_count(chunk);
        let all = Region::whole(&dataset.extents().ok()?[0]).tile_count(chunk);
        let file = || {
            // Under SWMR, an address can go out of date at any time.
            let is_safe = !dataset.file.is_swmr() && !dataset.file.buffers_pages();
            is_safe.then(|| for_concurrent_reads(dataset.file.on_disk()?))?
        };
        let scan = || {
            let mut places = Places::new();
            let is_sure = dataset.visit_chunks(|origin, at| _ = places.insert(origin.into(), at));
            is_sure.then(|| Arc::new(places))
        };
        if let Some(places) = cache.and_then(|it| it.places(all, || file().and_then(|_| scan()))) {
            return Some(Self { file: file()?, places });
        }
        let pays = needed > 1 && needed >= all / WORTH_A_SCAN;
        pays.then(|| Some(Self { file: file()?, places: scan()? }))?
    }

    /// The same with the file opened anew. A duplicate would keep HDF5's lock on the file even
    /// after another thread has closed that.
    pub fn apart(self, dataset: &Dataset) -> Option<Self> {
        let id = FileId::of_open(&self.file)?;
        let file = dataset.file.by_name().filter(|file| FileId::of_open(file) == Some(id))?;
        Some(Self { file, ..self })
    }
}

impl<'a> Index<'a> {
    pub fn new(dataset: &'a Dataset, chunk_len: usize) -> Self {
        Self::scanned(dataset, chunk_len, None)
    }

    pub fn scanned(dataset: &'a Dataset, chunk_len: usize, scanned: Option<&'a Scanned>) -> Self {
        Self { dataset, chunk_len, scanned }
    }

    /// The file, if workers read chunks from it.
    pub fn file(&self) -> Option<&'a fs::File> {
        self.scanned.map(|it| &it.file)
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
        if let Some(Scanned { file, places }) = self.scanned
            && let Some(place) = places.get(origin).filter(|it| it.len == len)
        {
            return Ok(Found::Chunk(Fetch::From(file, *place)));
        }
        let (bytes, skipped_filters) = self.dataset.read_chunk(origin, len)?;
        Ok(Found::Chunk(Fetch::Done(StoredChunk { bytes, skipped_filters })))
    }
}

impl Fetch<'_> {
    pub fn finish(self, preads: Preads) -> Result<StoredChunk> {
        match self {
            Self::Done(stored) => Ok(stored),
            Self::From(file, ChunkLocation { address, len, skipped_filters }) => {
                let mut bytes = Buffer::stale(len)?;
                preads.read(file, address, &mut bytes)?;
                preads.chunks.add(1);
                Ok(StoredChunk { bytes, skipped_filters })
            }
        }
    }
}

/// The counters of what workers fetch. Looking one up takes a lock, so each call does that once.
#[derive(Clone, Copy)]
pub struct Preads {
    chunks: Counter,
    bytes: Counter,
}

impl Preads {
    pub fn counted() -> Self {
        let [chunks, bytes] = ["direct.preads", "direct.bytes_fetched"].map(Counter::named);
        Self { chunks, bytes }
    }

    /// Fills `bytes` from an address in a file.
    pub fn read(self, file: &fs::File, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.bytes.add(bytes.len());
        read_at(file, bytes, address).map_err(|error| Error::new(ErrorKind::Io, error))
    }
}
