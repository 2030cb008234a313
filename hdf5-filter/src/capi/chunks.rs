//! Bare chunks, for containers that keep the `cd_values` themselves.

use std::ffi::{c_char, c_int, c_uint, c_void};

use h5zwasm::{Array, Result, Spec};

use super::packets::array_of;
use super::{hand_over_bytes, hand_over_words, input, output, spec_or_default, status, text};
use crate::codec::undo;
use crate::packet;
use crate::state::State;

/// Defines a function that makes the `cd_values` for a spec and a kind of chunk.
macro_rules! cd_values_by {
    ($(#[$doc:meta])* $name:ident = $make:path) => {
        $(#[$doc])*
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            spec: *const c_char,
            element: *const c_char,
            element_size: usize,
            big_endian: c_int,
            rank: usize,
            shape: *const usize,
            fill: *const c_void,
            values: *mut c_uint,
            count: *mut usize,
        ) -> c_int {
            let make: fn(Spec, Array) -> Result<Vec<u32>> = $make;
            // SAFETY: the header asks for these.
            status(|| unsafe {
                let mut array = array_of((element, element_size, big_endian), (shape, rank))?;
                if !fill.is_null() && array.layout.element().is_number() && !array.is_complex {
                    let mut fill = input("fill", fill.cast::<u8>(), element_size)?.to_vec();
                    array.big_endian.then(|| fill.reverse());
                    array.fill = Some(fill);
                }
                hand_over_words(&make(spec_or_default(text("spec", spec)?)?, array)?, values, count)
            })
        }
    };
}

cd_values_by!(h5zwasm_chunk_cd_values = packet::checked_words);
cd_values_by!(
    /// For a spec that was checked when it was stored. Its reader needs only the decoders.
    h5zwasm_private_chunk_cd_values = packet::words_for
);

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_encode_chunk(
    values: *const c_uint,
    count: usize,
    data: *const c_void,
    data_size: usize,
    stored: *mut *mut c_void,
    stored_size: *mut usize,
) -> c_int {
    let note = std::ptr::null();
    // SAFETY: the header asks for these.
    unsafe { h5zwasm_private_encode(values, count, data, data_size, note, stored, stored_size) }
}

/// The same, and with a note it makes a packet.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_encode(
    values: *const c_uint,
    count: usize,
    data: *const c_void,
    data_size: usize,
    note: *const c_char,
    stored: *mut *mut c_void,
    stored_size: *mut usize,
) -> c_int {
    // SAFETY: the header asks for these.
    status(|| unsafe {
        let (words, data) =
            (input("values", values, count)?, input("data", data.cast(), data_size)?);
        let note = text("note", note)?.map(str::as_bytes);
        hand_over_bytes("stored", (stored, stored_size), || packet::encode(words, data, note))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_decode_chunk(
    values: *const c_uint,
    count: usize,
    stored: *const c_void,
    stored_size: usize,
    data: *mut c_void,
    data_size: usize,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for these.
        let (words, stored, out) = unsafe {
            (
                input("values", values, count)?,
                input("stored", stored.cast(), stored_size)?,
                output("data", data.cast(), data_size)?,
            )
        };
        undo(&[&*State::get().codec(words)], stored, data_size, &mut |chunk| chunk.write_to(out))
    })
}
