//! The allocators of C, for memory that changes hands.

use std::ffi::c_void;
use std::mem::transmute;
use std::ptr::NonNull;

use crate::library::Library;

type Allocate = unsafe extern "C" fn(usize, bool) -> *mut c_void;
type Free = unsafe extern "C" fn(*mut c_void);

/// An allocator. Memory must go back to the one that it came from: on Windows each library may have
/// a C runtime, and so a `malloc`, of its own.
#[derive(Clone, Copy)]
pub struct Heap {
    allocate: Allocate,
    free: Free,
}

impl Heap {
    /// Our own `malloc`.
    pub const OURS: Self = Self { allocate: allocate_here, free: libc::free };

    /// The one that a copy of HDF5 uses. Only threads that may call that HDF5 may use it.
    pub fn of_hdf5(library: &Library) -> Option<Self> {
        let find = |name| library.symbol(name).map(NonNull::as_ptr);
        // SAFETY: HDF5's header gives them these signatures, but for a status that we ignore.
        unsafe {
            Some(Self {
                allocate: transmute::<*mut c_void, Allocate>(find(c"H5allocate_memory")?),
                free: transmute::<*mut c_void, Free>(find(c"H5free_memory")?),
            })
        }
    }

    /// Room for `len` bytes, unless memory has run out.
    pub fn allocate(self, len: usize) -> Option<NonNull<c_void>> {
        // SAFETY: it takes any size but 0.
        NonNull::new(unsafe { (self.allocate)(len.max(1), false) })
    }

    /// The same, filled with zeros. Large ones take no memory until they are touched.
    pub fn allocate_zeroed(self, len: usize) -> Option<NonNull<c_void>> {
        // SAFETY: it takes any size but 0.
        NonNull::new(unsafe { (self.allocate)(len.max(1), true) })
    }

    /// Gives memory back.
    ///
    /// # Safety
    ///
    /// `start` must be null or come from this allocator, and must not be used again.
    pub unsafe fn free(self, start: *mut c_void) {
        // SAFETY: the caller promises this.
        unsafe { (self.free)(start) }
    }
}

extern "C" fn allocate_here(len: usize, zeroed: bool) -> *mut c_void {
    // SAFETY: both take any size.
    unsafe { if zeroed { libc::calloc(len, 1) } else { libc::malloc(len) } }
}
