//! Which parts of a dataset have been written, and its chunks as the file has them.

use std::collections::BTreeSet;

use h5zwasm::{Buffer, Error, ErrorKind, Result};
use hdf5_metno_sys::h5d;

use super::{Dataset, concise};
use crate::tiling::{Hyperslab, Tiling};

/// Below this, the index and each chunk's own costs take much of the time and of the ratio.
const SMALL_CHUNK_BYTES: u64 = 128 << 10;
/// HDF5 before 2.0 caches no larger chunk by default, and this has enough blocks for a few threads.
pub const GOOD_CHUNK_BYTES: u64 = 1 << 20;

/// The written parts of a dataset.
pub enum Written {
    All,
    /// These cells of this tiling, by their origins.
    Some(Tiling, BTreeSet<Vec<u64>>),
}

impl Written {
    /// The cells of `tiling` that hold something, in C order.
    pub fn within<'a>(&self, tiling: &'a Tiling) -> Box<dyn Iterator<Item = Hyperslab> + 'a> {
        let Self::Some(own, origins) = self else { return Box::new(tiling.cells()) };
        let touched = origins.iter().flat_map(|origin| tiling.touching(&own.cell_at(origin)));
        Box::new(touched.collect::<BTreeSet<_>>().into_iter().map(|origin| tiling.cell_at(&origin)))
    }
}

/// Says which chunk an error is about.
pub fn at(chunk: &Hyperslab) -> impl Fn(Error) -> Error {
    |error| error.within(format_args!("the chunk at {:?}", chunk.start))
}

impl Dataset {
    /// Its chunks. One that has none counts as a single chunk.
    pub fn tiling(&self) -> Tiling {
        Tiling::new(&self.shape, self.chunk.as_ref().unwrap_or(&self.shape))
    }

    /// A good chunk that is made of its own, if it has several and they are too small.
    pub fn merged_chunk(&self) -> Option<Vec<u64>> {
        let (old, tiling, size) = (self.chunk.as_ref()?, self.tiling(), self.datatype.size as u64);
        let is_small = tiling.first().len().saturating_mul(size) < SMALL_CHUNK_BYTES;
        let good = GOOD_CHUNK_BYTES / size;
        (is_small && tiling.len() >= 4).then(|| tiling.coarser(old, good, good).first().count)
    }

    /// About how many bytes the values have that lie in its own file.
    pub fn written_len(&self) -> Result<u64> {
        if self.chunk.is_none() {
            return self.stored_len();
        }
        let mut count = 0_u64;
        self.visit_chunks(&mut |_, _, _| count += 1)?;
        Ok(self.byte_len().min(count.saturating_mul(self.chunk_len())))
    }

    pub fn stored(&self) -> Result<Written> {
        let (tiling, mut origins, mut count) = (self.tiling(), BTreeSet::new(), 0);
        if self.len == 0 {
            return Ok(Written::Some(tiling, origins));
        }
        if self.place.is_some() {
            return Ok(Written::All);
        }
        if self.chunk.is_none() {
            let mut status = h5d::H5D_SPACE_STATUS_ERROR;
            call!(h5d::H5Dget_space_status, &self.object.0, &mut status)?;
            let is_empty =
                status == h5d::H5D_SPACE_STATUS_NOT_ALLOCATED && !self.storage.is_elsewhere();
            return Ok(if is_empty { Written::Some(tiling, origins) } else { Written::All });
        }
        self.visit_chunks(&mut |_, _, _| count += 1)?;
        if count == tiling.len() {
            return Ok(Written::All);
        }
        self.visit_chunks(&mut |origin, _, _| _ = origins.insert(origin.to_vec()))?;
        let exists = |origin: &Vec<u64>| {
            tiling.cell_at(origin).len() > 0 && matches!(self.stored_chunk_len(origin), Ok(Some(_)))
        };
        // HDF5 lists the right number of chunks, but not always their origins. Its look-ups are
        // right.
        let is_right =
            |origins: &BTreeSet<_>| origins.len() as u64 == count && origins.iter().all(exists);
        if !is_right(&origins) {
            let (raw, greatest) = (self.raw()?, &self.greatest_shape);
            origins = origins.iter().filter_map(|it| raw.unswizzled(it, greatest)).collect();
            if !is_right(&origins) {
                origins = self.look_up_all()?;
            }
        }
        Ok(Written::Some(tiling, origins))
    }

    /// The origins of the stored chunks, at the cost of a look-up for each cell of the tiling.
    fn look_up_all(&self) -> Result<BTreeSet<Vec<u64>>> {
        let mut origins = BTreeSet::new();
        for Hyperslab { start, .. } in self.tiling().cells() {
            if self.stored_chunk_len(&start)?.is_some() {
                origins.insert(start);
            }
        }
        Ok(origins)
    }

    fn stored_chunk_len(&self, origin: &[u64]) -> Result<Option<usize>> {
        self.raw()?.look_up(origin).map_err(concise)
    }

    /// The bytes of a chunk before any filter.
    pub fn chunk_len(&self) -> u64 {
        Hyperslab::whole(&self.tiling().cell).len().saturating_mul(self.datatype.size as u64)
    }

    /// A stored chunk's bytes, and its mask of skipped filters.
    pub fn read_chunk(&self, origin: &[u64]) -> Result<(Buffer, u32)> {
        let raw = self.raw()?;
        let len = (self.stored_chunk_len(origin)?.filter(|len| raw.is_plausible(*len)))
            .ok_or_else(|| Error::new(ErrorKind::Corrupt, "its entry in the index is damaged"))?;
        raw.read_chunk(origin, len).map_err(concise)
    }

    pub fn write_chunk(&self, origin: &[u64], bytes: &[u8], mask: u32) -> Result<()> {
        self.raw()?.write_chunk(origin, bytes, mask).map_err(concise)
    }
}
