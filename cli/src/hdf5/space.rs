//! Dataspaces: the extent of an array, and a selection in it.

use std::ptr::{null, null_mut};

use h5zwasm::{Layout, Result};
use hdf5_metno_sys::h5s;

use super::{DEFAULT, Id, check, zeros};
use crate::grid::Block;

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
        // SAFETY: the call takes no pointer. It fails only for a wrong id, so a sign is an overflow.
        unsafe { h5s::H5Sget_simple_extent_npoints(self.0.0) as u64 }
    }

    pub(super) fn select(self, block: &Block) -> Result<Self> {
        let Block { start, count } = block;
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

    /// Bytes that stand for its extent and selection.
    pub fn encode(&self) -> Result<Vec<u8>> {
        // Its own bytes would also depend on the format of the file that it is from.
        let (fresh, mut len) = (Self::of_shape(&self.extents()?[0])?, 0);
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
