//! The state of the application's MPI.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::OnceLock;

use mpi::ffi;

use crate::Result;

/// The two families differ in all their handles. Open MPI's are pointers.
const BUILT_FOR_OPEN_MPI: bool = size_of::<ffi::MPI_Comm>() > size_of::<c_int>();

pub extern "C" fn is_running() -> bool {
    let (mut started, mut ended) = (0, 0);
    // SAFETY: any thread may call these at any time.
    unsafe {
        ffi::MPI_Initialized(&raw mut started);
        ffi::MPI_Finalized(&raw mut ended);
    }
    started != 0 && ended == 0
}

pub fn check(function: &str, code: c_int) -> Result {
    if code == 0 {
        return Ok(());
    }
    let (mut text, mut len) = ([0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: there is room for the longest message.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &raw mut len) };
    Err(format!("{function} has failed: {}", first_line(&text)))
}

fn first_line(text: &[u8]) -> String {
    let text = CStr::from_bytes_until_nul(text).unwrap_or_default().to_string_lossy();
    text.lines().next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Checks that this MPI can be used, and has it call `finalizing` before it ends.
pub fn prepare(finalizing: extern "C" fn()) -> Result {
    if !is_running() {
        return Err("MPI is not running: set a communicator between MPI_Init and MPI_Finalize. \
                    MPI_Session_init is not enough, as groups don't work with sessions alone. If \
                    you have called MPI_Init, libh5zwasm_mpi.so was built for another MPI than \
                    this program's"
            .into());
    }
    static PREPARED: OnceLock<Result> = OnceLock::new();
    PREPARED.get_or_init(|| check_family().and_then(|()| at_finalize(finalizing))).clone()
}

/// The loader binds our calls to the program's own MPI, whichever we were linked with.
fn check_family() -> Result {
    // Of all libraries, MPICH allows the longest text, with 8,192 bytes.
    let (mut text, mut len) = (vec![0_u8; 1 << 16], 0);
    // SAFETY: there is room for the text.
    unsafe { ffi::MPI_Get_library_version(text.as_mut_ptr().cast(), &raw mut len) };
    let found = first_line(&text);
    let family: &[&str] = if BUILT_FOR_OPEN_MPI {
        &["Open MPI"]
    } else {
        &["MPICH", "MVAPICH", "Intel", "ParaStation"]
    };
    if is_the_linked_one() || family.iter().any(|name| found.contains(name)) {
        return Ok(());
    }
    Err(format!(
        "libh5zwasm_mpi.so was built for {}, and this program runs on \"{found}\". Build it again as \
         docs/mpi.md says",
        family[0]
    ))
}

/// Whether the program's MPI is the very library that this one was linked with.
fn is_the_linked_one() -> bool {
    unsafe extern "C" {
        fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    // `RTLD_DEFAULT` searches as the loader does, and `RTLD_NEXT` only in what this library links.
    let [bound, linked] = [null_mut(), without_provenance_mut(usize::MAX)].map(|handle| {
        // SAFETY: the handle is one of those two, and the name is a C string.
        unsafe { dlsym(handle, c"PMPI_Get_library_version".as_ptr()) }
    });
    bound == linked
}

/// `MPI_Finalize` first deletes the attributes of `MPI_COMM_SELF`, while all of MPI still works.
fn at_finalize(finalizing: extern "C" fn()) -> Result {
    static FINALIZING: OnceLock<extern "C" fn()> = OnceLock::new();
    extern "C" fn deleted(_: ffi::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
        FINALIZING.get().inspect(|finalizing| finalizing());
        0
    }
    // Open MPI takes no null for this.
    unsafe extern "C" fn not_copied(
        _: ffi::MPI_Comm,
        _: c_int,
        _: *mut c_void,
        _: *mut c_void,
        _: *mut c_void,
        is_copied: *mut c_int,
    ) -> c_int {
        // SAFETY: MPI passes a pointer to one flag.
        unsafe { is_copied.write(0) };
        0
    }
    FINALIZING.get_or_init(|| finalizing);
    let mut key = 0;
    // SAFETY: MPI is running, and this library is never unloaded.
    unsafe {
        let code =
            ffi::MPI_Comm_create_keyval(Some(not_copied), Some(deleted), &raw mut key, null_mut());
        check("MPI_Comm_create_keyval", code)?;
        check("MPI_Comm_set_attr", ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, null_mut()))
    }
}
