//! The filters that the command's HDF5 knows: its own, ours, the sandboxed filters, and any
//! plugins.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use h5zwasm::{Registered, Result};
use h5zwasm_hdf5::{FILTER_ID, runtime, sandboxed_filter_class};
use hdf5_metno_sys::h5z;

use super::{Filter, check, io};

static OUR_CLASS: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

/// Keeps the `H5Z_class2_t` of the filter that is linked in, for when a file is opened.
pub fn use_filter(class: *const c_void) {
    OUR_CLASS.store(class.cast_mut(), SeqCst);
}

pub(super) fn register_ours() -> Result<()> {
    // SAFETY: the class is static.
    check(unsafe { h5z::H5Zregister(OUR_CLASS.load(SeqCst)) }).map(drop)
}

/// Gives HDF5 the sandboxed filter for an id, if there is one. That loads it, so it is done only on
/// need.
pub(super) fn register_sandboxed(id: u16) -> Result<()> {
    if id >= Filter::FIRST_PLUGIN_ID
        && id != FILTER_ID
        && Registered::new(runtime(), id).is_installed()
    {
        // SAFETY: the class is static.
        check(unsafe { h5z::H5Zregister(sandboxed_filter_class(id)?) })?;
    }
    Ok(())
}

/// Whether a sandboxed filter, HDF5 itself or a plugin can apply the filter with this id.
pub fn is_available(id: u16) -> bool {
    Registered::new(runtime(), id).is_installed() || io().is_ok_and(|io| io.has_filter(id))
}

/// `H5Z_class2_t`, with no name and no set-up.
#[repr(C)]
struct IdleClass {
    version: c_int,
    id: c_int,
    present: [c_uint; 2],
    name_and_callbacks: [*const c_void; 3],
    filter: extern "C" fn() -> usize,
}

/// The filters that have been replaced by idle ones.
///
/// Stored chunks need their dataset's `cd_values` exactly, and some filters' set-up changes those
/// when it meets its own output. An idle filter also takes the place of one that is missing.
#[derive(Default)]
pub struct Muted(BTreeSet<u16>);

impl Muted {
    /// Runs `create` while these filters are idle. All but ours stay so until [`Self::end`].
    pub fn during<T>(&mut self, filters: &[Filter], create: impl FnOnce() -> T) -> Result<T> {
        extern "C" fn fail() -> usize {
            0
        }
        for id in filters.iter().map(|filter| filter.id).filter(|id| *id >= Filter::FIRST_PLUGIN_ID)
        {
            let class = IdleClass {
                version: 1,
                id: id.into(),
                present: [1; 2],
                name_and_callbacks: [null(); 3],
                filter: fail,
            };
            // SAFETY: HDF5 copies the class, whose one function looks at none of its arguments.
            check(unsafe { h5z::H5Zregister((&raw const class).cast()) })?;
            self.0.extend((id != FILTER_ID).then_some(id));
        }
        let result = create();
        register_ours().map(|()| result)
    }

    /// Lets HDF5 find the real filters again. No dataset may be open.
    pub fn end(self) -> Result<()> {
        self.0.into_iter().try_for_each(|id| call!(h5z::H5Zunregister, i32::from(id)).map(drop))
    }
}
