//! Between elements and bit planes.
//!
//! Plane `8 * k + b` holds bit `b` of byte `k` of every element. Eight elements share a byte, the
//! first in the lowest bit, and zeros fill a plane's last byte.

use std::arch::wasm32::{u8x16_splat, u16x8_shl, u16x8_shr, v128, v128_and, v128_xor};
use std::array;

use crate::bytes;
use crate::vectors::{LANES, join, load, split, store};

/// The bytes that make one vector for each of eight planes.
const GROUP: usize = 8 * LANES;

/// The bytes in each plane of `count` elements.
pub fn plane_len(count: usize) -> usize {
    count.div_ceil(8)
}

/// The bytes of elements that go through byte planes at once, without leaving the first cache.
fn tile_len(size: usize) -> usize {
    (8192 / size).next_multiple_of(GROUP).max(GROUP) * size
}

/// The bit planes of `elements`, each of which has `size` bytes.
pub fn to_planes(size: usize, elements: &[u8]) -> Vec<u8> {
    let stride = plane_len(elements.len() / size);
    let mut planes = vec![0; 8 * size * stride];
    let mut scratch = vec![0; tile_len(size).min(elements.len())];
    for (index, tile) in elements.chunks(tile_len(size)).enumerate() {
        let start = index * tile_len(size) / size / 8;
        let scratch = &mut scratch[..tile.len()];
        bytes::to_planes(size, tile, scratch);
        for (row, eight) in scratch.chunks(tile.len() / size).zip(planes.chunks_mut(8 * stride)) {
            spread_row(row, &mut eight[start..], stride);
        }
    }
    planes
}

/// The inverse of [`to_planes`], for `count` elements.
pub fn from_planes(size: usize, count: usize, planes: &[u8]) -> Vec<u8> {
    let stride = plane_len(count);
    assert_eq!(planes.len(), 8 * size * stride);
    let mut elements = vec![0; size * count];
    let mut scratch = vec![0; tile_len(size).min(elements.len())];
    for (index, tile) in elements.chunks_mut(tile_len(size)).enumerate() {
        let start = index * tile_len(size) / size / 8;
        let scratch = &mut scratch[..tile.len()];
        for (row, eight) in scratch.chunks_mut(tile.len() / size).zip(planes.chunks(8 * stride)) {
            gather_row(&eight[start..], stride, row);
        }
        bytes::from_planes(size, scratch, tile);
    }
    elements
}

/// Spreads the bits of `row` over eight planes that lie `stride` apart.
fn spread_row(row: &[u8], planes: &mut [u8], stride: usize) {
    let (groups, rest) = row.as_chunks::<GROUP>();
    for (index, group) in groups.iter().enumerate() {
        let vectors = transpose_lanes(split::<8>(array::from_fn(|k| load(group, k * LANES))));
        for (plane, vector) in vectors.into_iter().enumerate() {
            store(planes, plane * stride + index * LANES, vector);
        }
    }
    for (at, eight) in (groups.len() * LANES..).zip(rest.chunks(8)) {
        let spread = transpose_word(array::from_fn(|k| eight.get(k).copied().unwrap_or(0)));
        for (plane, byte) in spread.into_iter().enumerate() {
            planes[plane * stride + at] = byte;
        }
    }
}

/// The inverse of [`spread_row`].
fn gather_row(planes: &[u8], stride: usize, row: &mut [u8]) {
    let (groups, rest) = row.as_chunks_mut::<GROUP>();
    for (index, group) in groups.iter_mut().enumerate() {
        let vectors = array::from_fn(|plane| load(planes, plane * stride + index * LANES));
        for (k, vector) in join::<8>(transpose_lanes(vectors)).into_iter().enumerate() {
            store(group, k * LANES, vector);
        }
    }
    for (at, eight) in (groups.len() * LANES..).zip(rest.chunks_mut(8)) {
        let gathered = transpose_word(array::from_fn(|plane| planes[plane * stride + at]));
        eight.iter_mut().zip(gathered).for_each(|(to, byte)| *to = byte);
    }
}

/// In each byte lane, exchanges bit `b` of vector `k` with bit `k` of vector `b`.
#[inline(always)]
fn transpose_lanes(mut vectors: [v128; 8]) -> [v128; 8] {
    let mut exchange = |lows: [usize; 4], step: usize, mask: u8| {
        for low in lows {
            let (a, b) = (vectors[low], vectors[low + step]);
            let change = v128_and(v128_xor(u16x8_shr(a, step as u32), b), u8x16_splat(mask));
            vectors[low] = v128_xor(a, u16x8_shl(change, step as u32));
            vectors[low + step] = v128_xor(b, change);
        }
    };
    exchange([0, 2, 4, 6], 1, 0x55);
    exchange([0, 1, 4, 5], 2, 0x33);
    exchange([0, 1, 2, 3], 4, 0x0f);
    vectors
}

/// Exchanges bit `b` of byte `k` with bit `k` of byte `b`.
fn transpose_word(bytes: [u8; 8]) -> [u8; 8] {
    let mut word = u64::from_le_bytes(bytes);
    for (shift, mask) in
        [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0xf0f0_f0f0)]
    {
        let change = (word ^ (word >> shift)) & mask;
        word ^= change ^ (change << shift);
    }
    word.to_le_bytes()
}
