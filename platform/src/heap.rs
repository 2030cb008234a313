//! The allocator that HDF5 and C programs use, for memory that changes hands.

use std::ffi::c_void;
use std::ptr::NonNull;

/// Room for `len` bytes, unless memory has run out.
pub fn allocate(len: usize) -> Option<NonNull<c_void>> {
    // SAFETY: `malloc` takes any size.
    NonNull::new(unsafe { libc::malloc(len.max(1)) })
}

/// The same, filled with zeros. Large ones take no memory until they are touched.
pub fn allocate_zeroed(len: usize) -> Option<NonNull<c_void>> {
    // SAFETY: `calloc` takes any size.
    NonNull::new(unsafe { libc::calloc(len.max(1), 1) })
}

/// Gives memory back.
///
/// # Safety
///
/// `start` must be null or come from this allocator, and must not be used again.
pub unsafe fn free(start: *mut c_void) {
    // SAFETY: the caller promises this.
    unsafe { libc::free(start) }
}
