//! Gives the command's HDF5, which is built without szip, the sandboxed filter for it.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::panic::catch_unwind;
use std::ptr::null;
use std::slice;
use std::sync::LazyLock;

use h5zwasm::{Registered, Result, log};
use h5zwasm_hdf5::runtime;
use hdf5_metno_sys::h5::{H5allocate_memory, H5free_memory};
use hdf5_metno_sys::h5z::H5Z_FLAG_REVERSE;

use super::{Filter, check};

/// `H5Z_class3_t`. With no set-up, a copy of a dataset keeps its `cd_values`.
#[repr(C)]
struct Class {
    version: c_int,
    id: c_int,
    present: [c_uint; 2],
    name: *const c_char,
    set_up: [*const c_void; 2],
    filter:
        unsafe extern "C" fn(c_uint, usize, *const u32, usize, &mut usize, &mut *mut u8) -> usize,
    features: u64,
}

unsafe extern "C" {
    /// The public `H5Zregister` refuses the ids of HDF5's own filters, and otherwise calls this.
    fn H5Z_register(class: *const Class) -> c_int;
}

pub(super) fn register() -> Result<()> {
    let class = Class {
        version: 3,
        id: Filter::SZIP.into(),
        present: [1; 2],
        name: c"szip".as_ptr(),
        set_up: [null(); 2],
        filter,
        features: 0,
    };
    // SAFETY: HDF5 copies the class, whose name is static.
    check(unsafe { H5Z_register(&raw const class) }).map(drop)
}

fn transform(is_reading: bool, words: &[u32], input: &[u8]) -> Option<Vec<u8>> {
    static SZIP: LazyLock<Registered> = LazyLock::new(|| Registered::new(runtime(), Filter::SZIP));
    let result = catch_unwind(|| match is_reading {
        true => SZIP.decode(words, input, None, <[u8]>::to_vec),
        false => SZIP.encode(words, input, <[u8]>::to_vec),
    });
    result.ok()?.inspect_err(|error| log::info(format_args!("{error}"))).ok()
}

unsafe extern "C" fn filter(
    flags: c_uint,
    count: usize,
    words: *const u32,
    len: usize,
    room: &mut usize,
    buffer: &mut *mut u8,
) -> usize {
    if count == 0 || len == 0 {
        return 0;
    }
    // SAFETY: HDF5 passes both arrays with their lengths, and takes over memory from its allocator.
    unsafe {
        let (words, stored) =
            (slice::from_raw_parts(words, count), slice::from_raw_parts(*buffer, len));
        let Some(chunk) = transform(flags & H5Z_FLAG_REVERSE != 0, words, stored) else { return 0 };
        let copy = H5allocate_memory(chunk.len(), 0).cast::<u8>();
        if copy.is_null() {
            return 0;
        }
        copy.copy_from_nonoverlapping(chunk.as_ptr(), chunk.len());
        H5free_memory(buffer.cast());
        (*buffer, *room) = (copy, chunk.len());
        chunk.len()
    }
}
