//! Reading and changing a dataset's creation property list.

use std::ffi::{c_int, c_uint};
use std::ptr::null_mut;

use h5zwasm::{Array, Contents, Element, Error, ErrorKind, Layout, Result};

use super::{Hdf5, Id, checked};
use crate::params::check_count;
use crate::{FILTER_ID, Params};

const OURS: c_int = FILTER_ID as c_int;
const H5Z_FLAG_OPTIONAL: c_uint = 1;
const H5Z_FILTER_SHUFFLE: c_int = 2;
const H5Z_FILTER_FLETCHER32: c_int = 3;
const FLETCHER32_LEN: u8 = 4;
const H5D_FILL_VALUE_USER_DEFINED: c_int = 2;

pub struct CreationList<'a> {
    hdf5: &'a Hdf5,
    id: Id,
}

struct Filter {
    id: c_int,
    flags: c_uint,
    /// The first of the `count` values. HDF5 won't hand over more.
    words: [c_uint; Params::MAX_WORDS],
    count: usize,
}

impl Hdf5 {
    pub fn creation_list(&self, id: Id) -> CreationList<'_> {
        CreationList { hdf5: self, id }
    }
}

impl CreationList<'_> {
    /// The flags that our filter should have, and the `cd_values` that it has.
    pub fn our_filter(&self) -> Result<(c_uint, Vec<u32>)> {
        let mut filters = self.filters()?;
        // When a chunk that skipped us is overwritten at the same stored length, HDF5 still takes it
        // for skipped. Frames avoid that length, which they can't know beside a filter that
        // changes it. There, no chunk may skip us.
        let fixed_length = |filter: &Filter| {
            [OURS, H5Z_FILTER_SHUFFLE, H5Z_FILTER_FLETCHER32].contains(&filter.id)
        };
        let forbidden = if filters.iter().all(fixed_length) { 0 } else { H5Z_FLAG_OPTIONAL };
        filters.retain(|filter| filter.id == OURS);
        // HDF5 could change only the first of several.
        let [filter] = &filters[..] else {
            let message =
                "the h5zwasm filter is set twice; remove the old one, or chain stages in one spec";
            return Err(Error::new(ErrorKind::Invalid, message));
        };
        check_count(filter.count)?;
        Ok((filter.flags & !forbidden, filter.words[..filter.count].into()))
    }

    /// Our `cd_values`, if there is no other filter.
    pub fn sole_filter(&self) -> Result<Option<Vec<u32>>> {
        Ok(match &self.filters()?[..] {
            [filter] if filter.id == OURS => filter.words.get(..filter.count).map(Vec::from),
            _ => None,
        })
    }

    pub fn set_our_filter(&self, flags: c_uint, words: &[u32]) -> Result<()> {
        // SAFETY: the pointer and the count describe `words`.
        let status = unsafe {
            (self.hdf5.call.H5Pmodify_filter)(self.id, OURS, flags, words.len(), words.as_ptr())
        };
        checked("H5Pmodify_filter", status).map(drop)
    }

    /// What our filter will be handed, and whether earlier filters make that plain bytes.
    pub fn contents(&self, datatype: Id) -> Result<(Contents, bool)> {
        let (element, big_endian) = self.hdf5.element(datatype);
        let shape = self.chunk_shape()?;
        let len = shape.iter().fold(element.size(), |len, &extent| len.saturating_mul(extent));
        // Elements too large to describe are no numbers, and must not pass for any.
        let byte =
            if element.size() > Element::MAX_SIZE { Element::Opaque(1) } else { Element::U8 };
        let bytes = Layout::new(byte, [len])?;

        let earlier: Vec<c_int> =
            self.filters()?.iter().map(|filter| filter.id).take_while(|id| *id != OURS).collect();
        let (checksums, others): (Vec<c_int>, Vec<c_int>) =
            earlier.iter().partition(|id| **id == H5Z_FILTER_FLETCHER32);
        if others.iter().any(|id| *id != H5Z_FILTER_SHUFFLE) {
            // Should another filter's output ever be longer than this, it is stored verbatim.
            return Ok((Contents::BytesUpTo(2 * len + 4096), true));
        }
        let typed = others.is_empty() && element.size() <= Element::MAX_SIZE;
        let mut array = Array::new(if typed { Layout::new(element, shape)? } else { bytes });
        // netCDF puts fletcher32 first. The array is still there, with the checksum behind it.
        // A list holds at most 32 filters.
        array.trailer = FLETCHER32_LEN * checksums.len() as u8;
        if typed && element.is_number() {
            array.big_endian = big_endian;
            array.fill = self.fill(datatype, element.size(), big_endian)?;
        }
        Ok((array.into(), !others.is_empty()))
    }

    fn filters(&self) -> Result<Vec<Filter>> {
        let filter = |index: c_int| {
            let (mut flags, mut words, mut count) = (0, [0; Params::MAX_WORDS], Params::MAX_WORDS);
            // SAFETY: `count` is the room in `words`, and the null pointers are optional results.
            let id = unsafe {
                (self.hdf5.call.H5Pget_filter2)(
                    self.id,
                    index as c_uint,
                    &raw mut flags,
                    &raw mut count,
                    words.as_mut_ptr(),
                    0,
                    null_mut(),
                    null_mut(),
                )
            };
            Ok(Filter { id: checked("H5Pget_filter2", id)?, flags, words, count })
        };
        (0..checked("H5Pget_nfilters", (self.hdf5.call.H5Pget_nfilters)(self.id))?)
            .map(filter)
            .collect()
    }

    pub(super) fn chunk_shape(&self) -> Result<Vec<usize>> {
        let mut shape = [0; Layout::MAX_RANK];
        // SAFETY: the second argument is the room in `shape`.
        let rank = unsafe {
            (self.hdf5.call.H5Pget_chunk)(self.id, shape.len() as c_int, shape.as_mut_ptr())
        };
        Ok(shape
            .iter()
            .take(checked("H5Pget_chunk", rank)? as usize)
            .map(|&extent| extent as usize)
            .collect())
    }

    /// The fill value that the user has set, little-endian. `size` must be that of `datatype`.
    fn fill(&self, datatype: Id, size: usize, big_endian: bool) -> Result<Option<Vec<u8>>> {
        let mut status = 0;
        // SAFETY: the pointer is to one number.
        checked("H5Pfill_value_defined", unsafe {
            (self.hdf5.call.H5Pfill_value_defined)(self.id, &raw mut status)
        })?;
        if status != H5D_FILL_VALUE_USER_DEFINED {
            return Ok(None);
        }
        let mut fill = vec![0_u8; size];
        // SAFETY: `fill` has room for one value of `datatype`.
        checked("H5Pget_fill_value", unsafe {
            (self.hdf5.call.H5Pget_fill_value)(self.id, datatype, fill.as_mut_ptr().cast())
        })?;
        if big_endian {
            fill.reverse();
        }
        Ok(Some(fill))
    }
}
