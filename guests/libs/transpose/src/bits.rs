//! The bit shuffle: between elements and their bit planes.
//!
//! Plane `8 * k + b` holds bit `b` of byte `k` of every element. Eight elements share a byte, the
//! first in the lowest bit, and zeros fill a plane's last byte.
//!
//! It takes two steps: a tile of elements goes into byte planes, and each of those is transposed as
//! matrices of 8 by 8 bits.

use std::arch::wasm32::{u8x16_splat, u16x8_shl, u16x8_shr, v128, v128_and, v128_xor};
use std::array;

use crate::bytes;
use crate::vectors::{LANES, Room, append, collected, join, load, split, store};

/// The bytes that make one vector for each of eight planes.
const GROUP: usize = 8 * LANES;

/// The bytes in each plane of `count` elements.
pub fn plane_len(count: usize) -> usize {
    count.div_ceil(8)
}

/// The bytes of a tile: the elements that go through byte planes at once. About 8 KiB, so that a
/// tile and its planes stay in the L1 cache. It doesn't affect the result.
fn tile_len(size: usize) -> usize {
    (8192 / size).next_multiple_of(GROUP).max(GROUP) * size
}

/// The bit planes of `elements`, each of which has `size` bytes.
pub fn to_planes(size: usize, elements: &[u8]) -> Vec<u8> {
    collected(|out| append_planes(size, elements, out))
}

/// The inverse of [`to_planes`], for `count` elements.
pub fn from_planes(size: usize, count: usize, planes: &[u8]) -> Vec<u8> {
    collected(|out| append_elements(size, count, planes, out))
}

/// [`to_planes`], onto the end of `out`.
pub fn append_planes(size: usize, elements: &[u8], out: &mut Vec<u8>) {
    let stride = plane_len(elements.len() / size);
    let mut scratch = Box::new_uninit_slice(tile_len(size).min(elements.len()));
    let fill = |planes: &mut Room| {
        for (index, tile) in elements.chunks(tile_len(size)).enumerate() {
            let start = index * tile_len(size) / size / 8;
            let rows = if size == 1 {
                tile
            } else {
                bytes::write_planes(size, tile, &mut scratch[..tile.len()])
            };
            for (row, eight) in rows.chunks(tile.len() / size).zip(planes.chunks_mut(8 * stride)) {
                spread_row(row, &mut eight[start..], stride);
            }
        }
    };
    // SAFETY: each tile fills its own stretch of every plane, and the tiles cover all elements.
    unsafe { append(out, 8 * size * stride, fill) }
}

/// [`from_planes`], onto the end of `out`.
pub fn append_elements(size: usize, count: usize, planes: &[u8], out: &mut Vec<u8>) {
    let stride = plane_len(count);
    assert_eq!(planes.len(), 8 * size * stride);
    let mut scratch = Box::new_uninit_slice(tile_len(size).min(size * count));
    let fill = |elements: &mut Room| {
        if size == 1 {
            return gather_row(planes, stride, elements);
        }
        for (index, tile) in elements.chunks_mut(tile_len(size)).enumerate() {
            let start = index * tile_len(size) / size / 8;
            let rows = &mut scratch[..tile.len()];
            for (row, eight) in rows.chunks_mut(tile.len() / size).zip(planes.chunks(8 * stride)) {
                gather_row(&eight[start..], stride, row);
            }
            // SAFETY: the loop has filled all `size` rows.
            bytes::write_elements(size, unsafe { rows.assume_init_ref() }, tile);
        }
    };
    // SAFETY: every tile is filled.
    unsafe { append(out, size * count, fill) }
}

/// Spreads the bits of `row` over eight planes that lie `stride` apart.
#[inline(never)]
fn spread_row(row: &[u8], planes: &mut Room, stride: usize) {
    assert!(7 * stride + plane_len(row.len()) <= planes.len());
    let (groups, rest) = row.as_chunks::<GROUP>();
    for (index, group) in groups.iter().enumerate() {
        // SAFETY: a group is eight vectors, and the assertion covers its place in the last plane.
        unsafe {
            let vectors = transpose_lanes(split(load(group.as_ptr(), LANES)));
            store(planes.as_mut_ptr().add(index * LANES), stride, vectors);
        }
    }
    for (at, eight) in (groups.len() * LANES..).zip(rest.chunks(8)) {
        let spread = transpose_word(array::from_fn(|k| eight.get(k).copied().unwrap_or(0)));
        for (plane, byte) in spread.into_iter().enumerate() {
            planes[plane * stride + at].write(byte);
        }
    }
}

/// The inverse of [`spread_row`].
#[inline(never)]
fn gather_row(planes: &[u8], stride: usize, row: &mut Room) {
    assert!(7 * stride + plane_len(row.len()) <= planes.len());
    let (groups, rest) = row.as_chunks_mut::<GROUP>();
    for (index, group) in groups.iter_mut().enumerate() {
        // SAFETY: a group is eight vectors, and the assertion covers its place in the last plane.
        unsafe {
            let vectors = transpose_lanes(load(planes.as_ptr().add(index * LANES), stride));
            store(group.as_mut_ptr(), LANES, join(vectors));
        }
    }
    for (at, eight) in (groups.len() * LANES..).zip(rest.chunks_mut(8)) {
        let gathered = transpose_word(array::from_fn(|plane| planes[plane * stride + at]));
        eight.iter_mut().zip(gathered).for_each(|(to, byte)| _ = to.write(byte));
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
