//! Where the parts of a virtual dataset come from.
//!
//! HDF5 copies all mappings to answer any question about one. So they are asked for once for each
//! open dataset, and kept.

use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::Arc;

use h5zwasm::{Layout, Result};

use super::dataset::extents_of;
use super::io::Handle;
use super::{Dataset, Filling, Id, Io, lock};
use crate::array::region::{Axis, Region};
use crate::array::region_index::RegionIndex;

const H5S_SEL_ALL: c_int = 3;

/// What stays the same while a virtual dataset is open.
pub struct Virtual {
    /// Its mappings, if each is a plain region and no prefix is set for the sources.
    pub mappings: Option<(Vec<Mapping>, RegionIndex)>,
    /// In the dataset's own type, if that is self-contained.
    pub(super) filling: Filling,
    /// Its shape and its greatest one, if nothing can change them.
    pub(super) extents: Option<[Vec<u64>; 2]>,
}

pub struct Mapping {
    /// Its place in the virtual dataset.
    pub region: Region,
    /// None if the source has a pattern for a name, or an irregular selection.
    pub source: Option<Source>,
}

pub struct Source {
    /// The names of the file and of the dataset.
    pub names: [Vec<u8>; 2],
    /// The region there, unless it is all of it.
    pub region: Option<Region>,
}

/// By the epoch and the id of each virtual dataset.
#[derive(Default)]
pub(super) struct Cache(HashMap<(Option<u64>, Id), Arc<Virtual>>);

impl Virtual {
    /// What is kept about a dataset, if it is a virtual one that has been met before.
    pub(super) fn known(io: Io, id: Id) -> Option<Arc<Self>> {
        if lock(&io.hdf5.virtuals).0.is_empty() {
            return None;
        }
        let key = (io.hdf5.epoch(), id);
        lock(&io.hdf5.virtuals).0.get(&key).cloned()
    }

    /// Examines a virtual dataset, and keeps the result.
    pub(super) fn of(dataset: &Dataset) -> Result<Arc<Self>> {
        let (io, mappings) = (dataset.io(), mappings(dataset));
        let is_fixed = mappings.is_some() && !dataset.file.is_writable() && !dataset.file.is_swmr();
        let is_plain = dataset.datatype.is_self_contained();
        let this = Arc::new(Self {
            filling: if is_plain { dataset.filling(&dataset.datatype)? } else { None },
            extents: dataset.extents().ok().filter(|_| is_fixed),
            mappings: mappings.map(|all| {
                let index = RegionIndex::new(all.iter().map(|it| &it.region));
                (all, index)
            }),
        });
        // HDF5 is not called under the lock. Entries are looked over each time that their count
        // doubles.
        let (epoch, cache) = (io.hdf5.epoch(), &io.hdf5.virtuals);
        let keys: Vec<_> = {
            let Cache(known) = &mut *lock(cache);
            known.insert((epoch, dataset.handle.id), Arc::clone(&this));
            known
                .keys()
                .copied()
                .take(if known.len().is_power_of_two() { usize::MAX } else { 0 })
                .collect()
        };
        for key in keys.iter().filter(|(then, id)| *then != epoch || !io.is_open(*id)) {
            lock(cache).0.remove(key);
        }
        Ok(this)
    }
}

fn mappings(dataset: &Dataset) -> Option<Vec<Mapping>> {
    let (io, list, mut count) = (dataset.io(), dataset.creation_list().ok()?, 0);
    if std::env::var_os("HDF5_VDS_PREFIX").is_some() {
        return None;
    }
    let access = io.own((io.call.H5Dget_access_plist)(dataset.handle.id)).ok()?;
    // SAFETY: with no buffer the first call only reports a length, and `count` is one number.
    let plain = unsafe {
        (io.call.H5Pget_virtual_prefix)(access.id, null_mut(), 0) == 0
            && (io.call.H5Pget_virtual_count)(list, &raw mut count) >= 0
    };
    let rank = dataset.extents().ok()?[0].len();
    let mapping = |index| {
        let space = io.own((io.call.H5Pget_virtual_vspace)(list, index)).ok()?;
        let whole = || Some(Region::whole(&extents_of(&space).ok()?[0]));
        let region = selection(&space)?.or_else(whole).filter(|it| it.0.len() == rank)?;
        Some(Mapping { region, source: source(io, list, index) })
    };
    plain.then(|| (0..count).map(mapping).collect())?
}

fn source(io: Io, list: Id, index: usize) -> Option<Source> {
    let [file, dataset] =
        [io.call.H5Pget_virtual_filename, io.call.H5Pget_virtual_dsetname].map(|get| {
            // SAFETY: `text` passes a buffer with its size.
            let name = io.text(|start, room| unsafe { get(list, index, start, room) }).ok();
            // This sign starts a pattern.
            name.filter(|name| !name.contains(&b'%'))
        });
    let space = io.own((io.call.H5Pget_virtual_srcspace)(list, index)).ok()?;
    Some(Source { names: [file?, dataset?], region: selection(&space)? })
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
