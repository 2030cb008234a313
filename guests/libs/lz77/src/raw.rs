//! Unchecked copies in whole 16-byte vectors, which may write past their end ("wild copies").

use std::arch::wasm32::{u8x16_swizzle, v128, v128_load, v128_store};

/// The bytes in a vector of WebAssembly SIMD.
pub const WIDE: usize = 16;
/// The length from which it pays to call the host's `memcpy`, which has wider vectors. A tuning
/// choice that affects only speed.
pub const LONG: usize = 512;
/// The spare room behind an output buffer, so that copies need not stop at the exact end. It must
/// cover the 32 bytes by which [`copy_roughly`] and [`copy_match`] may overshoot.
pub const SLACK: usize = 4 * WIDE;

/// For each offset up to 16, the swizzle that repeats so many bytes across a vector.
static PATTERNS: [[u8; WIDE]; WIDE + 1] = {
    let mut patterns = [[0; WIDE]; WIDE + 1];
    let mut index = WIDE;
    while index < WIDE * (WIDE + 1) {
        patterns[index / WIDE][index % WIDE] = (index % WIDE % (index / WIDE)) as u8;
        index += 1;
    }
    patterns
};

/// For each offset below 16, its largest multiple that fits a vector.
static STRIDES: [u8; WIDE] = [0, 16, 16, 15, 16, 15, 12, 14, 16, 9, 10, 11, 12, 13, 14, 15];

/// Loads a vector from any address.
///
/// # Safety
///
/// 16 bytes at `from` must be readable.
#[inline(always)]
pub unsafe fn load(from: *const u8) -> v128 {
    // SAFETY: the caller promises this, and the load needs no alignment.
    unsafe { v128_load(from.cast()) }
}

/// Stores a vector at any address.
///
/// # Safety
///
/// 16 bytes at `to` must be writable.
#[inline(always)]
pub unsafe fn store(to: *mut u8, vector: v128) {
    // SAFETY: the caller promises this, and the store needs no alignment.
    unsafe { v128_store(to.cast(), vector) }
}

/// Copies `len` bytes, and up to 32 more, forwards and a vector at a time.
///
/// # Safety
///
/// `len + 32` bytes must be readable at `from` and writable at `to`.
#[inline(always)]
pub unsafe fn copy_roughly(from: *const u8, to: *mut u8, len: usize) {
    let mut done = 0;
    loop {
        // SAFETY: `done` is 0 or below `len`.
        unsafe {
            store(to.add(done), load(from.add(done)));
            store(to.add(done + WIDE), load(from.add(done + WIDE)));
        }
        done += 2 * WIDE;
        if done >= len {
            return;
        }
    }
}

/// Copies a match: the `count` bytes that start `offset` before `to`. The two may overlap, and then
/// the first `offset` bytes repeat.
///
/// # Safety
///
/// `offset` must be positive, so many bytes before `to` must have been written, and `to` must have
/// room for `count + 32` bytes.
#[inline(always)]
pub unsafe fn copy_match(to: *mut u8, offset: usize, count: usize) {
    // SAFETY: the caller promises this. A load may take in bytes beyond those written so far, but
    // the swizzle drops them, or they land beyond the match.
    unsafe {
        let from = to.sub(offset);
        let first = u8x16_swizzle(load(from), load(PATTERNS[offset.min(WIDE)].as_ptr()));
        store(to, first);
        if count <= WIDE {
            return;
        }
        if offset >= WIDE {
            return copy_roughly(from.add(WIDE), to.add(WIDE), count - WIDE);
        }
        let stride = usize::from(STRIDES[offset]);
        let mut done = stride;
        while done < count {
            store(to.add(done), first);
            store(to.add(done + stride), first);
            done += 2 * stride;
        }
    }
}
