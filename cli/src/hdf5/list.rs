//! The settings with which objects are created.

use h5zwasm::{Layout, Result};
use hdf5_metno_sys::h5d::{self, H5D_layout_t};
use hdf5_metno_sys::h5p;

use super::{Datatype, Filter, Id, Values, check, io};

/// Where a dataset's values lie.
#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Compact,
    Contiguous,
    Chunked,
    /// In other datasets.
    Virtual,
    /// In files of raw bytes.
    External,
}

impl Storage {
    pub fn name(self) -> &'static str {
        ["compact", "contiguous", "chunked", "virtual", "external"][self as usize]
    }

    pub fn is_elsewhere(self) -> bool {
        matches!(self, Self::Virtual | Self::External)
    }
}

/// A dataset's creation property list.
pub struct CreationList(pub(super) Id);

impl CreationList {
    pub(super) fn storage(&self) -> Result<Storage> {
        // SAFETY: the call takes no pointer.
        Ok(match unsafe { h5p::H5Pget_layout(self.0.0) } {
            H5D_layout_t::H5D_COMPACT => Storage::Compact,
            H5D_layout_t::H5D_CHUNKED => Storage::Chunked,
            H5D_layout_t::H5D_VIRTUAL => Storage::Virtual,
            _ if call!(h5p::H5Pget_external_count, &self.0)? > 0 => Storage::External,
            _ => Storage::Contiguous,
        })
    }

    pub(super) fn chunk(&self) -> Result<Vec<u64>> {
        let mut chunk = [0; Layout::MAX_RANK];
        // SAFETY: the array comes with its room.
        let rank = check(unsafe { h5p::H5Pget_chunk(self.0.0, 32, chunk.as_mut_ptr()) })?;
        Ok(chunk.into_iter().take(rank as usize).collect())
    }

    pub(super) fn filters(&self) -> Result<Vec<Filter>> {
        io()?.hdf5().creation_list(self.0.0).filters()
    }

    /// The fill value that the user has set, as an element of a self-contained type.
    pub(super) fn fill(&self, datatype: &Datatype) -> Result<Option<Vec<u8>>> {
        if !self.has_fill()? {
            return Ok(None);
        }
        let mut fill = vec![0_u8; datatype.size];
        // SAFETY: there is room for one element.
        check(unsafe {
            h5p::H5Pget_fill_value(self.0.0, datatype.id.0, fill.as_mut_ptr().cast())
        })?;
        Ok(Some(fill))
    }

    /// The fill value as an element of any type.
    pub(super) fn fill_value(&self, datatype: &Datatype) -> Result<Values> {
        // SAFETY: there is room for one element.
        Values::read(datatype, 1, |datatype, start| unsafe {
            h5p::H5Pget_fill_value(self.0.0, datatype, start)
        })
    }

    pub fn set_fill_value(&self, fill: &Values) -> Result<()> {
        assert_eq!(fill.len, 1);
        let (datatype, start) = (fill.datatype.id.0, fill.bytes.as_ptr().cast());
        // SAFETY: there is one valid element.
        check(unsafe { h5p::H5Pset_fill_value(self.0.0, datatype, start) }).map(drop)
    }

    pub(super) fn has_fill(&self) -> Result<bool> {
        let mut status = h5d::H5D_FILL_VALUE_UNDEFINED;
        call!(h5p::H5Pfill_value_defined, &self.0, &mut status)?;
        Ok(status == h5d::H5D_FILL_VALUE_USER_DEFINED)
    }

    /// A copy for a dataset that is to get this one's stored chunks as they are.
    pub fn for_same_chunks(&self) -> Result<Self> {
        let copy = Self(Id::own(call!(h5p::H5Pcopy, &self.0)?));
        if self.storage()? == Storage::Chunked {
            let mut options = 0;
            call!(h5p::H5Pget_chunk_opts, &self.0, &mut options)?;
            // This forgets the kind of index, which the new file's version chooses anew.
            copy.set_chunk(&self.chunk()?)?;
            if options != 0 {
                call!(h5p::H5Pset_chunk_opts, &copy.0, options)?;
            }
            if !self.filters()?.is_empty() {
                copy.allocate_on_demand()?;
            }
        }
        Ok(copy)
    }

    /// A copy for a dataset that is to hold its values itself, and not in external files.
    pub fn without_external_files(&self) -> Result<Self> {
        let copy = Self(Id::own(call!(h5p::H5Pcopy, &self.0)?));
        // No call takes an external file off a list, so the whole property is set back.
        let empty = Id::own(call!(h5p::H5Pcreate, *h5p::H5P_CLS_DATASET_CREATE)?);
        let (name, mut size) = (c"efl", 0);
        call!(h5p::H5Pget_size, &empty, name, &mut size)?;
        let mut value = vec![0_u64; size.div_ceil(8)];
        // SAFETY: the name is a C string, and there is aligned room for the value.
        unsafe {
            check(h5p::H5Pget(empty.0, name.as_ptr(), value.as_mut_ptr().cast()))?;
            check(h5p::H5Pset(copy.0.0, name.as_ptr(), value.as_mut_ptr().cast())).map(|_| copy)
        }
    }

    /// A copy with these chunks and these optional filters in place of its own.
    pub fn with_filters(&self, chunk: &[u64], filters: &[Filter]) -> Result<Self> {
        let copy = Self(Id::own(call!(h5p::H5Pcopy, &self.0)?));
        call!(h5p::H5Premove_filter, &copy.0, 0)?;
        copy.set_chunk(chunk)?;
        copy.allocate_on_demand()?;
        for Filter { id, words, .. } in filters {
            // SAFETY: the pointer and the count describe `words`.
            check(unsafe {
                h5p::H5Pset_filter(copy.0.0, (*id).into(), 1, words.len(), words.as_ptr())
            })?;
        }
        Ok(copy)
    }

    pub(super) fn set_chunk(&self, chunk: &[u64]) -> Result<()> {
        // SAFETY: the rank is the length of the array.
        check(unsafe { h5p::H5Pset_chunk(self.0.0, chunk.len() as i32, chunk.as_ptr()) }).map(drop)
    }

    /// Otherwise HDF5 may write every chunk when the dataset is created, only to have it replaced.
    fn allocate_on_demand(&self) -> Result<()> {
        call!(h5p::H5Pset_alloc_time, &self.0, h5d::H5D_ALLOC_TIME_INCR).map(drop)
    }
}

/// A list that was taken from an object also has addresses in its file, so it can't serve as it is.
pub(super) fn copy_object_settings(from: &Id, to: &Id) -> Result<()> {
    let (mut flags, mut compact, mut dense, mut times) = (0, 0, 0, 0);
    call!(h5p::H5Pget_attr_creation_order, from, &mut flags)?;
    call!(h5p::H5Pset_attr_creation_order, to, flags)?;
    call!(h5p::H5Pget_attr_phase_change, from, &mut compact, &mut dense)?;
    call!(h5p::H5Pset_attr_phase_change, to, compact, dense)?;
    call!(h5p::H5Pget_obj_track_times, from, &mut times)?;
    call!(h5p::H5Pset_obj_track_times, to, times).map(drop)
}

pub(super) fn copy_group_settings(from: &Id, to: &Id) -> Result<()> {
    let (mut flags, mut first, mut second) = (0, 0, 0);
    call!(h5p::H5Pget_link_creation_order, from, &mut flags)?;
    call!(h5p::H5Pset_link_creation_order, to, flags)?;
    call!(h5p::H5Pget_link_phase_change, from, &mut first, &mut second)?;
    call!(h5p::H5Pset_link_phase_change, to, first, second)?;
    call!(h5p::H5Pget_est_link_info, from, &mut first, &mut second)?;
    call!(h5p::H5Pset_est_link_info, to, first, second)?;
    copy_object_settings(from, to)
}
