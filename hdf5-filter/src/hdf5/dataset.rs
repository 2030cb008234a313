//! An open dataset: its description, its stored chunks, and HDF5's ordinary way to its values.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null;

use h5zwasm::{Buffer, Error, ErrorKind, Layout, Result};

pub use super::datatype::Datatype;
use super::io::{DEFAULT, Handle};
use super::{File, Filter, Id, Io};
use crate::direct::{Input, Output, Region};

const H5I_DATASET: c_int = 5;
const H5D_CHUNKED: c_int = 2;
const H5D_FILL_TIME_NEVER: c_int = 1;
const H5D_FILL_VALUE_UNDEFINED: c_int = 0;
const H5S_SELECT_SET: c_int = 0;

pub struct Dataset {
    pub(super) handle: Handle,
    pub(super) creation_list: Handle,
    pub datatype: Datatype,
    /// The shape of a chunk, if it has chunks.
    pub chunk: Option<Vec<usize>>,
    pub file: File,
}

/// The value of elements that were never written. With none, a read leaves their place alone.
pub type Filling = Option<Vec<u8>>;

/// What HDF5's index says about a chunk.
pub enum Stored {
    Bytes(usize),
    Nothing,
    /// The question has failed.
    Unknown,
}

/// Where a chunk lies in its file.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: u64,
    pub len: usize,
    pub skipped_filters: u32,
}

impl Dataset {
    pub fn borrow(io: Io, id: Id) -> Result<Self> {
        Self::new(io.borrow(id, H5I_DATASET, "dataset")?)
    }

    pub(super) fn new(handle: Handle) -> Result<Self> {
        let Handle { io, id, .. } = handle;
        let creation_list = io.own((io.call.H5Dget_create_plist)(id))?;
        let is_chunked = io.check((io.call.H5Pget_layout)(creation_list.id))? == H5D_CHUNKED;
        let chunk = is_chunked
            .then(|| io.hdf5.creation_list(creation_list.id).chunk_shape())
            .transpose()?;
        Ok(Self {
            datatype: Datatype::new(io.own((io.call.H5Dget_type)(id))?),
            file: File::new(io.own((io.call.H5Iget_file_id)(id))?),
            chunk: chunk.filter(|chunk| !chunk.contains(&0)),
            creation_list,
            handle,
        })
    }

    pub fn io(&self) -> Io {
        self.handle.io
    }

    /// The bytes of a chunk before any filter, if it has chunks.
    pub fn chunk_len(&self) -> Option<usize> {
        let times = |len: usize, extent: &usize| len.saturating_mul(*extent);
        Some(self.chunk.as_ref()?.iter().fold(self.datatype.size(), times))
    }

    fn space(&self) -> Result<Handle> {
        self.io().own((self.io().call.H5Dget_space)(self.handle.id))
    }

    /// Its shape as it is now, and its greatest one.
    pub fn extents(&self) -> Result<[Vec<u64>; 2]> {
        let (io, space) = (self.io(), self.space()?);
        match extents_of(&space)? {
            [shape, _]
                if shape.is_empty() && (io.call.H5Sget_simple_extent_npoints)(space.id) == 0 =>
            {
                Err(Error::new(
                    ErrorKind::Invalid,
                    "the dataset has a null dataspace, and no values",
                ))
            }
            extents => Ok(extents),
        }
    }

    pub fn resize(&self, shape: &[u64]) -> Result<()> {
        let mut all = [0; Layout::MAX_RANK];
        all[..shape.len()].copy_from_slice(shape);
        // SAFETY: there is an extent for every rank that HDF5 has.
        self.io()
            .check(unsafe { (self.io().call.H5Dset_extent)(self.handle.id, all.as_ptr()) })
            .map(drop)
    }

    /// Hands its cached chunks and its metadata to the file.
    pub fn flush(&self) -> Result<()> {
        self.io().check((self.io().call.H5Dflush)(self.handle.id)).map(drop)
    }

    pub fn filters(&self) -> Result<Vec<Filter>> {
        self.io().hdf5.creation_list(self.creation_list.id).filters()
    }

    /// Whether chunks at the edge go through the filters too.
    pub fn filters_all_chunks(&self) -> Result<bool> {
        let (io, list, mut options) = (self.io(), self.creation_list.id, 0);
        // SAFETY: the pointer is to one number.
        io.check(unsafe { (io.call.H5Pget_chunk_opts)(list, &raw mut options) })?;
        Ok(options == 0)
    }

    /// The first of its filters that HDF5 can't apply.
    pub fn missing_filter(&self) -> Option<Filter> {
        self.filters().ok()?.into_iter().find(|filter| !self.io().has_filter(filter.id))
    }

    /// The result of `H5Dread` or `H5Dwrite`, whose own message may not name a filter that it lacks.
    fn transferred(&self, status: c_int) -> Result<()> {
        self.io().check(status).map(drop).map_err(|error| match self.missing_filter() {
            Some(filter) => Error::new(
                ErrorKind::Unavailable,
                format_args!(
                    "the dataset needs {filter}, which HDF5 lacks. Install its plugin, or a stand-in \
                     filter-{}.wasm with its shim. {error}",
                    filter.id
                ),
            ),
            None => error,
        })
    }

    /// As one element of `datatype`.
    pub fn filling(&self, datatype: &Datatype) -> Result<Filling> {
        let (io, list) = (self.io(), self.creation_list.id);
        let (mut time, mut status, mut value) = (0, 0, vec![0_u8; datatype.size()]);
        // SAFETY: the first two pointers are to one number each, and `value` holds one element.
        unsafe {
            io.check((io.call.H5Pget_fill_time)(list, &raw mut time))?;
            io.check((io.hdf5.call.H5Pfill_value_defined)(list, &raw mut status))?;
            if self.chunk.is_some() && time == H5D_FILL_TIME_NEVER
                || status == H5D_FILL_VALUE_UNDEFINED
            {
                return Ok(None);
            }
            io.check((io.hdf5.call.H5Pget_fill_value)(
                list,
                datatype.id(),
                value.as_mut_ptr().cast(),
            ))?;
        }
        Ok(Some(value))
    }

    /// The dataspaces for packed memory and for the file.
    fn spaces(&self, region: &Region) -> Result<[Handle; 2]> {
        let (io, file) = (self.io(), self.space()?);
        let [start, step, count] = region.columns();
        if extents_of(&file)?[0].len() != count.len() {
            return Err(Error::new(
                ErrorKind::Invalid,
                "the region has another rank than the dataset",
            ));
        }
        // SAFETY: each array has the rank of the spaces.
        unsafe {
            if !count.is_empty() {
                let select = io.call.H5Sselect_hyperslab;
                io.check(select(
                    file.id,
                    H5S_SELECT_SET,
                    start.as_ptr(),
                    step.as_ptr(),
                    count.as_ptr(),
                    null(),
                ))?;
            }
            Ok([
                io.own((io.call.H5Screate_simple)(count.len() as c_int, count.as_ptr(), null()))?,
                file,
            ])
        }
    }

    /// `H5Dread`. Elements that it leaves alone keep their value.
    pub fn read(&self, datatype: &Datatype, region: &Region, out: &mut Output) -> Result<()> {
        let (io, [memory, file]) = (self.io(), self.spaces(region)?);
        out.through_packed(|bytes| {
            assert_eq!(bytes.len(), region.len() * datatype.size());
            let start = bytes.as_mut_ptr().cast();
            // SAFETY: the bytes have room for the region.
            self.transferred(unsafe {
                (io.call.H5Dread)(self.handle.id, datatype.id(), memory.id, file.id, DEFAULT, start)
            })
        })
    }

    /// `H5Dwrite`.
    pub fn write(&self, datatype: &Datatype, region: &Region, data: &Input) -> Result<()> {
        let (io, [memory, file]) = (self.io(), self.spaces(region)?);
        data.through_packed(|bytes| {
            assert_eq!(bytes.len(), region.len() * datatype.size());
            let start = bytes.as_ptr().cast();
            // SAFETY: the bytes hold the region.
            self.transferred(unsafe {
                (io.call.H5Dwrite)(
                    self.handle.id,
                    datatype.id(),
                    memory.id,
                    file.id,
                    DEFAULT,
                    start,
                )
            })
        })
    }

    fn checked(&self, origin: &[u64]) -> *const u64 {
        assert_eq!(Some(origin.len()), self.chunk.as_ref().map(Vec::len));
        origin.as_ptr()
    }

    /// [`Stored::Nothing`] holds only if the dataset has been flushed since it was last written.
    pub fn stored(&self, origin: &[u64]) -> Stored {
        let (io, mut len) = (self.io(), 0);
        // SAFETY: the origin has the dataset's rank, and the other pointer is to one number.
        match io.check(unsafe {
            (io.call.H5Dget_chunk_storage_size)(self.handle.id, self.checked(origin), &raw mut len)
        }) {
            Ok(_) if len > 0 => Stored::Bytes(len as usize),
            Ok(_) => Stored::Nothing,
            // HDF5 has no other way to tell this from a real failure.
            Err(error) if error.to_string().contains("chunk storage is not allocated") => {
                Stored::Nothing
            }
            Err(_) => Stored::Unknown,
        }
    }

    /// The bytes of a chunk, of which [`Self::stored`] has just reported `len`, and its filter mask.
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

    pub fn write_chunk(&self, origin: &[u64], frame: &[u8]) -> Result<()> {
        // SAFETY: the pointer and length describe `frame`.
        unsafe { self.write_chunk_at(origin, frame.as_ptr().cast(), frame.len()) }
    }

    /// # Safety
    ///
    /// The file's driver must be able to read `len` bytes from `start`.
    pub(super) unsafe fn write_chunk_at(
        &self,
        origin: &[u64],
        start: *const c_void,
        len: usize,
    ) -> Result<()> {
        let (Handle { io, id, .. }, origin) = (&self.handle, self.checked(origin));
        // SAFETY: the origin has the dataset's rank, and the caller promises the rest.
        io.check(unsafe { (io.call.H5Dwrite_chunk)(*id, DEFAULT, 0, origin, len, start) }).map(drop)
    }

    /// Shows `visit` each chunk's origin and place. Tells whether this HDF5 can be relied on for that.
    pub fn visit_chunks(&self, visit: impl FnMut(&[u64], Place)) -> bool {
        unsafe extern "C" fn pass_on<F: FnMut(&[u64], Place)>(
            origin: *const u64,
            mask: c_uint,
            address: u64,
            len: u64,
            context: *mut c_void,
        ) -> c_int {
            // SAFETY: HDF5 passes the pair from below, and an origin of that rank.
            let (origin, visit) = unsafe {
                let (rank, visit) = &mut *context.cast::<(usize, F)>();
                (std::slice::from_raw_parts(origin, *rank), visit)
            };
            let place = Place { address, len: len as usize, skipped_filters: mask };
            let visited = crate::boundary::without_panic(|| {
                visit(origin, place);
                Ok(())
            });
            if visited.is_ok() { 0 } else { -1 }
        }
        fn run<F: FnMut(&[u64], Place)>(handle: &Handle, mut context: (usize, F)) -> bool {
            // SAFETY: `pass_on` takes a pointer to such a pair.
            handle.io.call.H5Dchunk_iter.is_some_and(|iterate| unsafe {
                iterate(handle.id, DEFAULT, pass_on::<F>, (&raw mut context).cast()) >= 0
            })
        }
        let Ok([_, greatest]) = self.extents() else { return false };
        // Earlier versions leave the user block out of addresses. And if one axis is unlimited, the
        // origins are right only if that is the first.
        let unlimited: Vec<_> =
            (0..greatest.len()).filter(|axis| greatest[*axis] == u64::MAX).collect();
        self.io().hdf5.version >= [1, 14, 4]
            && !matches!(unlimited[..], [axis] if axis > 0)
            && run(&self.handle, (greatest.len(), visit))
    }
}

pub(super) fn extents_of(space: &Handle) -> Result<[Vec<u64>; 2]> {
    let [mut shape, mut greatest] = [[0; Layout::MAX_RANK]; 2];
    let get = space.io.call.H5Sget_simple_extent_dims;
    // SAFETY: both arrays have room for any rank.
    let rank =
        space.io.check(unsafe { get(space.id, shape.as_mut_ptr(), greatest.as_mut_ptr()) })?;
    Ok([shape, greatest].map(|extents| extents[..rank as usize].into()))
}
