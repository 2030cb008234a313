//! Level 0: the Lorenzo predictor and bit packing, with no entropy coder.
//!
//! The zigzagged differences are packed in groups of 32, at the width of each group's largest. A
//! group is one word for each bit plane. That is a warp's ballot on a GPU, and a bit mask here.
//! Groups depend on nothing but the sum of the widths before them.

use std::arch::wasm32::*;

use h5zwasm_predict::{Word, add_up, choose, subtract};
use h5zwasm_sdk::Result;

use crate::bytes::{Reader, damaged};

/// The differences that share a width: one for each thread of a CUDA warp, and for each bit of a
/// plane's u32. The stream format fixes it.
const GROUP: usize = 32;

pub fn encode(mut indices: Vec<u32>, shape: &[usize]) -> Vec<u8> {
    let axes = choose(&indices, shape);
    subtract(&mut indices, shape, axes);
    indices.resize(indices.len().next_multiple_of(GROUP), 0);
    let groups = indices.as_chunks::<GROUP>().0;
    let mut stream = Vec::with_capacity(1 + groups.len() * (1 + 4 * GROUP));
    stream.resize(1 + groups.len(), axes);
    for (index, group) in groups.iter().enumerate() {
        let vectors: [v128; 8] = bytemuck::cast(group.map(Word::zigzag));
        let any: [u32; 4] =
            bytemuck::cast(vectors.into_iter().fold(u32x4_splat(0), |a, b| v128_or(a, b)));
        let width = u32::BITS - (any[0] | any[1] | any[2] | any[3]).leading_zeros();
        stream[1 + index] = width as u8;
        let end = stream.len() + 4 * width as usize;
        for byte in 0..width.div_ceil(8) {
            let [low, high] = bytes_of(&vectors, byte);
            let plane = |bit: usize| {
                let mask = |bytes| u32::from(i8x16_bitmask(i16x8_shl(bytes, 7 - bit as u32)));
                (mask(low) | mask(high) << 16).to_le_bytes()
            };
            stream.extend_from_slice(std::array::from_fn::<_, 8, _>(plane).as_flattened());
        }
        stream.truncate(end);
    }
    stream
}

/// One byte of each of the 32 words.
fn bytes_of(vectors: &[v128; 8], byte: u32) -> [v128; 2] {
    let word = |at: usize| v128_and(u32x4_shr(vectors[at], 8 * byte), u32x4_splat(0xff));
    let half = |at: usize| u16x8_narrow_i32x4(word(at), word(at + 1));
    [0, 4].map(|at| u8x16_narrow_i16x8(half(at), half(at + 2)))
}

pub fn decode(mut reader: Reader, shape: &[usize]) -> Result<Vec<u32>> {
    let count: usize = shape.iter().product();
    let (axes, widths) = (reader.byte()?, reader.take(count.div_ceil(GROUP))?);
    let mut indices = Vec::with_capacity(widths.len() * GROUP);
    for &width in widths {
        let planes =
            reader.take(4 * usize::from(width)).ok().filter(|_| width <= 32).ok_or_else(damaged)?;
        let mut vectors = [u32x4_splat(0); 8];
        for (byte, planes) in (0..).zip(planes.as_chunks().0.chunks(8)) {
            for (half, bytes) in vectors.as_chunks_mut::<4>().0.iter_mut().zip(gather(planes)) {
                let [low, high] = [u16x8_extend_low_u8x16(bytes), u16x8_extend_high_u8x16(bytes)];
                let words =
                    [low, high].map(|it| [u32x4_extend_low_u16x8(it), u32x4_extend_high_u16x8(it)]);
                for (vector, words) in half.iter_mut().zip(words.as_flattened()) {
                    *vector = v128_or(*vector, u32x4_shl(*words, 8 * byte));
                }
            }
        }
        indices.extend_from_slice(&bytemuck::cast::<_, [u32; GROUP]>(vectors).map(Word::unzigzag));
    }
    indices.truncate(count);
    add_up(&mut indices, shape, axes);
    Ok(indices)
}

/// The bytes whose bits these planes are, the lowest first.
fn gather(planes: &[[u8; 4]]) -> [v128; 2] {
    let bit_of_lane = u64x2_splat(0x8040_2010_0804_0201);
    planes.iter().rev().fold([u8x16_splat(0); 2], |[low, high], plane| {
        let word = u32x4_splat(u32::from_le_bytes(*plane));
        // A lane that compares equal is -1, so this doubles each byte and adds its bit.
        let next = |bytes, spread| {
            u8x16_sub(u8x16_add(bytes, bytes), u8x16_eq(v128_and(spread, bit_of_lane), bit_of_lane))
        };
        [
            next(low, u8x16_shuffle::<0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1>(word, word)),
            next(high, u8x16_shuffle::<2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3>(word, word)),
        ]
    })
}
