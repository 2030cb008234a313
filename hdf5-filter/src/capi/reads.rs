//! For the Python package: reads that keep blocks and let go of h5py's lock.

use std::ffi::{c_int, c_void};

use super::direct::{CRegion, KeepGoing, read};
use crate::array::memory::Output;
use crate::boundary::{borrow, without_panic};
use crate::direct::{Aids, Axis, BlockCache, HeldLock, Region};

/// A cache as Python holds it. A forked child leaves it alone, as a thread may have been in it.
struct CCache {
    process: u32,
    blocks: BlockCache,
}

impl CCache {
    fn blocks(&self) -> Option<&BlockCache> {
        (self.process == std::process::id()).then_some(&self.blocks)
    }
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_private_new_cache(bytes: usize) -> Box<CCache> {
    Box::new(CCache { process: std::process::id(), blocks: BlockCache::new(bytes) })
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_private_free_cache(cache: Box<CCache>) {
    if cache.blocks().is_none() {
        Box::leak(cache);
    }
}

/// `h5zwasm_read_strided`, with a cache and a lock that may each be null.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_read(
    hdf5: *const c_void,
    dataset: i64,
    datatype: i64,
    region: Option<&CRegion>,
    cache: Option<&CCache>,
    lock: Option<&HeldLock>,
    data: *mut c_void,
    strides: *const isize,
    keep_going: KeepGoing,
) -> c_int {
    let aids = Aids { lock: lock.copied(), cache: cache.and_then(CCache::blocks) };
    // SAFETY: the package keeps to the header.
    unsafe { read(hdf5, [dataset, datatype], region, (data, strides), keep_going, aids) }
}

/// Returns 1 if the cache has all of a region, which is then in `data`, in C order. `picks` has the
/// rank, and then the start, the step and the count of each axis.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_read_cached(
    cache: &CCache,
    picks: *const u64,
    data: *mut u8,
) -> c_int {
    let attempt = || {
        // SAFETY: the package passes such numbers, and an array of the region and the dataset's type.
        let (numbers, view) = unsafe {
            let view = |shape: &[usize], size| Output::from_raw(data, shape, None, size);
            (borrow(picks.add(1), 3 * *picks as usize), view)
        };
        let axis = |&[start, step, count]: &[u64; 3]| Axis { start, step, count };
        let region = Region(numbers.as_chunks().0.iter().map(axis).collect());
        Ok(cache.blocks().is_some_and(|blocks| blocks.read(&region, view)))
    };
    without_panic(attempt).unwrap_or(false).into()
}
