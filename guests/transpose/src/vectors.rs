//! Loading, storing and transposing groups of 16-byte vectors.

use std::arch::wasm32::{i8x16_shuffle, v128};
use std::array;

pub const LANES: usize = 16;

#[inline(always)]
pub fn load(from: &[u8], at: usize) -> v128 {
    bytemuck::pod_read_unaligned(&from[at..at + LANES])
}

#[inline(always)]
pub fn store(to: &mut [u8], at: usize, vector: v128) {
    to[at..at + LANES].copy_from_slice(bytemuck::bytes_of(&vector));
}

/// Interleaves the first half of the bytes with the second, which rotates the bits of each byte's
/// index left by one. Every step is a single instruction on x86-64 and on Arm.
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
