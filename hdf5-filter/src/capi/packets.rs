//! Compressing arrays with no HDF5.

use std::ffi::{c_char, c_int, c_void};

use h5zwasm::{Array, Element, Layout, Result};

use super::{input, invalid, output, spec_or_default, status, text};
use crate::packet;

pub(super) fn element_named(name: Option<&str>, size: usize) -> Result<Element> {
    let name = name.unwrap_or_default();
    Element::from_name(name, size)
        .ok_or_else(|| invalid(format_args!("there is no element \"{name}\" of {size} bytes")))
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
    status(|| {
        // SAFETY: the header asks for these.
        let (spec, name, shape, note) = unsafe {
            (
                text("spec", spec)?,
                text("element", element)?,
                input("shape", shape, rank)?,
                text("note", note)?,
            )
        };
        let element = element_named(name, element_size)?;
        let mut array = Array::new(Layout::new(element, shape)?);
        array.big_endian = big_endian != 0 && element.is_number();
        // SAFETY: the header asks for these, and `data` holds the array.
        let (data, packet, packet_size) = unsafe {
            (
                input("data", data.cast(), array.layout.byte_len())?,
                output("packet", packet, 1)?,
                output("packet_size", packet_size, 1)?,
            )
        };
        let (start, len) = packet::encode(
            spec_or_default(spec)?,
            array,
            data,
            note.unwrap_or_default().as_bytes(),
        )?
        .into_raw();
        packet[0].write(start);
        packet_size[0].write(len);
        Ok(())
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
