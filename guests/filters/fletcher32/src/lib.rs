//! Registered filter 3, HDF5's Fletcher-32 checksum.
//!
//! The data is followed by two little-endian sums of its big-endian 16-bit words, modulo 65,535.
//! The first adds up the words, and the second the first as it stands after each word. Only data
//! that is all zeros has the sums 0; other multiples of 65,535 are stored as that number.

use std::arch::wasm32::{
    u16x8_shl, u16x8_shr, u32x4_add, u32x4_extend_high_u16x8, u32x4_extend_low_u16x8, u32x4_splat,
    v128, v128_or,
};

use bytemuck::cast;
use h5zwasm_sdk::{Error, RegisteredFilter, Result};

/// The bytes of one step: four vectors.
const STEP: usize = 64;
/// The bytes that are summed between two reductions modulo 65,535. A lane's second sum grows with
/// the square of their count, and stays within 32 bits for 360 vectors.
const STRETCH: usize = 90 * STEP;

struct Fletcher32;

fn checksum(data: &[u8]) -> [u8; 4] {
    let fold = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65_535 + 1 };
    let (mut first, mut second) = (0, 0);
    for stretch in data.chunks(STRETCH) {
        let (steps, rest) = stretch.as_chunks();
        second += first * (steps.len() * STEP / 2) as u64;
        let [firsts, seconds] = lane_sums(steps);
        for (lane, (a, b)) in (0..).zip(firsts.into_iter().zip(seconds)) {
            first += u64::from(a);
            second += 8 * u64::from(b) - lane * u64::from(a);
        }
        for word in rest.chunks(2) {
            first += u64::from(u16::from_be_bytes([word[0], *word.get(1).unwrap_or(&0)]));
            second += first;
        }
        (first, second) = (fold(first), fold(second));
    }
    ((second << 16 | first) as u32).to_le_bytes()
}

/// Fletcher's two sums for each of eight lanes. Lane `k` has every eighth word from word `k` on.
fn lane_sums(steps: &[[u8; STEP]]) -> [[u32; 8]; 2] {
    let [mut firsts, mut seconds] = [[u32x4_splat(0); 2]; 2];
    for step in steps {
        for vector in cast::<_, [v128; 4]>(*step) {
            let words = v128_or(u16x8_shl(vector, 8), u16x8_shr(vector, 8));
            let halves = [u32x4_extend_low_u16x8(words), u32x4_extend_high_u16x8(words)];
            firsts = [0, 1].map(|k| u32x4_add(firsts[k], halves[k]));
            seconds = [0, 1].map(|k| u32x4_add(seconds[k], firsts[k]));
        }
    }
    cast([firsts, seconds])
}

impl RegisteredFilter for Fletcher32 {
    const ID: u16 = 3;
    const NAME: &str = "fletcher32";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "HDF5's checksum, for parallel reading and writing";

    fn encode(_: &[u32], mut data: Vec<u8>) -> Result<Vec<u8>> {
        data.reserve_exact(4);
        data.extend(checksum(&data));
        Ok(data)
    }

    fn decode(_: &[u32], mut stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        let is_intact = stream.split_last_chunk().is_some_and(|(data, stored)| {
            // Up to version 1.6.2, HDF5 summed little-endian words.
            let sums @ [a, b, c, d] = checksum(data);
            [sums, [b, a, d, c]].contains(stored)
        });
        if !is_intact {
            return Err(Error::corrupt("the chunk is damaged: its Fletcher checksum is wrong"));
        }
        stream.truncate(stream.len() - 4);
        Ok(stream)
    }
}

h5zwasm_sdk::export_filter!(Fletcher32);
