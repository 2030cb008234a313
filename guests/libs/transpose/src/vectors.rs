//! Loading, storing and transposing groups of 16-byte vectors.
//!
//! A bounds check for each vector would take longer than the transposition itself. So each kernel
//! checks its whole range once, and then uses the unchecked functions here.

use std::arch::wasm32::{i8x16_shuffle, v128, v128_load, v128_store};
use std::array;
use std::mem::MaybeUninit;

/// The bytes in a vector of WebAssembly SIMD.
pub const LANES: usize = 16;

/// Room for output. Zeroing it first would cost a pass.
pub type Room = [MaybeUninit<u8>];

/// Loads `N` vectors that lie `stride` bytes apart.
///
/// # Safety
///
/// All of them must be readable.
#[inline(always)]
pub unsafe fn load<const N: usize>(first: *const u8, stride: usize) -> [v128; N] {
    // SAFETY: the caller promises this, and the load needs no alignment.
    array::from_fn(|k| unsafe { v128_load(first.add(k * stride).cast()) })
}

/// Stores vectors `stride` bytes apart, in order.
///
/// # Safety
///
/// All of the places must be writable.
#[inline(always)]
pub unsafe fn store<const N: usize>(
    first: *mut MaybeUninit<u8>,
    stride: usize,
    vectors: [v128; N],
) {
    for (k, vector) in vectors.into_iter().enumerate() {
        // SAFETY: the caller promises this, and the store needs no alignment.
        unsafe { v128_store(first.add(k * stride).cast(), vector) };
    }
}

/// Appends `len` bytes, as `fill` leaves them.
///
/// # Safety
///
/// `fill` must write every byte.
pub unsafe fn append(bytes: &mut Vec<u8>, len: usize, fill: impl FnOnce(&mut Room)) {
    bytes.reserve(len);
    fill(&mut bytes.spare_capacity_mut()[..len]);
    // SAFETY: the caller promises this.
    unsafe { bytes.set_len(bytes.len() + len) };
}

/// The bytes that `append` adds to an empty vector.
pub fn collected(append: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(&mut bytes);
    bytes
}

/// A perfect shuffle: interleaves the first half of the bytes with the second, which rotates the
/// bits of each byte's index left by one. A transposition is a few such rotations. Every step is a
/// single instruction on x86-64 and on Arm.
#[inline(always)]
fn riffle<const N: usize>(vectors: [v128; N]) -> [v128; N] {
    array::from_fn(|index| {
        let (a, b) = (vectors[index / 2], vectors[index / 2 + N / 2]);
        if index % 2 == 0 {
            i8x16_shuffle::<0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23>(a, b)
        } else {
            i8x16_shuffle::<8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31>(a, b)
        }
    })
}

/// Turns 16 elements of `N` bytes into `N` vectors, of which vector `k` has each one's byte `k`.
#[inline(always)]
pub fn split<const N: usize>(elements: [v128; N]) -> [v128; N] {
    riffle(riffle(riffle(riffle(elements))))
}

/// The inverse of [`split`].
#[inline(always)]
pub fn join<const N: usize>(planes: [v128; N]) -> [v128; N] {
    match N {
        2 => riffle(planes),
        4 => riffle(riffle(planes)),
        8 => riffle(riffle(riffle(planes))),
        _ => split(planes),
    }
}
