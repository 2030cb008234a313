//! Finding libraries and their functions.

use std::ffi::{CStr, CString, c_void};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};

use super::{kernel, paths};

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
    Some(paths::from_bytes(name.to_bytes()))
}

/// Where the library or program that holds `address` starts, which identifies it.
pub fn base_of(address: *const c_void) -> Option<usize> {
    Some(describe(address)?.dli_fbase.addr())
}

/// Whether `address` lies in the program itself, and not in a shared library.
pub(crate) fn is_in_program(address: *const c_void) -> bool {
    base_of(address) == base_of(kernel::address_in_program())
}

/// A library or program that is loaded, and from now on stays so.
pub struct Library {
    handle: NonNull<c_void>,
    /// Known for one that was found by an address.
    base: Option<usize>,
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
        Some(Self { handle, base: Some(info.dli_fbase.addr()) })
    }

    /// Whether a library of this name is loaded. If so, it stays.
    pub fn is_loaded(name: &CStr) -> bool {
        // SAFETY: the name is a C string. With `RTLD_NOLOAD` no code runs.
        !unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
    }

    /// Loads a library. A path with no folder is searched for as the loader does.
    pub fn load(path: &Path) -> Result<Self, String> {
        let name = CString::new(paths::to_bytes(path)).map_err(|error| error.to_string())?;
        // SAFETY: the name is a C string, and so is the message of a failure. The library's
        // start-up code is trusted as this one's is.
        unsafe {
            let Some(handle) = NonNull::new(libc::dlopen(name.as_ptr(), libc::RTLD_NOW)) else {
                return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into());
            };
            Ok(Self { handle, base: None })
        }
    }

    /// A symbol that this library exports itself, never a namesake from another.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        self.linked_symbol(name).filter(|address| base_of(address.as_ptr()) == self.base)
    }

    /// A symbol of this library, or of one that it links.
    pub fn linked_symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is open and the name is a C string.
        NonNull::new(unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) })
    }
}
