//! Finding a dataset's stored chunks, and getting at their bytes.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::FileExt;

use h5zwasm::{Buffer, Counter, Error, ErrorKind, Result};

use super::filters::{Filters, StoredChunk};
use super::region::Region;
use crate::hdf5::{Dataset, Place, Stored};

/// The addresses of all chunks come at once, so they are fetched only if this part of them is needed.
const WORTH_A_SCAN: u64 = 16;

pub struct Index<'a> {
    dataset: &'a Dataset,
    chunk_len: usize,
    is_flushed: bool,
    /// Of the chunks that workers can read for themselves.
    places: HashMap<Vec<u64>, Place>,
    file: Option<&'a fs::File>,
}

pub enum Found<'a> {
    Chunk(Fetch<'a>),
    Nothing,
    /// Only an ordinary call can tell what is there, or what is wrong.
    Unknown,
}

/// A chunk's bytes, or how any thread can get them.
pub enum Fetch<'a> {
    Done(StoredChunk),
    From(&'a fs::File, Place),
}

impl<'a> Index<'a> {
    pub fn new(dataset: &'a Dataset, chunk_len: usize) -> Self {
        Self {
            dataset,
            chunk_len,
            is_flushed: !dataset.file.is_writable(),
            places: HashMap::new(),
            file: None,
        }
    }

    /// The file, if reading a region's chunks from it behind HDF5's back is safe and pays.
    pub fn file_for(dataset: &Dataset, region: &Region, chunk: &[usize]) -> Option<fs::File> {
        let (needed, all) = (
            region.tile_count(chunk),
            Region::whole(&dataset.extents().ok()?[0]).tile_count(chunk),
        );
        // Under SWMR, an address can go out of date at any time.
        let safe = || !dataset.file.is_swmr() && !dataset.file.buffers_pages();
        (needed > 1 && needed >= all / WORTH_A_SCAN && safe()).then(|| dataset.file.on_disk())?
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

    /// Whether a direct write may replace this chunk. Over one that has skipped a filter, HDF5
    /// goes on believing so until it looks up another, and reads the frame as values.
    pub fn may_replace(&self, origin: &[u64], filters: &Filters) -> bool {
        match self.dataset.stored(origin) {
            Stored::Bytes(len) => {
                // Only a stand-in's output can have the length of a chunk that has skipped it.
                !filters.may_have_skipped(len, self.chunk_len)
                    || matches!(filters, Filters::StandIns(_))
                        && self.dataset.read_chunk(origin, len).is_ok_and(|(_, mask)| mask == 0)
            }
            Stored::Nothing => true,
            Stored::Unknown => false,
        }
    }

    pub fn find(&mut self, origin: &[u64]) -> Result<Found<'a>> {
        let len = match self.dataset.stored(origin) {
            // No frame is that long, so don't commit memory on the word of a damaged index.
            Stored::Bytes(len) if len / 2 > self.chunk_len + (64 << 10) => {
                return Ok(Found::Unknown);
            }
            Stored::Bytes(len) => len,
            // A chunk may exist in HDF5's cache alone.
            Stored::Nothing if !self.is_flushed => {
                self.dataset.flush()?;
                self.is_flushed = true;
                return self.find(origin);
            }
            Stored::Nothing => return Ok(Found::Nothing),
            Stored::Unknown => return Ok(Found::Unknown),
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
            Self::From(file, Place { address, len, skipped_filters }) => {
                let mut bytes = Buffer::stale(len)?;
                file.read_exact_at(&mut bytes, address)
                    .map_err(|error| Error::new(ErrorKind::Io, error))?;
                preads.add(1);
                Ok(StoredChunk { bytes, skipped_filters })
            }
        }
    }
}
