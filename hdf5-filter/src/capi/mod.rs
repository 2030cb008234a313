//! The functions of `include/h5zwasm.h`, which states what each requires of its pointers.
#![allow(unsafe_code, reason = "C calls in with raw pointers")]

mod chunks;
mod conventions;
mod devices;
mod direct;
mod embedded;
mod groups;
mod packets;
mod reads;
mod references;
mod resources;
mod routing;
mod system;

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::fmt::Display;
use std::mem::MaybeUninit;
use std::slice;

use h5zwasm::{Error, ErrorKind, Result, Spec, log};
use h5zwasm_platform::heap::Heap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::boundary::{CBuffer, borrow, without_panic};
use crate::hdf5::Io;
use crate::scopes::with_grant;
use crate::state::State;
use crate::{Params, plugin, registered};

const MAX_SPEC: usize = 4 * Params::MAX_WORDS;

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

fn status(work: impl FnOnce() -> Result<()>) -> c_int {
    let Err(error) = without_panic(|| with_grant(work)) else { return 0 };
    // The thread-local is gone if an exit handler calls.
    let _ = LAST_ERROR
        .try_with(|last| last.replace(CString::new(error.to_string()).unwrap_or_default()));
    match error.kind() {
        ErrorKind::Invalid => -1,
        ErrorKind::Interrupted => -3,
        ErrorKind::StoredRaw => -4,
        _ => -2,
    }
}

fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

/// # Safety
///
/// Unless it is null, `start` must point to `len` values that stay unchanged for `'a`.
unsafe fn input<'a, T>(name: &str, start: *const T, len: usize) -> Result<&'a [T]> {
    if start.is_null() && len > 0 {
        return Err(invalid(format_args!("`{name}` is NULL")));
    }
    // SAFETY: the caller promises this.
    Ok(unsafe { borrow(start, len) })
}

/// # Safety
///
/// Unless it is null, `start` must point to room for `len` values that nothing else uses for `'a`.
unsafe fn output<'a, T>(name: &str, start: *mut T, len: usize) -> Result<&'a mut [MaybeUninit<T>]> {
    match (start.is_null(), len) {
        (true, 0) => Ok(&mut []),
        (true, _) => Err(invalid(format_args!("`{name}` is NULL"))),
        // SAFETY: the caller promises this.
        (false, _) => Ok(unsafe { slice::from_raw_parts_mut(start.cast(), len) }),
    }
}

/// # Safety
///
/// Unless it is null, `start` must be a C string that stays unchanged for `'a`.
unsafe fn text<'a>(name: &str, start: *const c_char) -> Result<Option<&'a str>> {
    // SAFETY: the caller promises this.
    let text = (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_str());
    text.transpose().map_err(|_| invalid(format_args!("`{name}` is not UTF-8")))
}

/// # Safety
///
/// Unless it is null, `out` must point to room for a pointer.
unsafe fn hand_over(result: &str, out: *mut *mut c_char) -> Result<()> {
    // SAFETY: the caller promises this.
    let out = unsafe { output("text", out, 1)? };
    out[0].write(CBuffer::joined(Heap::OURS, &[result.as_bytes(), &[0]])?.into_raw().0.cast());
    Ok(())
}

/// # Safety
///
/// Unless they are null, `start` and `len` must each point to room for one value.
unsafe fn hand_over_bytes(
    name: &str,
    (start, len): (*mut *mut c_void, *mut usize),
    make: impl FnOnce() -> Result<CBuffer>,
) -> Result<()> {
    // SAFETY: the caller promises this.
    let (start, len) =
        unsafe { (output(name, start, 1)?, output(&format!("{name}_size"), len, 1)?) };
    let made = make()?.into_raw();
    start[0].write(made.0);
    len[0].write(made.1);
    Ok(())
}

/// # Safety
///
/// Unless they are null, `values` must point to room for the most `cd_values`, and `count` for one.
unsafe fn hand_over_words(words: &[u32], values: *mut c_uint, count: *mut usize) -> Result<()> {
    // SAFETY: the caller promises this.
    let (values, count) =
        unsafe { (output("values", values, Params::MAX_WORDS)?, output("count", count, 1)?) };
    values[..words.len()].write_copy_of_slice(words);
    count[0].write(words.len());
    Ok(())
}

/// Answers a request of the Python package. Both are JSON.
///
/// # Safety
///
/// `request` must be a C string, and `answer` room for a pointer.
unsafe fn exchange<R: DeserializeOwned, A: Serialize>(
    request: *const c_char,
    answer: *mut *mut c_char,
    work: impl FnOnce(R) -> Result<A>,
) -> c_int {
    status(|| {
        // SAFETY: the caller promises this.
        let request = unsafe { text("request", request) }?.unwrap_or_default();
        let result = work(serde_json::from_str(request).map_err(invalid)?)?;
        // SAFETY: likewise.
        unsafe { hand_over(&serde_json::to_string(&result).map_err(invalid)?, answer) }
    })
}

fn spec_or_default(text: Option<&str>) -> Result<Spec> {
    text.map_or_else(|| Ok(Spec::default()), str::parse)
}

fn checked_words(spec: Option<&str>) -> Result<Vec<u32>> {
    let params = Params::new(spec_or_default(spec)?);
    let words = params.to_words()?;
    State::get().runtime.check(&params.spec).map(|()| words)
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"the thread is ending".as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_filter_class() -> *const c_void {
    plugin::H5PLget_plugin_info()
}

/// For shims, which outlive upgrades of this library. So it keeps this signature.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_stand_in_class(id: c_uint, name: *const c_char) -> *const c_void {
    // SAFETY: a shim passes a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
    let class = without_panic(|| registered::class(id.try_into().unwrap_or(0), name));
    class.inspect_err(|error| log::error(error)).unwrap_or(std::ptr::null())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_register_compat(
    hdf5: *const c_void,
    replace: c_int,
    out: *mut *mut c_char,
) -> c_int {
    status(|| {
        let io = Io::linked_to(hdf5)?;
        let ids = io.quietly(|| registered::register(io, replace != 0));
        let text: String = ids.iter().map(|id| format!("{id}\n")).collect();
        // SAFETY: the header asks for this.
        if out.is_null() { Ok(()) } else { unsafe { hand_over(&text, out) } }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_cd_values(
    spec: *const c_char,
    values: *mut c_uint,
    count: *mut usize,
) -> c_int {
    // SAFETY: the header asks for these.
    status(|| unsafe { hand_over_words(&checked_words(text("spec", spec)?)?, values, count) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_set_filter_in(
    hdf5: *const c_void,
    creation_list: i64,
    spec: *const c_char,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for this.
        let (words, io) = (checked_words(unsafe { text("spec", spec)? })?, Io::linked_to(hdf5)?);
        io.quietly(|| {
            crate::plugin::register(io).and_then(|()| io.set_filter(creation_list, &words))
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_spec(values: *const c_uint, count: usize, spec: *mut c_char) -> c_int {
    status(|| {
        // SAFETY: the header asks for these.
        let (words, out) = unsafe {
            (input("values", values, count)?, output("spec", spec.cast::<u8>(), MAX_SPEC)?)
        };
        let text = format!("{}\0", Params::from_words(words)?.spec);
        out[..text.len()].write_copy_of_slice(text.as_bytes());
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_free(packet: *mut c_void) {
    // SAFETY: the header asks for memory from this library, which used `malloc`.
    unsafe { Heap::OURS.free(packet) };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_has_the_same_constants() {
        let header = include_str!("../../include/h5zwasm.h");
        let id = usize::from(crate::FILTER_ID);
        for (name, value) in
            [("FILTER_ID", id), ("MAX_CD_VALUES", Params::MAX_WORDS), ("MAX_SPEC", MAX_SPEC)]
        {
            assert!(header.contains(&format!("#define H5ZWASM_{name} {value}\n")), "{name}");
        }
    }
}
