//! The interface between `libh5zwasm.so` and `libh5zwasm_mpi.so`. Both compile this file.
//!
//! A site may keep its build of the MPI library across upgrades. So a change takes a new symbol.

use std::ffi::{CStr, c_char, c_int, c_void};

/// The name of the one exported symbol, a [`Table`].
#[allow(dead_code, reason = "only the side that looks it up reads this")]
pub const SYMBOL: &CStr = c"h5zwasm_mpi_table_v1";

/// Null, or a message that is valid until this thread's next call.
pub type Failure = *const c_char;

/// A private communicator, and this process's place in it.
#[repr(C)]
pub struct Link {
    pub handle: *mut c_void,
    pub rank: usize,
    pub size: usize,
}

/// Unless it says otherwise, a function takes the handle of a [`Link`], and may be called only on
/// the thread that has opened that, or from `finalizing`.
#[repr(C)]
pub struct Table {
    /// Duplicates the communicator with this Fortran handle. `finalizing` will run at the start of
    /// `MPI_Finalize`.
    pub open:
        unsafe extern "C" fn(comm: c_int, finalizing: extern "C" fn(), out: *mut Link) -> Failure,
    /// Whether MPI is initialised, and not yet finalised.
    pub is_running: extern "C" fn() -> bool,
    /// Sets `met` if all ranks have called this, for which it waits up to `seconds`.
    pub meet: unsafe extern "C" fn(*mut c_void, seconds: f64, met: *mut bool) -> Failure,
    pub broadcast:
        unsafe extern "C" fn(*mut c_void, root: usize, data: *mut u8, len: usize) -> Failure,
    /// `lens` has an entry for each rank, and `all` room for their sum.
    pub all_gather: unsafe extern "C" fn(
        *mut c_void,
        own: *const u8,
        lens: *const usize,
        all: *mut u8,
    ) -> Failure,
    pub split: unsafe extern "C" fn(*mut c_void, color: usize, out: *mut Link) -> Failure,
    pub close: unsafe extern "C" fn(*mut c_void),
}
