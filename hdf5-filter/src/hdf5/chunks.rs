//! A dataset's chunks as the file has them.

use std::ffi::{c_int, c_uint, c_void};

use h5zwasm::{Buffer, Error, ErrorKind, Result};

use super::Dataset;
use super::io::{DEFAULT, Handle};

/// Only its message tells a chunk that is not stored from a real failure. The second is for one
/// whose fill values are in the cache.
const NOT_STORED: [&str; 2] = ["chunk storage is not allocated", "chunk address isn't defined"];

/// Generous limits on what filters do to a chunk: they multiply its length, and add headers.
const MAX_GROWTH: usize = 8;
const MAX_OVERHEAD: usize = 64 << 10;

/// What HDF5's index says about a chunk.
pub enum Stored {
    Bytes(usize),
    Nothing,
    /// The question has failed.
    Unknown,
}

/// Where a chunk lies in its file.
#[derive(Clone, Copy)]
pub struct ChunkLocation {
    pub address: u64,
    pub len: usize,
    pub skipped_filters: u32,
}

/// Takes a chunk's origin and place, and returns whether to go on.
pub type ChunkVisitor<'a> = &'a mut dyn FnMut(&[u64], ChunkLocation) -> bool;

impl Dataset {
    fn checked(&self, origin: &[u64]) -> *const u64 {
        assert_eq!(Some(origin.len()), self.chunk.as_ref().map(Vec::len));
        origin.as_ptr()
    }

    /// The length of a stored chunk. One that HDF5 has changed in its cache goes to the file for
    /// this.
    pub fn look_up(&self, origin: &[u64]) -> Result<Option<usize>> {
        // Until a dataset has an index, HDF5 answers zero without a look at its cache.
        let len = self.stored_len(origin).and_then(|len| match len {
            0 if self.file.is_writable() => {
                self.flush_chunks().and_then(|()| self.stored_len(origin))
            }
            len => Ok(len),
        });
        match len {
            Err(error) if NOT_STORED.iter().any(|text| error.to_string().contains(text)) => {
                Ok(None)
            }
            len => len.map(|len| (len > 0).then_some(len as usize)),
        }
    }

    /// The same, for callers that fall back to an ordinary call and so need no message.
    pub fn stored(&self, origin: &[u64]) -> Stored {
        self.look_up(origin)
            .map_or(Stored::Unknown, |len| len.map_or(Stored::Nothing, Stored::Bytes))
    }

    /// Whether filters could make a chunk this long. Ask before taking memory on the word of an
    /// index, which may be damaged.
    pub fn is_plausible(&self, stored_len: usize) -> bool {
        stored_len / MAX_GROWTH <= self.chunk_len().unwrap_or(0).saturating_add(MAX_OVERHEAD)
    }

    fn stored_len(&self, origin: &[u64]) -> Result<u64> {
        let (Handle { io, id, .. }, origin, mut len) = (&self.handle, self.checked(origin), 0);
        // SAFETY: the origin has the dataset's rank, and the other pointer is to one number.
        io.check(unsafe { (io.call.H5Dget_chunk_storage_size)(*id, origin, &raw mut len) })
            .map(|_| len)
    }

    /// Writes the chunks that HDF5 has cached. Counting the chunks does that, and writes no
    /// metadata.
    fn flush_chunks(&self) -> Result<()> {
        let (Handle { io, id, .. }, space, mut count) = (&self.handle, self.space()?, 0);
        let Some(count_chunks) = io.call.H5Dget_num_chunks else { return self.file.flush() };
        // SAFETY: the pointer is to one number.
        io.check(unsafe { count_chunks(*id, space.id, &raw mut count) }).map(drop)
    }

    /// The bytes of a chunk, of which [`Self::stored`] has just reported `len`, and its filter
    /// mask. One that is not stored has a length of zero, and gives an error.
    pub fn read_chunk(&self, origin: &[u64], mut len: usize) -> Result<(Buffer, u32)> {
        let (Handle { io, id, .. }, origin) = (&self.handle, self.checked(origin));
        let (mut bytes, mut mask) = (Buffer::stale(len)?, 0);
        let start = bytes.as_mut_ptr().cast();
        // SAFETY: the origin has the dataset's rank, and there is room for the chunk. Even under
        // SWMR, HDF5 answers this call from the entry that it has just looked up.
        io.check(unsafe {
            match (io.call.H5Dread_chunk2, io.call.H5Dread_chunk) {
                (Some(read), _) => read(*id, DEFAULT, origin, &raw mut mask, start, &raw mut len),
                (None, Some(read)) => read(*id, DEFAULT, origin, &raw mut mask, start),
                (None, None) => -1,
            }
        })?;
        if len != bytes.len() {
            return Err(Error::new(ErrorKind::Io, "a chunk has changed while it was being read"));
        }
        Ok((bytes, mask))
    }

    /// Bit `i` of `skipped` says that the bytes haven't gone through filter `i`.
    pub fn write_chunk(&self, origin: &[u64], bytes: &[u8], skipped: u32) -> Result<()> {
        // SAFETY: the pointer and length describe `bytes`.
        unsafe { self.write_chunk_at(origin, bytes.as_ptr().cast(), bytes.len(), skipped) }
    }

    /// # Safety
    ///
    /// The file's driver must be able to read `len` bytes from `start`.
    pub(super) unsafe fn write_chunk_at(
        &self,
        origin: &[u64],
        start: *const c_void,
        len: usize,
        skipped: u32,
    ) -> Result<()> {
        let (Handle { io, id, .. }, origin) = (&self.handle, self.checked(origin));
        // SAFETY: the origin has the dataset's rank, and the caller promises the rest.
        io.check(unsafe { (io.call.H5Dwrite_chunk)(*id, DEFAULT, skipped, origin, len, start) })
            .map(drop)
    }

    /// Shows `visitor` each chunk's origin and place as HDF5 lists them, for as long as it returns
    /// true. The count is always right, but see [`Self::visit_chunks`] and [`Self::unswizzled`].
    pub fn walk_chunks(&self, visitor: ChunkVisitor) -> Result<()> {
        unsafe extern "C" fn pass_on(
            origin: *const u64,
            mask: c_uint,
            address: u64,
            len: u64,
            context: *mut c_void,
        ) -> c_int {
            // SAFETY: HDF5 passes the pair from below, and an origin of that rank.
            let (origin, visitor) = unsafe {
                let (rank, visitor) = &mut *context.cast::<(usize, ChunkVisitor)>();
                (std::slice::from_raw_parts(origin, *rank), visitor)
            };
            let place = ChunkLocation { address, len: len as usize, skipped_filters: mask };
            crate::boundary::without_panic(|| Ok(visitor(origin, place)))
                .map_or(-1, |go_on| (!go_on).into())
        }
        let Handle { io, id, .. } = self.handle;
        let (Some(iterate), Some(chunk)) = (io.call.H5Dchunk_iter, &self.chunk) else {
            return Err(Error::new(
                ErrorKind::Unavailable,
                "HDF5 can't list this dataset's chunks",
            ));
        };
        let mut context = (chunk.len(), visitor);
        // SAFETY: `pass_on` takes a pointer to such a pair.
        io.check(unsafe { iterate(id, DEFAULT, pass_on, (&raw mut context).cast()) }).map(drop)
    }

    /// Shows `visit` each chunk's origin and place. Tells whether this HDF5 can be relied on for
    /// that.
    pub fn visit_chunks(&self, mut visit: impl FnMut(&[u64], ChunkLocation)) -> bool {
        let Ok([_, greatest]) = self.extents() else { return false };
        // Earlier versions leave the user block out of addresses. And if one axis is unlimited, the
        // origins are right only if that is the first.
        let unlimited: Vec<_> =
            (0..greatest.len()).filter(|axis| greatest[*axis] == u64::MAX).collect();
        let visitor = &mut |origin: &[u64], place| {
            visit(origin, place);
            true
        };
        self.io().hdf5.version >= [1, 14, 4]
            && !matches!(unlimited[..], [axis] if axis > 0)
            && self.walk_chunks(visitor).is_ok()
    }

    /// The true origin of a chunk that an extensible array lists at `listed`. `greatest` is the
    /// dataset's greatest shape.
    ///
    /// That index counts chunks with the one unlimited axis as the slowest, but lists them as if it
    /// didn't. The positions along all earlier axes so end up in that along the unlimited one.
    pub fn unswizzled(&self, listed: &[u64], greatest: &[u64]) -> Option<Vec<u64>> {
        let (chunk, mut origin) = (self.chunk.as_ref()?, listed.to_vec());
        let extent = |axis: usize| chunk[axis] as u64;
        let unlimited = greatest.iter().position(|extent| *extent == u64::MAX)?;
        let mut index = listed[unlimited] / extent(unlimited);
        for axis in (0..unlimited).rev() {
            let count = greatest[axis].div_ceil(extent(axis));
            origin[axis] = index.checked_rem(count)? * extent(axis);
            index /= count;
        }
        origin[unlimited] = index * extent(unlimited);
        Some(origin)
    }
}
