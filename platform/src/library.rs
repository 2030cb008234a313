//! Finding libraries that are already loaded, and their functions.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr::{self, NonNull};

fn describe(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` accepts any address, and fills `info` when it returns non-zero.
    let info =
        unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) };
    info.filter(|info| !info.dli_fname.is_null())
}

/// The path by which the library that holds `address` was loaded. It may be relative.
pub fn path_of(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: the name is a C string that lives as long as the library.
    let name = unsafe { CStr::from_ptr(describe(address)?.dli_fname) };
    Some(OsStr::from_bytes(name.to_bytes()).into())
}

/// Where the library or program that holds `address` starts, which identifies it.
pub fn base_of(address: *const c_void) -> Option<usize> {
    Some(describe(address)?.dli_fbase.addr())
}

/// A library or program that is loaded, and from now on stays so.
pub struct Library {
    handle: NonNull<c_void>,
    base: usize,
}

impl Library {
    /// The one that holds `address`. This never loads anything.
    pub fn containing(address: *const c_void) -> Option<Self> {
        let info = describe(address)?;
        // SAFETY: the name is a C string. With `RTLD_NOLOAD`, or with no name, no code runs.
        let handle = unsafe {
            NonNull::new(libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD))
                // The program itself can't be opened by its path.
                .or_else(|| NonNull::new(libc::dlopen(ptr::null(), libc::RTLD_LAZY)))?
        };
        Some(Self { handle, base: info.dli_fbase.addr() })
    }

    /// A symbol that this library exports itself, never a namesake from another.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        self.linked_symbol(name).filter(|address| base_of(address.as_ptr()) == Some(self.base))
    }

    /// A symbol of this library, or of one that it links.
    pub fn linked_symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is open and the name is a C string.
        NonNull::new(unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) })
    }
}
