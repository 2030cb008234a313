//! Which parts of a dataset have been written, and its chunks as the file has them.

use std::collections::BTreeSet;
use std::ffi::c_int;

use h5zwasm::{Buffer, Error, ErrorKind, Result};
use hdf5_metno_sys::h5d;

use super::{DEFAULT, Dataset, check};
use crate::tiling::{Hyperslab, Tiling};

unsafe extern "C" {
    fn H5Dget_chunk_storage_size(dataset: i64, origin: *const u64, len: *mut u64) -> c_int;
}

/// The written parts of a dataset.
pub enum Stored {
    All,
    /// These cells of this tiling, by their origins.
    Some(Tiling, BTreeSet<Vec<u64>>),
}

impl Stored {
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

    /// About how many bytes the values have that lie in its own file.
    pub fn written_len(&self) -> Result<u64> {
        if self.chunk.is_none() {
            return self.stored_len();
        }
        let mut count = 0_u64;
        self.visit_chunks(&mut |_, _, _| count += 1)?;
        Ok(self.byte_len().min(count.saturating_mul(self.chunk_len())))
    }

    pub fn stored(&self) -> Result<Stored> {
        let (tiling, mut origins, mut count) = (self.tiling(), BTreeSet::new(), 0);
        if self.len == 0 {
            return Ok(Stored::Some(tiling, origins));
        }
        if self.chunk.is_none() {
            let mut status = h5d::H5D_SPACE_STATUS_ERROR;
            call!(h5d::H5Dget_space_status, &self.object.0, &mut status)?;
            let is_empty =
                status == h5d::H5D_SPACE_STATUS_NOT_ALLOCATED && !self.storage.is_elsewhere();
            return Ok(if is_empty { Stored::Some(tiling, origins) } else { Stored::All });
        }
        self.visit_chunks(&mut |_, _, _| count += 1)?;
        if count == tiling.len() {
            return Ok(Stored::All);
        }
        self.visit_chunks(&mut |origin, _, _| _ = origins.insert(origin.to_vec()))?;
        let exists = |origin: &Vec<u64>| {
            tiling.cell_at(origin).len() > 0 && matches!(self.stored_chunk_len(origin), Ok(Some(_)))
        };
        // HDF5 lists the right number of chunks, but not always their origins. Its look-ups are right.
        let is_right =
            |origins: &BTreeSet<_>| origins.len() as u64 == count && origins.iter().all(exists);
        if !is_right(&origins) {
            origins = origins.iter().filter_map(|origin| self.unswizzled(origin)).collect();
            if !is_right(&origins) {
                origins = self.look_up_all()?;
            }
        }
        Ok(Stored::Some(tiling, origins))
    }

    /// The true origin of a chunk that an extensible array lists at `listed`.
    ///
    /// That index counts chunks with the one unlimited axis as the slowest, but lists them as if it
    /// didn't. The positions along all earlier axes so end up in that along the unlimited one.
    fn unswizzled(&self, listed: &[u64]) -> Option<Vec<u64>> {
        let (chunk, mut origin) = (self.chunk.as_ref()?, listed.to_vec());
        let unlimited = self.greatest_shape.iter().position(|extent| *extent == u64::MAX)?;
        let mut index = listed[unlimited] / chunk[unlimited];
        for axis in (0..unlimited).rev() {
            let count = self.greatest_shape[axis].div_ceil(chunk[axis]);
            origin[axis] = index.checked_rem(count)? * chunk[axis];
            index /= count;
        }
        origin[unlimited] = index * chunk[unlimited];
        Some(origin)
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

    fn origin(&self, origin: &[u64]) -> *const u64 {
        assert_eq!(Some(origin.len()), self.chunk.as_ref().map(Vec::len));
        origin.as_ptr()
    }

    fn stored_chunk_len(&self, origin: &[u64]) -> Result<Option<usize>> {
        let (id, origin, mut len) = (self.object.0.0, self.origin(origin), 0);
        // SAFETY: the origin has the dataset's rank, and the other pointer is to one number.
        match check(unsafe { H5Dget_chunk_storage_size(id, origin, &raw mut len) }) {
            // HDF5 has no other way to tell this from a real failure.
            Err(error) if error.to_string().contains("storage is not allocated") => Ok(None),
            result => result.map(|_| (len > 0).then_some(len as usize)),
        }
    }

    /// The bytes of a chunk before any filter.
    pub fn chunk_len(&self) -> u64 {
        Hyperslab::whole(&self.tiling().cell).len().saturating_mul(self.datatype.size as u64)
    }

    /// A stored chunk's bytes, and its mask of skipped filters.
    pub fn read_chunk(&self, origin: &[u64]) -> Result<(Buffer, u32)> {
        // No filter makes as much, so don't commit memory on the word of a damaged index.
        let is_likely = |len: &usize| *len as u64 / 8 <= self.chunk_len().saturating_add(64 << 10);
        let mut len = (self.stored_chunk_len(origin)?.filter(is_likely))
            .ok_or_else(|| Error::new(ErrorKind::Corrupt, "its entry in the index is damaged"))?;
        let (id, mut bytes, mut mask) = (self.object.0.0, Buffer::stale(len)?, 0);
        let (origin, start) = (self.origin(origin), bytes.as_mut_ptr().cast());
        // SAFETY: the origin has the dataset's rank, and the buffer comes with its size.
        check(unsafe {
            h5d::H5Dread_chunk2(id, DEFAULT, origin, &raw mut mask, start, &raw mut len)
        })?;
        if len != bytes.len() {
            return Err(Error::new(ErrorKind::Io, "it has changed while it was being read"));
        }
        Ok((bytes, mask))
    }

    pub fn write_chunk(&self, origin: &[u64], bytes: &[u8], mask: u32) -> Result<()> {
        let (id, origin, start) = (self.object.0.0, self.origin(origin), bytes.as_ptr().cast());
        // SAFETY: the origin has the dataset's rank, and the pointer and length describe `bytes`.
        check(unsafe { h5d::H5Dwrite_chunk(id, DEFAULT, mask, origin, bytes.len(), start) })
            .map(drop)
    }
}
