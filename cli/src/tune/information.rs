//! The bits of real information in a field of floats, after Klöwer and others (2021).
//!
//! A bit's real information is what it tells about the same bit of the next value. The last bits of
//! a mantissa are mostly noise, and tell nothing.

use h5zwasm::Element;
use serde::Serialize;

use crate::data::Sample;

/// So many standard deviations hold 99% of what chance gives.
const CONFIDENCE: f64 = 2.575_829;
/// A bit that is set half of the time is noise if it has less information than this.
const NOISE: f64 = 0.01;
/// With fewer bits than this, neighbours tell too little to judge by.
const LEAST: f64 = 0.1;

#[derive(Serialize)]
pub struct Information {
    /// In bits, for each bit of a value from the sign on.
    per_bit: Vec<f64>,
    pub total: f64,
    /// The bits of the mantissa that keep the wanted part of it.
    pub keepbits: usize,
}

impl Information {
    /// Along the last axis. There is none for integers, noise and constants.
    pub fn of(sample: &Sample, part: f64) -> Option<Self> {
        let element = sample.chunks[0].0.element();
        let mantissa = match element {
            Element::F16 => 10,
            Element::F32 => 23,
            Element::F64 => 52,
            _ => return None,
        };
        let (width, mut pairs) = (8 * element.size(), 0_u64);
        // For each bit: how often it is set in the first of a pair, in the second, and in both.
        let mut counts = vec![[0_u64; 3]; width];
        for (layout, data) in &sample.chunks {
            let len = layout.shape().iter().rfind(|extent| **extent > 1).unwrap_or(&1);
            for row in data.chunks(len * element.size()) {
                let word = |bytes: &[u8]| {
                    let bits =
                        bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
                    sample.value(bytes).map(|_| with_signed_exponent(bits, width, mantissa))
                };
                let words: Vec<_> = row.chunks(element.size()).map(word).collect();
                for (first, second) in words.windows(2).filter_map(|pair| pair[0].zip(pair[1])) {
                    pairs += 1;
                    for (bit, counts) in counts.iter_mut().rev().enumerate() {
                        for (count, word) in counts.iter_mut().zip([first, second, first & second])
                        {
                            *count += word >> bit & 1;
                        }
                    }
                }
            }
        }
        let lucky = (0.5 + CONFIDENCE / 2.0 / (pairs as f64).sqrt()).min(1.0);
        let by_chance = 1.0 - entropy([lucky, 1.0 - lucky]);
        let real = |&[first, second, both]: &[u64; 3]| {
            let entropy_of =
                |counts: &[u64]| entropy(counts.iter().map(|it| *it as f64 / pairs as f64));
            let joint = [both, first - both, second - both, pairs + both - first - second];
            let shared = entropy_of(&[first, pairs - first])
                + entropy_of(&[second, pairs - second])
                - entropy_of(&joint);
            if shared > by_chance { shared } else { 0.0 }
        };
        let mut per_bit: Vec<_> = counts.iter().map(real).collect();
        // Where it rises again behind a bit of noise, that is the pattern of an earlier rounding.
        let is_noise = |at: &usize| {
            let is_even = (0.4..0.6).contains(&(counts[*at][0] as f64 / pairs as f64));
            is_even && per_bit[*at] < NOISE.min(per_bit[at + 1])
        };
        if let Some(at) = (width - mantissa..width - 1).find(is_noise) {
            per_bit[at + 1..].fill(0.0);
        }
        let within = |keepbits| per_bit[..width - mantissa + keepbits].iter().sum::<f64>();
        let total = within(mantissa);
        let keepbits = (0..=mantissa).find(|bits| within(*bits) >= part * total)?;
        (total >= LEAST).then_some(Self { per_bit, total, keepbits })
    }
}

/// A biased exponent flips all its bits between 1 and 2, which would count as information in each.
fn with_signed_exponent(bits: u64, width: usize, mantissa: usize) -> u64 {
    let top = 1 << (width - mantissa - 2);
    let (biased, bias) = (bits >> mantissa & (2 * top - 1), top - 1);
    let signed = if biased < bias { top | (bias - biased) } else { biased - bias };
    bits ^ (biased ^ signed) << mantissa
}

/// In bits, of outcomes with these probabilities.
fn entropy(probabilities: impl IntoIterator<Item = f64>) -> f64 {
    probabilities.into_iter().filter(|it| *it > 0.0).map(|it| -it * it.log2()).sum()
}
