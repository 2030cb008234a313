//! An open dataset: its description, and HDF5's ordinary way to its values.

use std::cell::OnceCell;
use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use h5zwasm::{Contents, Error, ErrorKind, Layout, Result};

pub use super::datatype::Datatype;
use super::io::{DEFAULT, Handle};
use super::mappings::Virtual;
use super::superblock::Unmarked;
use super::{File, Filter, Id, Io, Stored};
use crate::array::memory::{Input, Output};
use crate::array::region::Region;

const H5I_DATASET: c_int = 5;
pub(super) const H5D_CHUNKED: c_int = 2;
pub(super) const H5D_VIRTUAL: c_int = 3;
const H5D_ALLOC_TIME_LATE: c_int = 2;
const H5D_ALLOC_TIME_INCR: c_int = 3;
const H5D_FILL_TIME_ALLOC: c_int = 0;
const H5D_FILL_TIME_NEVER: c_int = 1;
const H5D_FILL_VALUE_UNDEFINED: c_int = 0;
const H5D_FILL_VALUE_USER_DEFINED: c_int = 2;
const H5S_SELECT_SET: c_int = 0;

pub struct Dataset {
    pub(super) handle: Handle,
    /// For a virtual dataset this copies all mappings, so it is fetched only on need.
    creation_list: OnceCell<Handle>,
    /// Present for a virtual dataset, and filled on first use.
    mapped: Option<OnceCell<Arc<Virtual>>>,
    pub datatype: Datatype,
    /// The shape of a chunk, if it has chunks.
    pub chunk: Option<Vec<usize>>,
    pub file: File,
    /// This follows `file`, so that it acts once that id is closed.
    unmarked: Option<Unmarked>,
}

/// The value of elements that were never written. With none, a read leaves their place alone.
pub type Filling = Option<Vec<u8>>;

/// When HDF5 gives a dataset's values their place in the file.
#[derive(Clone, Copy, PartialEq)]
pub enum Allocation {
    /// When the dataset is created, or grows.
    Early,
    /// All at once, with the first write.
    Late,
    /// For each chunk as it is written.
    Incremental,
}

impl Dataset {
    pub fn borrow(io: Io, id: Id) -> Result<Self> {
        Self::new(io.borrow(id, H5I_DATASET, "dataset")?)
    }

    /// Keeps the write mark off the dataset's file, as the `superblock` module explains.
    pub fn unmarked(mut self) -> Self {
        self.unmarked = self.file.keep_unmarked();
        self
    }

    pub(super) fn new(handle: Handle) -> Result<Self> {
        let Handle { io, id, .. } = handle;
        let mut this = Self {
            datatype: Datatype::new(io.own((io.call.H5Dget_type)(id))?),
            file: File::new(io.own((io.call.H5Iget_file_id)(id))?),
            mapped: Virtual::known(io, id).map(OnceCell::from),
            unmarked: None,
            chunk: None,
            creation_list: OnceCell::new(),
            handle,
        };
        if this.mapped.is_none() {
            let list = this.creation_list()?;
            match io.check((io.call.H5Pget_layout)(list))? {
                H5D_VIRTUAL => this.mapped = Some(OnceCell::new()),
                H5D_CHUNKED => {
                    let chunk = io.hdf5.creation_list(list).chunk_shape()?;
                    this.chunk = Some(chunk).filter(|chunk| !chunk.contains(&0));
                }
                _ => {}
            }
        }
        Ok(this)
    }

    pub(super) fn creation_list(&self) -> Result<Id> {
        if let Some(list) = self.creation_list.get() {
            return Ok(list.id);
        }
        let list = self.io().own((self.io().call.H5Dget_create_plist)(self.handle.id))?;
        Ok(self.creation_list.get_or_init(|| list).id)
    }

    /// Its description, if it is a virtual dataset.
    pub fn as_virtual(&self) -> Result<Option<&Virtual>> {
        let Some(cell) = &self.mapped else { return Ok(None) };
        let known = cell.get().cloned().map_or_else(|| Virtual::of(self), Ok)?;
        Ok(Some(cell.get_or_init(|| known)))
    }

    pub fn is_virtual(&self) -> bool {
        self.mapped.is_some()
    }

    fn known_virtual(&self) -> Option<&Virtual> {
        self.mapped.as_ref()?.get().map(Arc::as_ref)
    }

    /// Tells it from other open datasets. One dataset can have several.
    pub fn id(&self) -> Id {
        self.handle.id
    }

    pub fn io(&self) -> Io {
        self.handle.io
    }

    /// The bytes of a chunk before any filter, if it has chunks.
    pub fn chunk_len(&self) -> Option<usize> {
        let times = |len: usize, extent: &usize| len.saturating_mul(*extent);
        Some(self.chunk.as_ref()?.iter().fold(self.datatype.size(), times))
    }

    /// The size of HDF5's cache for its chunks.
    pub fn cache_bytes(&self) -> Result<usize> {
        let (io, mut bytes) = (self.io(), 0);
        let list = io.own((io.call.H5Dget_access_plist)(self.handle.id))?;
        // SAFETY: the one pointer is to one number, and the null ones are optional results.
        io.check(unsafe {
            (io.call.H5Pget_chunk_cache)(list.id, null_mut(), &raw mut bytes, null_mut())
        })?;
        Ok(bytes)
    }

    pub fn is_open(&self) -> bool {
        self.io().is_open(self.handle.id)
    }

    pub(super) fn space(&self) -> Result<Handle> {
        self.io().own((self.io().call.H5Dget_space)(self.handle.id))
    }

    /// Its shape as it is now, and its greatest one.
    pub fn extents(&self) -> Result<[Vec<u64>; 2]> {
        if let Some(extents) = self.known_virtual().and_then(|it| it.extents.clone()) {
            return Ok(extents);
        }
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
        self.transferred(unsafe { (self.io().call.H5Dset_extent)(self.handle.id, all.as_ptr()) })
    }

    /// Shows SWMR readers what has been written. Outside SWMR only [`File::flush`] is safe.
    pub fn publish(&self) -> Result<()> {
        self.io().check((self.io().call.H5Dflush)(self.handle.id)).map(drop)
    }

    pub fn filters(&self) -> Result<Vec<Filter>> {
        if self.chunk.is_none() {
            return Ok(Vec::new());
        }
        self.io().hdf5.creation_list(self.creation_list()?).filters()
    }

    pub fn has_filters(&self) -> Result<bool> {
        Ok((self.io().hdf5.call.H5Pget_nfilters)(self.creation_list()?) > 0)
    }

    /// What its chunks are when they reach our filter.
    pub fn contents(&self) -> Result<Contents> {
        let list = self.io().hdf5.creation_list(self.creation_list()?);
        Ok(list.contents(self.datatype.id())?.0)
    }

    pub fn allocation(&self) -> Result<Allocation> {
        let (io, list, mut time) = (self.io(), self.creation_list()?, 0);
        // SAFETY: the pointer is to one number.
        io.check(unsafe { (io.call.H5Pget_alloc_time)(list, &raw mut time) })?;
        Ok(match time {
            H5D_ALLOC_TIME_INCR => Allocation::Incremental,
            H5D_ALLOC_TIME_LATE => Allocation::Late,
            _ => Allocation::Early,
        })
    }

    /// Whether its first value has a place in the file.
    pub fn has_storage(&self) -> bool {
        match &self.chunk {
            Some(chunk) => !matches!(self.stored(&vec![0; chunk.len()]), Stored::Nothing),
            None => (self.io().call.H5Dget_storage_size)(self.handle.id) > 0,
        }
    }

    /// Whether HDF5 writes the fill value to the space that it allocates.
    pub fn fills_on_allocation(&self) -> Result<bool> {
        let (time, status) = self.fill_settings()?;
        Ok(time == H5D_FILL_TIME_ALLOC
            || time != H5D_FILL_TIME_NEVER && status == H5D_FILL_VALUE_USER_DEFINED)
    }

    /// When the fill value is written, and who has defined it.
    fn fill_settings(&self) -> Result<(c_int, c_int)> {
        let (io, list, mut time, mut status) = (self.io(), self.creation_list()?, 0, 0);
        // SAFETY: each pointer is to one number.
        unsafe {
            io.check((io.call.H5Pget_fill_time)(list, &raw mut time))?;
            io.check((io.hdf5.call.H5Pfill_value_defined)(list, &raw mut status))?;
        }
        Ok((time, status))
    }

    /// Whether chunks at the edge go through the filters too.
    pub fn filters_all_chunks(&self) -> Result<bool> {
        let (io, list, mut options) = (self.io(), self.creation_list()?, 0);
        // SAFETY: the pointer is to one number.
        io.check(unsafe { (io.call.H5Pget_chunk_opts)(list, &raw mut options) })?;
        Ok(options == 0)
    }

    /// The first of its filters that HDF5 can't apply.
    pub fn missing_filter(&self) -> Option<Filter> {
        self.filters().ok()?.into_iter().find(|filter| !self.io().has_filter(filter.id))
    }

    /// The result of a call that runs the filters, whose own message may not name a filter that it
    /// lacks.
    fn transferred(&self, status: c_int) -> Result<()> {
        self.io().check(status).map(drop).map_err(|error| match self.missing_filter() {
            Some(filter) => Error::new(
                ErrorKind::Unavailable,
                format_args!(
                    "the dataset needs {filter}, which HDF5 lacks. Install its plugin, or \
                     filter-{}.wasm with its shim. {error}",
                    filter.id
                ),
            ),
            None => error,
        })
    }

    /// As one element of `datatype`.
    pub fn filling(&self, datatype: &Datatype) -> Result<Filling> {
        let mut value = vec![0_u8; datatype.size()];
        if let Some(known) = self.known_virtual() {
            let Some(own) = &known.filling else { return Ok(None) };
            let mut out = Output::packed(&mut value, &[1], datatype.size());
            self.datatype.convert(&Input::packed(own, &[1], own.len()), datatype, &mut out)?;
            return Ok(Some(value));
        }
        let ((time, status), io, list) = (self.fill_settings()?, self.io(), self.creation_list()?);
        if self.chunk.is_some() && time == H5D_FILL_TIME_NEVER || status == H5D_FILL_VALUE_UNDEFINED
        {
            return Ok(None);
        }
        let start = value.as_mut_ptr().cast();
        // SAFETY: `value` holds one element.
        io.check(unsafe { (io.hdf5.call.H5Pget_fill_value)(list, datatype.id(), start) })?;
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
}

pub(super) fn extents_of(space: &Handle) -> Result<[Vec<u64>; 2]> {
    let [mut shape, mut greatest] = [[0; Layout::MAX_RANK]; 2];
    let get = space.io.call.H5Sget_simple_extent_dims;
    // SAFETY: both arrays have room for any rank.
    let rank =
        space.io.check(unsafe { get(space.id, shape.as_mut_ptr(), greatest.as_mut_ptr()) })?;
    Ok([shape, greatest].map(|extents| extents[..rank as usize].into()))
}
