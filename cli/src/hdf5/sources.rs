//! Where the values of a virtual or external dataset lie.

use std::ffi::{CStr, CString};

use h5zwasm::Result;
use hdf5_metno_sys::h5d::H5D_layout_t;
use hdf5_metno_sys::h5p;

use super::space::Space;
use super::{CreationList, Id, Storage, check, text};

#[derive(PartialEq)]
pub struct Source {
    pub file: CString,
    /// The path of the dataset in that file. Raw bytes have none.
    pub dataset: CString,
    /// Bytes that stand for the part of that file, and its place in the dataset.
    part: Vec<u8>,
}

impl Source {
    /// Whether both take the same part of the same dataset, in whichever files.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.dataset, &self.part) == (&other.dataset, &other.part)
    }
}

impl CreationList {
    /// A copy of a virtual dataset's list, in which the files that `rename` knows have new names.
    pub fn with_source_files<'a>(self, rename: impl Fn(&CStr) -> Option<&'a CStr>) -> Result<Self> {
        let is_renamed = |name: &CString| rename(name).is_some_and(|new| *new != **name);
        if self.storage()? != Storage::Virtual || !self.other_files()?.iter().any(is_renamed) {
            return Ok(self);
        }
        let copy = Self(Id::own(call!(h5p::H5Pcopy, &self.0)?));
        // This drops all mappings.
        call!(h5p::H5Pset_layout, &copy.0, H5D_layout_t::H5D_VIRTUAL)?;
        for index in 0..self.virtual_count()? {
            let Source { file, dataset, .. } = self.virtual_source(index)?;
            let [from, to] = self.virtual_spaces(index)?;
            // A file doesn't keep the extent of a source, but HDF5 counts its elements here.
            let from =
                if from.selects_all() { Space::of_shape(&[to.selected_len()?])? } else { from };
            let file = rename(&file).unwrap_or(&file);
            call!(h5p::H5Pset_virtual, &copy.0, &to.0, file, &*dataset, &from.0)?;
        }
        Ok(copy)
    }

    /// The selections of a mapping, in its source and in the virtual dataset.
    fn virtual_spaces(&self, index: usize) -> Result<[Space; 2]> {
        let from = Space::own(call!(h5p::H5Pget_virtual_srcspace, &self.0, index)?);
        Ok([from, Space::own(call!(h5p::H5Pget_virtual_vspace, &self.0, index)?)])
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        if self.storage()? != Storage::Virtual {
            let count = call!(h5p::H5Pget_external_count, &self.0)?;
            return (0..count as u32).map(|index| self.external_source(index)).collect();
        }
        (0..self.virtual_count()?).map(|index| self.virtual_source(index)).collect()
    }

    /// The names of their files, other than the dataset's own.
    pub fn other_files(&self) -> Result<Vec<CString>> {
        if self.storage()? != Storage::Virtual {
            return Ok(self.sources()?.into_iter().map(|source| source.file).collect());
        }
        let names = (0..self.virtual_count()?).map(|index| self.virtual_file(index));
        names.filter(|name| !name.as_ref().is_ok_and(|it| **it == *c".")).collect()
    }

    fn external_source(&self, index: u32) -> Result<Source> {
        let (mut name, mut offset, mut len) = (vec![0_u8; 4097], 0, 0);
        let (start, room) = (name.as_mut_ptr().cast(), name.len() - 1);
        // SAFETY: the buffer comes with its size, and the other pointers are to one number each.
        check(unsafe {
            h5p::H5Pget_external(self.0.0, index, room, start, &raw mut offset, &raw mut len)
        })?;
        let file = CStr::from_bytes_until_nul(&name).unwrap_or_default().into();
        Ok(Source {
            file,
            dataset: CString::default(),
            part: [offset.to_le_bytes(), len.to_le_bytes()].concat(),
        })
    }

    fn virtual_count(&self) -> Result<usize> {
        let mut count = 0;
        call!(h5p::H5Pget_virtual_count, &self.0, &mut count).map(|_| count)
    }

    fn virtual_file(&self, index: usize) -> Result<CString> {
        // SAFETY: `text` passes a buffer with its size.
        text(|start, room| unsafe { h5p::H5Pget_virtual_filename(self.0.0, index, start, room) })
    }

    fn virtual_source(&self, index: usize) -> Result<Source> {
        // SAFETY: `text` passes a buffer with its size.
        let path = text(|start, room| unsafe {
            h5p::H5Pget_virtual_dsetname(self.0.0, index, start, room)
        })?;
        let [from, to] = self.virtual_spaces(index)?;
        // With an unlimited mapping, the extents are only those that the sources once had.
        let part = [from.encode_selection()?, to.encode_selection()?].concat();
        Ok(Source { file: self.virtual_file(index)?, dataset: path, part })
    }
}
