//! zlib streams. libdeflate codes what lies between header and checksum, and zlib-rs has the
//! checksum in SIMD.

use std::alloc::{Layout, alloc};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use zlib_rs::adler32::adler32;

/// The highest level.
pub const MAX_LEVEL: u32 = 9;
/// With so much room to spare, the decoder stays in its fast loop to the end.
const SPARE: usize = 512;

// The C side's `size_t` has 64 bits.
unsafe extern "C" {
    safe fn libdeflate_set_memory_allocator(
        malloc: extern "C" fn(u64) -> *mut u8,
        free: extern "C" fn(*mut u8),
    );
    safe fn libdeflate_alloc_compressor(level: c_int) -> *mut c_void;
    safe fn libdeflate_alloc_decompressor() -> *mut c_void;
    fn libdeflate_deflate_compress_bound(context: *mut c_void, len: u64) -> u64;
    fn libdeflate_deflate_compress(
        context: *mut c_void,
        data: *const u8,
        len: u64,
        out: *mut u8,
        room: u64,
    ) -> u64;
    fn libdeflate_deflate_decompress_ex(
        context: *mut c_void,
        stream: *const u8,
        len: u64,
        out: *mut u8,
        room: u64,
        read: *mut u64,
        written: *mut u64,
    ) -> c_int;
}

/// The context for a level, or with none for decoding. Each is made once, and never freed.
fn context(level: Option<u32>) -> *mut c_void {
    extern "C" fn malloc(size: u64) -> *mut u8 {
        let layout = Layout::from_size_align(size as usize, 16).expect("a context is small");
        // SAFETY: no context is empty.
        unsafe { alloc(layout) }
    }
    extern "C" fn free(_: *mut u8) {}
    thread_local!(static CONTEXTS: [Cell<*mut c_void>; MAX_LEVEL as usize + 2] = const { [const { Cell::new(null_mut()) }; _] });

    CONTEXTS.with(|contexts| {
        let slot = &contexts[level.map_or(0, |level| level as usize + 1)];
        if slot.get().is_null() {
            libdeflate_set_memory_allocator(malloc, free);
            slot.set(match level {
                Some(level) => libdeflate_alloc_compressor(level as c_int),
                None => libdeflate_alloc_decompressor(),
            });
            assert!(!slot.get().is_null(), "there is no memory for libdeflate");
        }
        slot.get()
    })
}

/// Appends one stream. At level 0 it is longer than `data`.
pub fn compress_onto(data: &[u8], level: u32, stream: &mut Vec<u8>) {
    let (context, len) = (context(Some(level)), data.len() as u64);
    // Deflate with a window of 32 KiB, and a hint of the level.
    stream.extend([
        0x78,
        [0x01, 0x01, 0x5e, 0x5e, 0x5e, 0x5e, 0x9c, 0xda, 0xda, 0xda][level as usize],
    ]);
    // SAFETY: each pointer comes with its length, and the call returns how much it has written.
    unsafe {
        let room = libdeflate_deflate_compress_bound(context, len);
        stream.reserve(room as usize + 4);
        let out = stream.as_mut_ptr().add(stream.len());
        let written = libdeflate_deflate_compress(context, data.as_ptr(), len, out, room);
        assert!(written > 0, "the room is libdeflate's own bound");
        stream.set_len(stream.len() + written as usize);
    }
    stream.extend(adler32(1, data).to_be_bytes());
}

/// Appends a stream's contents and returns true, or returns false if they are much more than `len`
/// bytes.
pub fn decompress_onto(
    stream: &[u8],
    len: usize,
    data: &mut Vec<u8>,
) -> Result<bool, &'static str> {
    let is_header = |word: u16| word & 0x8f20 == 0x0800 && word.is_multiple_of(31);
    let parts =
        stream.split_first_chunk().filter(|(head, _)| is_header(u16::from_be_bytes(**head)));
    let (_, body) = parts.ok_or("it has no zlib header")?;
    let (start, room, mut read, mut written) = (data.len(), len + SPARE, 0, 0);
    data.reserve(room);
    // SAFETY: each pointer comes with its length, and the call tells how much it has written.
    unsafe {
        match libdeflate_deflate_decompress_ex(
            context(None),
            body.as_ptr(),
            body.len() as u64,
            data.as_mut_ptr().add(start),
            room as u64,
            &raw mut read,
            &raw mut written,
        ) {
            0 => data.set_len(start + written as usize),
            3 => return Ok(false),
            _ => return Err("it is no deflate stream"),
        }
    }
    let is_intact = body[read as usize..].starts_with(&adler32(1, &data[start..]).to_be_bytes());
    if is_intact { Ok(true) } else { Err("its Adler checksum is wrong") }
}
