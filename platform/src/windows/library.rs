//! Finding libraries and their functions.

use std::ffi::{CStr, c_void};
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::{NonNull, null_mut};

use windows_sys::Win32::System::Diagnostics::Debug::{
    IMAGE_DIRECTORY_ENTRY_IMPORT, IMAGE_NT_HEADERS64,
};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS as FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN as PIN,
    GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT as UNCOUNTED, GetModuleFileNameW,
    GetModuleHandleExA, GetProcAddress, LoadLibraryW,
};
use windows_sys::Win32::System::SystemServices::{IMAGE_DOS_HEADER, IMAGE_IMPORT_DESCRIPTOR};

use super::{path_from, wide};

/// The start of the loaded library that holds an address.
fn module_at(address: *const c_void, flag: u32) -> Option<NonNull<c_void>> {
    let mut module = null_mut();
    // SAFETY: with this flag, the second argument is any address, and is not read.
    unsafe { GetModuleHandleExA(FROM_ADDRESS | flag, address.cast(), &raw mut module) };
    NonNull::new(module).filter(|_| !address.is_null())
}

/// The path from which the library that holds `address` was loaded.
pub fn path_of(address: *const c_void) -> Option<PathBuf> {
    let module = module_at(address, UNCOUNTED)?;
    // SAFETY: `path_from` passes a buffer with its size.
    path_from(|out, room| unsafe { GetModuleFileNameW(module.as_ptr(), out, room) })
}

/// Where the library or program that holds `address` starts, which identifies it.
pub fn base_of(address: *const c_void) -> Option<usize> {
    module_at(address, UNCOUNTED).map(|module| module.addr().get())
}

/// A library or program that is loaded, and from now on stays so.
pub struct Library(NonNull<c_void>);

impl Library {
    /// The one that holds `address`. This never loads anything.
    pub fn containing(address: *const c_void) -> Option<Self> {
        module_at(address, PIN).map(Self)
    }

    /// Whether a library of this name is loaded. If so, it stays.
    pub fn is_loaded(name: &CStr) -> bool {
        let mut module = null_mut();
        // SAFETY: the name is a C string.
        unsafe { GetModuleHandleExA(PIN, name.as_ptr().cast(), &raw mut module) != 0 }
    }

    /// Loads a library. A path with no folder is searched for as the loader does.
    pub fn load(path: &Path) -> Result<Self, String> {
        // SAFETY: the name ends with a zero. The library's start-up code is trusted as this one's.
        let module = unsafe { LoadLibraryW(wide(path).as_ptr()) };
        NonNull::new(module).map(Self).ok_or_else(|| io::Error::last_os_error().to_string())
    }

    /// A symbol that this library exports itself, never a namesake from another.
    pub fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the library is loaded and the name is a C string.
        NonNull::new(unsafe { GetProcAddress(self.0.as_ptr(), name.as_ptr().cast()) }? as _)
    }

    /// A symbol of this library, or of one that it links directly.
    pub fn linked_symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        self.symbol(name).or_else(|| self.imports().iter().find_map(|it| it.symbol(name)))
    }

    /// The libraries that it imports from, each found by the first function that it has from there.
    /// Their names don't tell, as some stand for other libraries.
    fn imports(&self) -> Vec<Self> {
        // SAFETY: the loader has checked and mapped these headers, whose offsets count from the
        // library's start. An entry with no name ends the table.
        unsafe {
            let at = |offset: u32| self.0.as_ptr().byte_add(offset as usize);
            let headers = at((*at(0).cast::<IMAGE_DOS_HEADER>()).e_lfanew as u32);
            let tables = headers.cast::<IMAGE_NT_HEADERS64>().read_unaligned();
            let table =
                tables.OptionalHeader.DataDirectory[usize::from(IMAGE_DIRECTORY_ENTRY_IMPORT)];
            let first = at(table.VirtualAddress).cast::<IMAGE_IMPORT_DESCRIPTOR>();
            (0..table.Size as usize / size_of::<IMAGE_IMPORT_DESCRIPTOR>())
                .map(|index| first.add(index).read_unaligned())
                .take_while(|entry| entry.Name != 0)
                .map(|entry| at(entry.FirstThunk).cast::<*const c_void>().read_unaligned())
                .filter_map(Self::containing)
                .collect()
        }
    }
}
