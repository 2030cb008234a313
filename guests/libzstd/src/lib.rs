//! The Zstandard library, compiled to use 64-bit registers in WebAssembly.
//!
//! A guest has one thread, which is what lets the C side keep its contexts.

mod heap;

use std::ffi::{CStr, c_char, c_int};
use std::num::NonZero;

/// Zstandard's largest block.
pub const BLOCK_LEN: usize = 128 << 10;

// The C side's `size_t` has 64 bits.
unsafe extern "C" {
    fn h5zwasm_compress(
        out: *mut u8,
        room: u64,
        data: *const u8,
        len: u64,
        level: c_int,
        light: c_int,
        part_len: u64,
    ) -> u64;
    fn h5zwasm_decompress(out: *mut u8, room: u64, stream: *const u8, len: u64) -> u64;
    safe fn ZSTD_compressBound(len: u64) -> u64;
    safe fn ZSTD_isError(result: u64) -> u32;
    safe fn ZSTD_getErrorName(result: u64) -> *const c_char;
}

/// How to compress.
#[derive(Clone, Copy)]
pub struct Settings {
    /// Zstandard's level.
    pub level: i32,
    /// Look only for matches of 7 bytes or more, with tables that fit a core's cache.
    pub light: bool,
    /// The data consists of so many equal parts, which should share no block.
    pub parts: NonZero<usize>,
}

/// One frame, or the library's message.
pub fn compress(data: &[u8], settings: Settings) -> Result<Vec<u8>, &'static str> {
    let Settings { level, light, parts } = settings;
    let (len, part_len) = (data.len() as u64, data.len().div_ceil(parts.get()) as u64);
    let room = ZSTD_compressBound(part_len) * parts.get() as u64;
    let mut stream = Vec::with_capacity(room.try_into().map_err(|_| "the data is too long")?);
    // SAFETY: each pointer comes with its length, and the call returns how much it has written.
    unsafe {
        let result = h5zwasm_compress(
            stream.as_mut_ptr(),
            room,
            data.as_ptr(),
            len,
            level,
            light.into(),
            part_len,
        );
        stream.set_len(length(result)?);
    }
    Ok(stream)
}

/// The contents of a stream that should hold `len` bytes, or the library's message.
pub fn decompress(stream: &[u8], len: usize) -> Result<Vec<u8>, &'static str> {
    // With room to spare, the decoder keeps its literals out of the way of its output.
    let room = len + 2 * BLOCK_LEN + 1024;
    let mut data = Vec::with_capacity(room);
    // SAFETY: each pointer comes with its length, and the call returns how much it has written.
    unsafe {
        let result = h5zwasm_decompress(
            data.as_mut_ptr(),
            room as u64,
            stream.as_ptr(),
            stream.len() as u64,
        );
        data.set_len(length(result)?);
    }
    Ok(data)
}

fn length(result: u64) -> Result<usize, &'static str> {
    if ZSTD_isError(result) == 0 {
        return Ok(result as usize);
    }
    // SAFETY: the name is a constant C string.
    Err(unsafe { CStr::from_ptr(ZSTD_getErrorName(result)) }.to_str().unwrap_or("unknown error"))
}
