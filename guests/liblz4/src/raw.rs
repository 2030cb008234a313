//! What the encoder and the decoder share: the format's numbers, and unchecked 16-byte moves.

use std::arch::wasm32::{v128, v128_load, v128_store};

/// The shortest match. A token stores what a match has beyond it.
pub const MIN_MATCH: usize = 4;
/// A length field of a token with this value is continued in further bytes.
pub const MORE: usize = 15;
/// The bytes in a vector.
pub const WIDE: usize = 16;
/// From this length on, it pays to call the host's `memcpy`, which has wider vectors.
pub const LONG: usize = 512;
/// Buffers for output have this much spare room, so that moves need not stop at the exact end.
pub const SLACK: usize = 4 * WIDE;

/// # Safety
///
/// 16 bytes at `from` must be readable.
#[inline(always)]
pub unsafe fn load(from: *const u8) -> v128 {
    // SAFETY: the caller promises this, and the load needs no alignment.
    unsafe { v128_load(from.cast()) }
}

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
