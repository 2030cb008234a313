//! Dataspaces: the extent of an array, and a selection in it.

use std::ptr::{null, null_mut};

use h5zwasm::{Layout, Result};
use hdf5_metno_sys::h5s;

use super::{DEFAULT, Id, check, zeros};
use crate::tiling::Hyperslab;

pub struct Space(pub(super) Id);

impl Space {
    pub(super) fn own(id: i64) -> Self {
        Self(Id::own(id))
    }

    pub(super) fn of_shape(shape: &[u64]) -> Result<Self> {
        // SAFETY: the rank is the length of the array.
        check(unsafe { h5s::H5Screate_simple(shape.len() as i32, shape.as_ptr(), null()) })
            .map(Self::own)
    }

    /// One that may grow to the shape `greatest`.
    pub(super) fn up_to(shape: &[u64], greatest: &[u64]) -> Result<Self> {
        assert_eq!(shape.len(), greatest.len());
        // SAFETY: the rank is the length of both arrays.
        check(unsafe {
            h5s::H5Screate_simple(shape.len() as i32, shape.as_ptr(), greatest.as_ptr())
        })
        .map(Self::own)
    }

    /// Its shape, and the greatest that it may grow to.
    pub(super) fn extents(&self) -> Result<[Vec<u64>; 2]> {
        let [mut shape, mut greatest] = [[0; Layout::MAX_RANK]; 2];
        // SAFETY: both arrays have room for any rank.
        let rank = check(unsafe {
            h5s::H5Sget_simple_extent_dims(self.0.0, shape.as_mut_ptr(), greatest.as_mut_ptr())
        })?;
        Ok([shape, greatest].map(|extents| extents[..rank as usize].into()))
    }

    /// A scalar has one element, and a null space none.
    pub(super) fn len(&self) -> u64 {
        // SAFETY: the call takes no pointer. It fails only for a wrong id, so a sign is an
        // overflow.
        unsafe { h5s::H5Sget_simple_extent_npoints(self.0.0) as u64 }
    }

    pub(super) fn select(self, hyperslab: &Hyperslab) -> Result<Self> {
        let Hyperslab { start, count } = hyperslab;
        assert_eq!([start.len(), count.len()], [self.extents()?[0].len(); 2]);
        if !count.is_empty() {
            let (set, start, count) = (h5s::H5S_SELECT_SET, start.as_ptr(), count.as_ptr());
            // SAFETY: both arrays have the rank of the space.
            check(unsafe {
                h5s::H5Sselect_hyperslab(self.0.0, set, start, null(), count, null())
            })?;
        }
        Ok(self)
    }

    pub(super) fn selects_all(&self) -> bool {
        // SAFETY: the call takes no pointer.
        matches!(unsafe { h5s::H5Sget_select_type(self.0.0) }, h5s::H5S_SEL_ALL)
    }

    /// The number of selected elements. Of blocks that repeat without end, one counts.
    pub(super) fn selected_len(&self) -> Result<u64> {
        if let Ok(len) = call!(h5s::H5Sget_select_npoints, &self.0) {
            return Ok(len as u64);
        }
        let mut all = [[1; Layout::MAX_RANK]; 4];
        let [start, stride, count, block] = all.each_mut().map(|it| it.as_mut_ptr());
        // SAFETY: all arrays have room for any rank.
        check(unsafe { h5s::H5Sget_regular_hyperslab(self.0.0, start, stride, count, block) })?;
        Ok(all[2..].as_flattened().iter().filter(|it| **it != u64::MAX).product())
    }

    /// Bytes that stand for its extent and selection.
    pub fn encode(&self) -> Result<Vec<u8>> {
        self.encode_within(&self.extents()?[0])
    }

    /// The same, without the extent if the selection doesn't depend on it.
    pub(super) fn encode_selection(&self) -> Result<Vec<u8>> {
        // SAFETY: the call takes no pointer.
        match unsafe { h5s::H5Sget_select_type(self.0.0) } {
            h5s::H5S_SEL_HYPERSLABS => self.encode_within(&vec![1; self.extents()?[0].len()]),
            _ => self.encode(),
        }
    }

    fn encode_within(&self, shape: &[u64]) -> Result<Vec<u8>> {
        // Its own bytes would also depend on the format of the file that it is from.
        let (fresh, mut len) = (Self::of_shape(shape)?, 0);
        call!(h5s::H5Sselect_copy, &fresh.0, &self.0)?;
        // SAFETY: with no buffer HDF5 reports the length, and then it is given that much room.
        unsafe {
            check(h5s::H5Sencode2(fresh.0.0, null_mut(), &raw mut len, DEFAULT))?;
            let mut bytes = zeros(len)?;
            check(h5s::H5Sencode2(fresh.0.0, bytes.as_mut_ptr().cast(), &raw mut len, DEFAULT))?;
            Ok(bytes)
        }
    }
}
