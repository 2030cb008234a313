//! The frequency table of a tANS code: how it is estimated, stored and normalized.
//!
//! Counts are stored on a logarithmic scale with two steps to each doubling, each as an Exp-Golomb
//! code of its difference from the one before. Both sides then normalize them in the same way.
//! `docs/streams.md` specifies this under "Coded bytes".

use h5zwasm_predict::Word;
use h5zwasm_sdk::Result;

use crate::bits::{BitReader, BitWriter, ones};
use crate::bytes::damaged;

/// The base-2 logarithm of the fewest states. The precision is stored as 3 bits above this.
pub const MIN_PRECISION: u32 = 5;
/// The base-2 logarithm of the most states. At 12, four states' bits fit one load, and the
/// decoder's table takes 16 KiB.
pub const MAX_PRECISION: u32 = 12;
/// The fewest bytes that pay for a count of each byte value. With fewer, only their digits are
/// counted, and are taken to be independent: a smaller table, but a looser fit. The decoder reads
/// either form.
const MIN_JOINT: usize = 1500;

/// The frequencies of the bytes, which add up to 2 to the power of `precision`.
pub struct Table {
    pub precision: u32,
    pub frequencies: [u32; 256],
}

impl Table {
    /// Makes and stores the table for some bytes, which consist of digits of `width` bits.
    pub fn write(out: &mut BitWriter, bytes: &[u8], width: u32) -> Self {
        let width = if bytes.len() < MIN_JOINT { width } else { 8 };
        let mut counts = [0_u64; 256];
        for (byte, count) in histogram(bytes).into_iter().enumerate() {
            digits(byte, width).for_each(|digit| counts[digit] += u64::from(count));
        }
        let used = counts.iter().rposition(|count| *count > 0).unwrap_or(0) + 1;
        // The limit keeps a byte's weight, the product of its digits' weights, below 2^40, so
        // normalizing can't overflow.
        let (greatest, limit) = (counts.iter().max().unwrap_or(&0), weight(10 * width - 1));
        let scale = greatest.div_ceil(limit).max(1);
        let codes = counts.map(|count| code(count.div_ceil(scale)));

        let weights = weights(&codes, width);
        let least = weights.iter().filter(|weight| **weight > 0).count().ilog2() + 2;
        let precision = bytes.len().ilog2().saturating_sub(2).max(least);
        let precision = precision.clamp(MIN_PRECISION, MAX_PRECISION);
        out.put((precision - MIN_PRECISION).into(), 3);
        out.put(width.ilog2().into(), 2);
        out.put(used as u64 - 1, width);
        for (code, before) in codes[..used].iter().zip([0].iter().chain(&codes)) {
            let number = u64::from(code.minus(*before).zigzag()) + 1;
            let bits = number.ilog2();
            out.put(((number & ones(bits)) << 1 | 1) << bits, 2 * bits + 1);
        }
        Self::new(&weights, precision)
    }

    pub fn read(reader: &mut BitReader) -> Result<Self> {
        let (precision, width) = (reader.take(3) as u32 + MIN_PRECISION, 1 << reader.take(2));
        let (mut codes, mut before) = ([0_u32; 256], 0);
        for code in &mut codes[..=reader.take(width) as usize] {
            let bits = reader.peek().trailing_zeros().min(16);
            reader.skip(bits + 1);
            *code = (reader.take(bits) as u32 + (1 << bits) - 1).unzigzag().plus(before);
            before = *code;
        }
        if codes.iter().any(|code| *code >= 10 * width) {
            return Err(damaged());
        }
        let weights = weights(&codes, width);
        let used = weights.iter().filter(|weight| **weight > 0).count();
        (1..1 << precision)
            .contains(&used)
            .then(|| Self::new(&weights, precision))
            .ok_or_else(damaged)
    }

    /// Normalizes weights to frequencies. Each byte that occurs gets 1, and the rest is shared out
    /// by how much more each deserves.
    fn new(weights: &[u64; 256], precision: u32) -> Self {
        let unit = weights.iter().sum::<u64>() >> precision;
        let excess: u64 = weights.iter().map(|weight| weight.saturating_sub(unit)).sum();
        let spare = (1 << precision) - weights.iter().filter(|weight| **weight > 0).count() as u64;
        let (mut sum, mut given) = (0, 0);
        let frequencies = weights.map(|weight| {
            if weight <= unit {
                return u32::from(weight > 0);
            }
            sum += weight - unit;
            let before = std::mem::replace(&mut given, sum * spare / excess);
            1 + (given - before) as u32
        });
        Self { precision, frequencies }
    }
}

fn histogram(bytes: &[u8]) -> [u32; 256] {
    // Four counters for each byte take turns. With one, a run would wait for its own stores.
    let (mut counts, (fours, rest)) = ([[0; 4]; 256], bytes.as_chunks::<4>());
    for four in fours {
        (0..4).for_each(|turn| counts[usize::from(four[turn])][turn] += 1);
    }
    rest.iter().for_each(|byte| counts[usize::from(*byte)][0] += 1);
    counts.map(|counts| counts.iter().sum())
}

fn digits(byte: usize, width: u32) -> impl Iterator<Item = usize> {
    (0..8 >> width.ilog2()).map(move |digit| byte >> (digit * width) & ((1 << width) - 1))
}

/// The count that a stored code stands for: 0, 1, 2, 3, 4, 6, 8, 12 and so on.
fn weight(code: u32) -> u64 {
    if code == 0 { 0 } else { u64::from(2 + (code & 1)) << (code / 2) >> 1 }
}

/// The code whose weight is nearest.
fn code(count: u64) -> u32 {
    let shift = (count | 2).ilog2() - 1;
    2 * shift + ((count + (1 << shift >> 1)) >> shift) as u32
}

fn weights(codes: &[u32; 256], width: u32) -> [u64; 256] {
    std::array::from_fn(|byte| digits(byte, width).map(|digit| weight(codes[digit])).product())
}
