//! Reading and changing a dataset's creation property list.

use std::ffi::{CStr, c_int, c_uint};
use std::ptr::null_mut;

use h5zwasm::{Array, Contents, Element, Error, ErrorKind, Layout, Result};
use h5zwasm_format::number;

use super::{Filter, Hdf5, Id, checked};
use crate::{FILTER_ID, Params};

const H5D_FILL_VALUE_USER_DEFINED: c_int = 2;

pub struct CreationList {
    hdf5: &'static Hdf5,
    id: Id,
}

impl Hdf5 {
    pub fn creation_list(&'static self, id: Id) -> CreationList {
        CreationList { hdf5: self, id }
    }
}

impl CreationList {
    /// The flags that our filter should have, and the `cd_values` that it has.
    pub fn our_filter(&self) -> Result<(c_uint, Vec<u32>)> {
        // When a chunk that skipped us is overwritten at the same stored length, HDF5 still takes
        // it for skipped. Frames avoid that length, which they can't know beside a filter that
        // changes it. There, no chunk may skip us.
        let fixed_length =
            |filter: &Filter| [FILTER_ID, Filter::SHUFFLE, Filter::FLETCHER32].contains(&filter.id);
        let may_skip = self.filters()?.iter().all(fixed_length);
        let filter = self.filter(FILTER_ID)?;
        let flags = if may_skip { filter.flags } else { filter.mandatory_flags() };
        Ok((flags, filter.all_words()?.into()))
    }

    /// The filter with this id, which must occur once: HDF5 could change only the first of several.
    pub fn filter(&self, id: u16) -> Result<Filter> {
        let mut found = self.filters()?.into_iter().filter(|filter| filter.id == id);
        let message = match id {
            FILTER_ID => {
                "the h5zwasm filter is set twice; remove the old one, or chain stages in one spec"
            }
            _ => "a filter is set twice; remove the old one",
        };
        found
            .next()
            .filter(|_| found.next().is_none())
            .ok_or(Error::new(ErrorKind::Invalid, message))
    }

    pub fn modify(&self, &(id, flags): &(u16, c_uint), words: &[u32]) -> Result<()> {
        // SAFETY: the pointer and the count describe `words`.
        let status = unsafe {
            (self.hdf5.call.H5Pmodify_filter)(
                self.id,
                id.into(),
                flags,
                words.len(),
                words.as_ptr(),
            )
        };
        checked("H5Pmodify_filter", status).map(drop)
    }

    /// A chunk as it is before any filter, and whether its numbers are big-endian.
    pub fn chunk(&self, datatype: Id) -> Result<(Layout, bool)> {
        let (element, big_endian) = self.hdf5.element(datatype);
        let shape = self.chunk_shape()?;
        if element.size() <= Element::MAX_SIZE {
            return Ok((Layout::new(element, shape)?, big_endian));
        }
        // Elements too large to describe are no numbers, and must not pass for any.
        let len = shape.iter().fold(element.size(), |len, &extent| len.saturating_mul(extent));
        Ok((Layout::new(Element::Opaque(1), [len])?, false))
    }

    /// What our filter will be handed, and whether earlier filters make that plain bytes.
    pub fn contents(&self, datatype: Id) -> Result<(Contents, bool)> {
        let (layout, big_endian) = self.chunk(datatype)?;
        let (element, len) = (layout.element(), layout.byte_len());
        let earlier = self.filters()?.into_iter().map(|filter| filter.id);
        let (checksums, others): (Vec<u16>, Vec<u16>) =
            earlier.take_while(|id| *id != FILTER_ID).partition(|id| *id == Filter::FLETCHER32);
        if others.iter().any(|id| *id != Filter::SHUFFLE) {
            // Should another filter's output ever be longer than this, it is stored verbatim.
            return Ok((Contents::BytesUpTo(2 * len + 4096), true));
        }
        let typed = others.is_empty();
        let mut array = Array::new(if typed { layout } else { Layout::new(Element::U8, [len])? });
        // netCDF puts fletcher32 first. The array is still there, with the checksum behind it.
        // A list holds at most 32 filters.
        array.trailer = (Filter::FLETCHER32_LEN * checksums.len()) as u8;
        if typed && element.is_number() {
            array.big_endian = big_endian;
            array.fill = self.fill(datatype, element.size(), big_endian)?;
        } else if typed && element.size() == (self.hdf5.call.H5Tget_size)(datatype) {
            array = self.taken_apart(datatype, array);
        }
        Ok((array.into(), !typed))
    }

    /// An array of opaque elements with what those are made of, or else the parts of complex ones.
    fn taken_apart(&self, datatype: Id, mut array: Array) -> Array {
        let Some(io) = self.hdf5.io() else { return array };
        let Some((part, big_endian)) = io.complex_part(datatype) else {
            array.members = io.members(datatype);
            return array;
        };
        array.of_parts(part, big_endian).unwrap_or(array)
    }

    /// The parts of the fill value that the user has set, for an array that is complex.
    pub fn complex_fill(&self, datatype: Id, parts: &Array) -> Result<Vec<f64>> {
        let element = parts.layout.element();
        let fill = self.fill(datatype, 2 * element.size(), parts.big_endian)?.unwrap_or_default();
        Ok(fill.chunks(element.size()).map(|part| number::value(element, part)).collect())
    }

    pub fn filters(&self) -> Result<Vec<Filter>> {
        let filter = |index: c_int| {
            let (mut flags, mut words, mut count) = (0, [0; Params::MAX_WORDS], Params::MAX_WORDS);
            let mut name = [0_u8; 200];
            // SAFETY: each array comes with its room, and the null pointer is an optional result.
            let id = unsafe {
                (self.hdf5.call.H5Pget_filter2)(
                    self.id,
                    index as c_uint,
                    &raw mut flags,
                    &raw mut count,
                    words.as_mut_ptr(),
                    name.len(),
                    name.as_mut_ptr().cast(),
                    null_mut(),
                )
            };
            let name =
                CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
            let words = words.into_iter().take(count).collect();
            Ok(Filter {
                id: checked("H5Pget_filter2", id)? as u16,
                name,
                flags,
                words,
                word_count: count,
            })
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
