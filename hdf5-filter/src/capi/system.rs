//! What the Python package and the command ask about the system that this library runs on.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use h5zwasm_platform::library::{Library, base_of};

use super::status;
use crate::state::State;

/// The start of the library that has the function `name`, among the one that holds `address` and
/// those that it links. It is null if there is none. On Windows that is the library's handle.
///
/// # Safety
///
/// `name` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_provider(
    address: *const c_void,
    name: *const c_char,
) -> *const c_void {
    // SAFETY: the caller promises this.
    let name = unsafe { CStr::from_ptr(name) };
    let function = Library::containing(address).and_then(|library| library.linked_symbol(name));
    function.and_then(|it| base_of(it.as_ptr())).map_or(ptr::null(), ptr::without_provenance)
}

/// Has guests trap in each way on this thread, for `h5zwasm doctor --self-test`.
#[unsafe(no_mangle)]
extern "C" fn h5zwasm_private_provoke_traps() -> c_int {
    status(|| h5zwasm::probe::provoke_traps(&State::get().runtime))
}
