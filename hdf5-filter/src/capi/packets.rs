//! Compressing arrays with no HDF5.

use std::ffi::{c_char, c_int, c_void};

use h5zwasm::{Array, Element, Layout, Result};

use super::{hand_over_bytes, input, invalid, output, spec_or_default, status, text};
use crate::packet;

/// An array of the elements that have this name and size.
pub(super) fn array_named(
    name: Option<&str>,
    size: usize,
    big_endian: bool,
    shape: &[usize],
) -> Result<Array> {
    if let (Some("complex"), 8 | 16) = (name, size) {
        let part = if size == 8 { Element::F32 } else { Element::F64 };
        let whole = Array::new(Layout::new(Element::Opaque(size), shape)?);
        return Ok(whole.of_parts(part, big_endian).unwrap_or(whole));
    }
    let element = element_named(name, size)?;
    let mut array = Array::new(Layout::new(element, shape)?);
    array.big_endian = big_endian && element.is_number();
    Ok(array)
}

fn element_named(name: Option<&str>, size: usize) -> Result<Element> {
    let name = name.unwrap_or_default();
    Element::from_name(name, size)
        .ok_or_else(|| invalid(format_args!("there is no element \"{name}\" of {size} bytes")))
}

/// # Safety
///
/// `element` must be a C string, and `shape` hold `rank` numbers.
pub(super) unsafe fn array_of(
    (element, size, big_endian): (*const c_char, usize, c_int),
    (shape, rank): (*const usize, usize),
) -> Result<Array> {
    // SAFETY: the caller promises this.
    let (name, shape) = unsafe { (text("element", element)?, input("shape", shape, rank)?) };
    array_named(name, size, big_endian != 0, shape)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_encode(
    spec: *const c_char,
    element: *const c_char,
    element_size: usize,
    big_endian: c_int,
    rank: usize,
    shape: *const usize,
    data: *const c_void,
    note: *const c_char,
    packet: *mut *mut c_void,
    packet_size: *mut usize,
) -> c_int {
    // SAFETY: the header asks for these, and `data` holds the array.
    status(|| unsafe {
        let (spec, note) = (text("spec", spec)?, text("note", note)?.unwrap_or_default());
        let array = array_of((element, element_size, big_endian), (shape, rank))?;
        let data = input("data", data.cast(), array.layout.byte_len())?;
        hand_over_bytes("packet", (packet, packet_size), || {
            let words = packet::checked_words(spec_or_default(spec)?, array)?;
            packet::encode(&words, data, Some(note.as_bytes()))
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_peek(
    packet: *const c_void,
    packet_size: usize,
    data_size: *mut usize,
    note: *mut *const c_char,
    note_size: *mut usize,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for these.
        let (packet, data_size, note, note_size) = unsafe {
            (
                input("packet", packet.cast(), packet_size)?,
                output("data_size", data_size, 1)?,
                output("note", note, 1)?,
                output("note_size", note_size, 1)?,
            )
        };
        packet::open(packet, |text, frame| {
            data_size[0].write(frame.decoded_len());
            note[0].write(text.as_ptr().cast());
            note_size[0].write(text.len());
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_decode(
    packet: *const c_void,
    packet_size: usize,
    data: *mut c_void,
    data_size: usize,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for these.
        let (packet, out) = unsafe {
            (input("packet", packet.cast(), packet_size)?, output("data", data.cast(), data_size)?)
        };
        packet::open(packet, |_, frame| match frame.decoded_len() {
            len if len == data_size => frame.decode_into(out),
            len => Err(invalid(format_args!("the packet holds {len} bytes, not {data_size}"))),
        })
    })
}
