//! The command's own copy of HDF5, behind safe types. Only the main thread may use it.
#![allow(unsafe_code, reason = "these are calls into libhdf5")]

/// Calls a function whose arguments are all [`Argument`]s, and checks its result.
macro_rules! call {
    ($function:path $(, $argument:expr)* $(,)?) => {{
        // SAFETY: HDF5 checks ids and numbers, and each pointer is to a C string or to one value.
        let result = unsafe { $function($($crate::hdf5::Argument::pass($argument)),*) };
        $crate::hdf5::check(result)
    }};
}

mod attribute;
mod chunks;
mod dataset;
mod datatype;
mod driver;
mod file;
mod filters;
mod link;
mod list;
mod listing;
mod making;
mod object;
mod reference;
mod sources;
mod space;
mod szip;
mod tree;
mod values;
mod view;

use std::ffi::{CStr, CString, c_char};
use std::marker::PhantomData;
use std::ptr::null_mut;

use h5zwasm::{Error, Result};
pub use h5zwasm_hdf5::hdf5::Filter;
use h5zwasm_hdf5::hdf5::Io;
use hdf5_metno_sys::h5i::{H5Idec_ref, hid_t};
use hdf5_metno_sys::{h5, h5d, h5e, h5f, h5o, h5s, h5t};

use crate::output::problem;
pub use chunks::{GOOD_CHUNK_BYTES, Written, at};
pub use dataset::Dataset;
pub use datatype::Datatype;
pub use file::File;
pub use filters::{Muted, is_available, use_filter};
pub use link::{Link, Target};
pub use list::{CreationList, Storage};
pub use object::{Address, Kind, Object};
pub use reference::{Reference, Referent};
pub use tree::{Node, Tree};
pub use values::{Part, Values};
pub use view::is_bookkeeping;

/// `H5P_DEFAULT`, `H5S_ALL` and `H5E_DEFAULT`.
const DEFAULT: hid_t = 0;

/// An open object of any kind. It can't leave its thread.
struct Id(hid_t, PhantomData<*const ()>);

impl Id {
    /// Takes over the id that a call has returned.
    fn own(id: hid_t) -> Self {
        Self(id, PhantomData)
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        // SAFETY: the call takes no pointer.
        unsafe { H5Idec_ref(self.0) };
    }
}

/// What [`call`] may hand to HDF5 as a `T`.
trait Argument<T> {
    fn pass(self) -> T;
}

macro_rules! plain_arguments {
    ($($type:ty),*) => {$(
        impl Argument<$type> for $type {
            fn pass(self) -> Self {
                self
            }
        }
    )*};
}
plain_arguments!(i32, u32, i64, u64, usize, u8, f64);
plain_arguments!(h5d::H5D_alloc_time_t, h5d::H5D_layout_t, h5t::H5T_order_t, h5t::H5T_cset_t);
plain_arguments!(h5f::H5F_libver_t, h5f::H5F_close_degree_t, h5f::H5F_scope_t);
plain_arguments!(h5o::H5O_token_t, h5s::H5S_class_t, h5t::H5T_class_t);

impl Argument<hid_t> for &Id {
    fn pass(self) -> hid_t {
        self.0
    }
}

impl Argument<*const c_char> for &CStr {
    fn pass(self) -> *const c_char {
        self.as_ptr()
    }
}

/// For a result that is a single value, never for an array.
impl<T> Argument<*mut T> for &mut T {
    fn pass(self) -> *mut T {
        self
    }
}

/// This HDF5 as the filter's bottom layer reaches it. That layer has the workarounds for its traps.
fn io() -> Result<Io> {
    Io::linked_to(h5d::H5Dread as _)
}

/// Makes HDF5 ready. It prints no errors, and at exit leaves alone a file that it couldn't close.
fn start() -> Result<()> {
    // SAFETY: a null printer turns printing off.
    unsafe {
        h5::H5dont_atexit();
        // The first use calls HDF5, which would clear the stack of an error that is to be read.
        io()?;
        check(h5::H5open())?;
        h5e::H5Eset_auto2(DEFAULT, None, null_mut());
    }
    szip::register()?;
    filters::register_ours()
}

/// The result of a call, or its error if it is negative. No other call may come between.
fn check<T: Copy + Default + PartialOrd>(result: T) -> Result<T> {
    if result < T::default() { Err(last_error()) } else { Ok(result) }
}

/// The error of the call that has just failed.
fn last_error() -> Error {
    let failure = io().and_then(|io| io.check(-1));
    concise(failure.expect_err("a negative result is an error"))
}

/// An error of the filter's bottom layer, as short as a terminal wants it. A failed system call
/// comes with all its arguments, of which only the cause is of use.
fn concise(error: Error) -> Error {
    let text = error.to_string();
    let Some(text) = text.strip_prefix("HDF5: ") else { return error };
    let cause = text.split_once("error message = '").and_then(|(_, rest)| rest.split_once('\''));
    match (text.split([':', ',']).next(), cause) {
        (Some(what), Some((cause, _))) => Error::new(error.kind(), format_args!("{what}: {cause}")),
        _ => Error::new(error.kind(), text.trim_start_matches("h5zwasm: ")),
    }
}

pub fn c_string(bytes: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(bytes).map_err(problem)
}

/// The text of a function that reports its length when it is given no room.
fn text(get: impl Fn(*mut c_char, usize) -> isize) -> Result<CString> {
    let mut bytes = vec![0_u8; check(get(null_mut(), 0))? as usize + 1];
    check(get(bytes.as_mut_ptr().cast(), bytes.len()))?;
    Ok(CStr::from_bytes_until_nul(&bytes).unwrap_or_default().into())
}

/// So many zeros, unless there is no memory for them.
pub fn zeros(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Error::no_memory(len))?;
    bytes.resize(len, 0);
    Ok(bytes)
}
