//! Files that carry their decoders.

use std::ffi::{c_char, c_int, c_void};

use super::{hand_over, status};
use crate::embedded::Carrier;

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_embed_in(
    hdf5: *const c_void,
    file: i64,
    replace: c_int,
    out: *mut *mut c_char,
) -> c_int {
    status(|| {
        // SAFETY: the header asks the caller to hold whatever lock its HDF5 needs.
        let all = unsafe { Carrier::new(hdf5, file) }?.embed(replace != 0)?;
        let text: String = all.iter().map(|it| format!("{}\n", it.identity.name)).collect();
        // SAFETY: the header asks for this.
        if out.is_null() { Ok(()) } else { unsafe { hand_over(&text, out) } }
    })
}
