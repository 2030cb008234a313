//! The Zstandard library, compiled to use 64-bit registers in WebAssembly.
//!
//! A guest has one thread, which is what lets the C side keep its contexts.

mod heap;

use std::ffi::{CStr, c_char, c_int};
use std::num::NonZero;

/// The most bytes that one Zstandard block decodes to, as its format fixes.
pub const BLOCK_LEN: usize = 128 << 10;
/// The spare room behind the output. With so much, the decoder keeps its literals out of the way of
/// its output.
const SPARE: usize = 2 * BLOCK_LEN + 1024;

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
    fn ZSTD_decompressBound(stream: *const u8, len: u64) -> u64;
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
    /// How many equal parts the data consists of, such as byte planes. No two share a Zstandard
    /// block, so each gets its own entropy tables.
    pub parts: NonZero<usize>,
}

impl Settings {
    /// The library's own settings for a level.
    pub fn level(level: i32) -> Self {
        Self { level, light: false, parts: NonZero::<usize>::MIN }
    }
}

/// Compresses `data` into one Zstandard frame, or fails with the library's message.
pub fn compress(data: &[u8], settings: Settings) -> Result<Vec<u8>, &'static str> {
    let mut stream = Vec::new();
    compress_onto(data, settings, &mut stream).map(|()| stream)
}

/// [`compress`], onto the end of `stream`.
pub fn compress_onto(
    data: &[u8],
    settings: Settings,
    stream: &mut Vec<u8>,
) -> Result<(), &'static str> {
    let Settings { level, light, parts } = settings;
    let (len, part_len) = (data.len() as u64, data.len().div_ceil(parts.get()) as u64);
    let room = ZSTD_compressBound(part_len) * parts.get() as u64;
    stream.reserve(room.try_into().map_err(|_| "the data is too long")?);
    // SAFETY: each pointer comes with its length, and the call returns how much it has written.
    unsafe {
        let result = h5zwasm_compress(
            stream.as_mut_ptr().add(stream.len()),
            room,
            data.as_ptr(),
            len,
            level,
            light.into(),
            part_len,
        );
        stream.set_len(stream.len() + length(result)?);
    }
    Ok(())
}

/// The contents of a stream that should hold `len` bytes, or the library's message.
pub fn decompress(stream: &[u8], len: usize) -> Result<Vec<u8>, &'static str> {
    let mut data = Vec::new();
    decompress_onto(stream, len, &mut data).map(|()| data)
}

/// [`decompress`], onto the end of `data`.
pub fn decompress_onto(stream: &[u8], len: usize, data: &mut Vec<u8>) -> Result<(), &'static str> {
    let room = len + SPARE;
    data.reserve(room);
    // SAFETY: each pointer comes with its length, and the call returns how much it has written.
    unsafe {
        let result = h5zwasm_decompress(
            data.as_mut_ptr().add(data.len()),
            room as u64,
            stream.as_ptr(),
            stream.len() as u64,
        );
        data.set_len(data.len() + length(result)?);
    }
    Ok(())
}

/// The most bytes that a stream's Zstandard frames can hold, or none if it doesn't consist of such.
/// It is exact if they state their lengths.
pub fn greatest_len(stream: &[u8]) -> Option<u64> {
    // SAFETY: the pointer comes with its length.
    let bound = unsafe { ZSTD_decompressBound(stream.as_ptr(), stream.len() as u64) };
    (bound < u64::MAX - 1).then_some(bound)
}

fn length(result: u64) -> Result<usize, &'static str> {
    if ZSTD_isError(result) == 0 {
        return Ok(result as usize);
    }
    // SAFETY: the name is a constant C string.
    Err(unsafe { CStr::from_ptr(ZSTD_getErrorName(result)) }.to_str().unwrap_or("unknown error"))
}
