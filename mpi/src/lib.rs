//! `libh5zwasm_mpi.so`: the few collectives that a group needs, on the application's own MPI.
//!
//! It never starts or ends MPI, and works only on duplicates of what it is given.

mod communicator;
mod library;
mod table;

use std::cell::RefCell;
use std::ffi::{CString, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::slice;

use communicator::Communicator;
use table::{Failure, Link, Table};

type Result<T = ()> = std::result::Result<T, String>;

#[unsafe(export_name = "h5zwasm_mpi_table_v1")]
static TABLE: Table =
    Table { open, is_running: library::is_running, meet, broadcast, all_gather, split, close };

fn report(work: impl FnOnce() -> Result) -> Failure {
    thread_local!(static LAST: RefCell<CString> = RefCell::default());
    let result = catch_unwind(AssertUnwindSafe(work));
    let Err(message) = result.unwrap_or_else(|_| Err("a bug in libh5zwasm_mpi.so".into())) else {
        return std::ptr::null();
    };
    let keep = |last: &RefCell<CString>| {
        last.replace(CString::new(message).unwrap_or_default());
        last.borrow().as_ptr()
    };
    LAST.try_with(keep).unwrap_or(c"MPI has failed".as_ptr())
}

/// # Safety
///
/// `out` must have room for a link.
unsafe fn hand_over(communicator: Communicator, out: *mut Link) {
    let Communicator { rank, size, .. } = communicator;
    // SAFETY: the caller promises this.
    unsafe { out.write(Link { handle: Box::into_raw(Box::new(communicator)).cast(), rank, size }) };
}

/// # Safety
///
/// It must be the handle of an open link, which nothing else uses for `'a`.
unsafe fn behind<'a>(handle: *mut c_void) -> &'a mut Communicator {
    // SAFETY: `hand_over` has made it from a box.
    unsafe { &mut *handle.cast() }
}

unsafe extern "C" fn open(comm: c_int, finalizing: extern "C" fn(), out: *mut Link) -> Failure {
    report(|| {
        library::prepare(finalizing)?;
        // SAFETY: the table asks for this.
        Communicator::duplicate(comm).map(|it| unsafe { hand_over(it, out) })
    })
}

unsafe extern "C" fn meet(handle: *mut c_void, seconds: f64, met: *mut bool) -> Failure {
    // SAFETY: the table asks for these.
    report(|| unsafe { behind(handle).meet(seconds).map(|answer| met.write(answer)) })
}

unsafe extern "C" fn broadcast(
    handle: *mut c_void,
    root: usize,
    data: *mut u8,
    len: usize,
) -> Failure {
    // SAFETY: the table asks for these.
    report(|| unsafe { behind(handle).broadcast(root, slice::from_raw_parts_mut(data, len)) })
}

unsafe extern "C" fn all_gather(
    handle: *mut c_void,
    own: *const u8,
    lens: *const usize,
    all: *mut u8,
) -> Failure {
    // SAFETY: the table asks for these.
    report(|| unsafe {
        let communicator = behind(handle);
        let lens = slice::from_raw_parts(lens, communicator.size);
        let own = slice::from_raw_parts(own, lens[communicator.rank]);
        communicator.all_gather(own, lens, slice::from_raw_parts_mut(all, lens.iter().sum()))
    })
}

unsafe extern "C" fn split(handle: *mut c_void, color: usize, out: *mut Link) -> Failure {
    // SAFETY: the table asks for these.
    report(|| unsafe { behind(handle).split(color).map(|part| hand_over(part, out)) })
}

unsafe extern "C" fn close(handle: *mut c_void) {
    // SAFETY: the table asks for an open link, and this is its last use.
    drop(unsafe { Box::from_raw(behind(handle)) });
}
