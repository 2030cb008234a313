//! Where the parts of a virtual dataset come from.

use std::ffi::c_int;
use std::ptr::null_mut;

use h5zwasm::Layout;

use super::Dataset;
use super::dataset::extents_of;
use super::io::Handle;
use crate::direct::{Axis, Region};

const H5D_VIRTUAL: c_int = 3;
const H5S_SEL_ALL: c_int = 3;

pub struct Mapping {
    /// Its place in the virtual dataset.
    pub region: Region,
    index: usize,
}

impl Dataset {
    /// Those of a virtual dataset, if each is a plain region and no prefix is set for the sources.
    pub fn mappings(&self) -> Option<Vec<Mapping>> {
        let (io, list, mut count) = (self.io(), self.creation_list.id, 0);
        if (io.call.H5Pget_layout)(list) != H5D_VIRTUAL
            || std::env::var_os("HDF5_VDS_PREFIX").is_some()
        {
            return None;
        }
        let access = io.own((io.call.H5Dget_access_plist)(self.handle.id)).ok()?;
        // SAFETY: with no buffer the first call only reports a length, and `count` is one number.
        let plain = unsafe {
            (io.call.H5Pget_virtual_prefix)(access.id, null_mut(), 0) == 0
                && (io.call.H5Pget_virtual_count)(list, &raw mut count) >= 0
        };
        let mapping = |index| {
            let space = io.own((io.call.H5Pget_virtual_vspace)(list, index)).ok()?;
            let whole = || Some(Region::whole(&extents_of(&space).ok()?[0]));
            Some(Mapping { region: selection(&space)?.or_else(whole)?, index })
        };
        plain.then(|| (0..count).map(mapping).collect())?
    }

    /// The names of a mapping's file and dataset, and the region there unless it is all of it.
    pub fn source_of(&self, mapping: &Mapping) -> Option<([Vec<u8>; 2], Option<Region>)> {
        let (io, list, index) = (self.io(), self.creation_list.id, mapping.index);
        let [file, dataset] = [io.call.H5Pget_virtual_filename, io.call.H5Pget_virtual_dsetname]
            .map(|get| {
                // SAFETY: `text` passes a buffer with its size.
                let name = io.text(|start, room| unsafe { get(list, index, start, room) }).ok();
                // This sign starts a pattern.
                name.filter(|name| !name.contains(&b'%'))
            });
        let space = io.own((io.call.H5Pget_virtual_srcspace)(list, index)).ok()?;
        Some(([file?, dataset?], selection(&space)?))
    }
}

/// A selection that is all, or else evenly spaced and finite along each axis.
fn selection(space: &Handle) -> Option<Option<Region>> {
    let Handle { io, id, .. } = *space;
    if (io.call.H5Sget_select_type)(id) == H5S_SEL_ALL {
        return Some(None);
    }
    let rank = extents_of(space).ok()?[0].len();
    let mut columns = [[0; Layout::MAX_RANK]; 4];
    let [a, b, c, d] = columns.each_mut().map(|column| column.as_mut_ptr());
    // SAFETY: each array has room for any rank.
    io.check(unsafe { (io.call.H5Sget_regular_hyperslab)(id, a, b, c, d) }).ok()?;
    let axis = |axis: usize| match columns.map(|column| column[axis]) {
        [.., u64::MAX, _] | [.., u64::MAX] => None,
        [start, step, count, 1] => Some(Axis { start, step: step.max(1), count }),
        [start, step, count, block] if count == 1 || step == block => {
            Some(Axis { start, step: 1, count: count.checked_mul(block)? })
        }
        _ => None,
    };
    let axes: Vec<_> = (0..rank).map(axis).collect::<Option<_>>()?;
    axes.iter().all(|axis| axis.end().is_some()).then_some(Some(Region(axes)))
}
