//! Linear prediction of a row from earlier rows.
//!
//! A tap is a neighbouring word, scaled to 16 bits, and a prediction is a weighted sum of taps in
//! fixed point. No word depends on another of its row, so the decoder too runs on SIMD. The stream
//! format fixes the constants here.

use std::arch::wasm32::*;

use bytemuck::{cast, cast_slice, cast_slice_mut};
use h5zwasm_predict::Word;
use h5zwasm_sdk::Result;

use crate::SLACK;
use crate::bytes::{Reader, damaged, put_signed};
use crate::rows::Rows;

/// The taps of one prediction. SIMD's dot product weighs them in pairs, so this makes four.
pub const TAPS: usize = 8;
/// The classes of planes, each with its own taps and weights: the first plane, the second, and all
/// later ones. They differ in how many planes lie behind them.
pub const CLASSES: usize = 3;

/// For each class of planes, how many steps back along z, y and x each tap lies.
#[rustfmt::skip]
const STEPS: [[[isize; 3]; TAPS]; CLASSES] = [
    [[0, 1, 0], [0, 1, 1], [0, 1, -1], [0, 2, 0], [0, 1, 2], [0, 1, -2], [0, 2, 1], [0, 2, -1]],
    [[0, 1, 0], [0, 1, 1], [0, 1, -1], [0, 2, 0], [1, 0, 0], [1, 1, 0], [1, -1, 0], [1, 2, 0]],
    [[0, 1, 0], [0, 1, 1], [0, 1, -1], [0, 2, 0], [1, 0, 0], [1, 1, 0], [1, -1, 0], [2, 0, 0]],
];

/// For each tap, how many rows and places back it lies. The nearest row is the substitute for a
/// missing one.
pub fn taps(rows: &Rows, (z, y): (usize, usize)) -> [(usize, isize); TAPS] {
    let (y, height) = (y as isize, rows.height as isize);
    STEPS[z.min(CLASSES - 1)].map(|[planes, lines, places]| {
        let back = planes * height + y - (y - lines).clamp(0, height - 1);
        (if back == 0 { height } else { back } as usize, places * rows.lane as isize)
    })
}

/// The fractional bits of a weight. In an i16, that leaves a range from -8 to just below 8.
pub const POINT: u32 = 12;

/// How a word becomes a 16-bit tap: less `centre`, shifted right, and saturated.
#[derive(Clone, Copy)]
pub struct Scale {
    pub centre: u32,
    /// At most [`POINT`].
    pub shift: u32,
}

impl Scale {
    #[inline(always)]
    pub fn taps(self, words: [u32; TAPS]) -> [i16; TAPS] {
        let less = |words| i32x4_shr(i32x4_sub(words, u32x4_splat(self.centre)), self.shift);
        let [low, high] = cast::<_, [v128; 2]>(words).map(less);
        cast(i16x8_narrow_i32x4(low, high))
    }
}

/// The coefficients of the predictor for one class of planes.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Weights {
    pub bias: i32,
    pub taps: [i16; TAPS],
}

impl Weights {
    pub fn write(&self, out: &mut Vec<u8>) {
        put_signed(out, self.bias);
        self.taps.iter().for_each(|weight| put_signed(out, (*weight).into()));
    }

    pub fn read(reader: &mut Reader) -> Result<Self> {
        let mut weights = Self { bias: reader.signed()?, taps: [0; TAPS] };
        for weight in &mut weights.taps {
            *weight = reader.signed()?.try_into().map_err(|_| damaged())?;
        }
        Ok(weights)
    }

    #[inline(always)]
    pub fn predict(&self, scale: Scale, taps: &[i16; TAPS]) -> u32 {
        let terms: [i32; 4] = cast(i32x4_dot_i16x8(cast(*taps), cast(self.taps)));
        let sum = terms.into_iter().fold(self.bias, i32::wrapping_add);
        scale.centre.plus((sum >> (POINT - scale.shift)) as u32)
    }
}

/// [`Weights`] and [`Scale`], spread across vectors. The compiler would otherwise spread them anew
/// in each turn of a loop.
#[derive(Clone, Copy)]
struct Factors {
    pairs: [v128; TAPS / 2],
    bias: v128,
    centre: v128,
    shift: u32,
}

/// A ring buffer with the taps of the rows that are still within reach. Each row has a margin on
/// both sides, so that its ends need no special case.
pub struct History {
    rows: Rows,
    scale: Scale,
    factors: [Factors; CLASSES],
    ring: Vec<i16>,
    stride: usize,
    /// Where the current row's first tap is.
    at: usize,
    /// How far back in the ring each tap of the current row lies.
    distances: [usize; TAPS],
}

impl History {
    pub fn new(rows: Rows, scale: Scale, weights: &[Weights; CLASSES]) -> Self {
        let stride = rows.width.next_multiple_of(SLACK) + 2 * SLACK;
        let kept = ((rows.depth.min(CLASSES) - 1) * rows.height + 3).min(rows.depth * rows.height);
        let factors = weights.map(|Weights { bias, taps }| Factors {
            pairs: cast::<_, [u32; TAPS / 2]>(taps).map(|pair| u32x4_splat(pair)),
            bias: i32x4_splat(bias),
            centre: u32x4_splat(scale.centre),
            shift: scale.shift,
        });
        let ring = vec![0; kept * stride];
        Self { rows, scale, factors, ring, stride, at: SLACK, distances: [0; TAPS] }
    }

    /// The taps of the current row.
    pub fn row(&mut self) -> &mut [i16] {
        &mut self.ring[self.at..][..self.rows.width]
    }

    /// Makes these words, which have [`SLACK`], the current row.
    #[inline(never)]
    pub fn set_row(&mut self, words: &[u32]) {
        let (len, Factors { centre, shift, .. }) = (self.stride - 2 * SLACK, self.factors[0]);
        let words: &[[[u32; 4]; 2]] = cast_slice(&words[..len]);
        for (taps, words) in
            self.ring[self.at..][..len].as_chunks_mut::<SLACK>().0.iter_mut().zip(words)
        {
            let [low, high] = words.map(|it| i32x4_shr(i32x4_sub(cast(it), centre), shift));
            *taps = cast(i16x8_narrow_i32x4(low, high));
        }
    }

    /// Ends the current row, and repeats its outer taps in the margins.
    #[inline(always)]
    pub fn advance(&mut self) {
        let Rows { width, lane, .. } = self.rows;
        let line = &mut self.ring[self.at - SLACK..][..self.stride];
        if lane == 1 {
            let (first, last) = (line[SLACK], line[SLACK + width - 1]);
            line[SLACK - 2..][..2].copy_from_slice(&[first; 2]);
            line[SLACK + width..][..2].copy_from_slice(&[last; 2]);
        } else {
            for step in 0..2 * lane {
                line[SLACK - 1 - step] = line[SLACK - 1 - step + lane];
                line[SLACK + width + step] = line[SLACK + width + step - lane];
            }
        }
        self.at += self.stride;
        self.at = if self.at < self.ring.len() { self.at } else { SLACK };
    }

    /// Turns a row's words into their errors if `FORWARD`, and otherwise back. The words become the
    /// current row. Both slices have [`SLACK`].
    #[inline(always)]
    pub fn predict<const FORWARD: bool>(
        &mut self,
        (z, y): (usize, usize),
        input: &[u32],
        output: &mut [u32],
    ) {
        // The rows in the middle of a plane all have the same distances.
        if y <= 2 || y + 1 == self.rows.height {
            let distance =
                |(lines, places): (usize, isize)| (lines * self.stride).wrapping_add_signed(places);
            self.distances = taps(&self.rows, (z, y)).map(distance);
        }
        match self.scale.shift {
            0 => self.sweep::<FORWARD, false>(z.min(CLASSES - 1), input, output),
            _ => self.sweep::<FORWARD, true>(z.min(CLASSES - 1), input, output),
        }
    }

    #[inline(never)]
    fn sweep<const FORWARD: bool, const SHIFTS: bool>(
        &mut self,
        class: usize,
        input: &[u32],
        output: &mut [u32],
    ) {
        let len = self.stride - 2 * SLACK;
        let (before, rest) = self.ring.split_at_mut(self.at);
        let (here, after) = rest.split_at_mut(len);
        let tap = |tap: usize| earlier(before, after, self.distances[tap], len);
        let taps = (tap(0).zip(tap(1)).zip(tap(2).zip(tap(3))))
            .zip(tap(4).zip(tap(5)).zip(tap(6).zip(tap(7))));
        let input: &[[[u32; 4]; 2]] = cast_slice(&input[..len]);
        let output: &mut [[[u32; 4]; 2]] = cast_slice_mut(&mut output[..len]);
        let ends = input.iter().zip(output).zip(here.as_chunks_mut::<SLACK>().0);

        let Factors { pairs, bias, centre, shift } = self.factors[class];
        let shift = if SHIFTS { shift } else { 0 };
        for (((a, b), (c, d)), ((input, output), here)) in taps.zip(ends) {
            let (mut low, mut high) = (bias, bias);
            for ((first, second), weights) in [a, b, c, d].into_iter().zip(pairs) {
                let (first, second) = (cast(*first), cast(*second));
                let both = i16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(first, second);
                low = i32x4_add(low, i32x4_dot_i16x8(both, weights));
                let both = i16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(first, second);
                high = i32x4_add(high, i32x4_dot_i16x8(both, weights));
            }
            let mut finish = |half: usize, sum| {
                let (given, guess) = (cast(input[half]), i32x4_shr(sum, POINT - shift));
                let word = if FORWARD { i32x4_sub(given, centre) } else { i32x4_add(given, guess) };
                output[half] =
                    cast(if FORWARD { i32x4_sub(word, guess) } else { i32x4_add(word, centre) });
                i32x4_shr(word, shift)
            };
            *here = cast(i16x8_narrow_i32x4(finish(0, low), finish(1, high)));
        }
    }
}

/// The taps that lie so far back in a ring, from a row of `len` between its two parts.
#[inline(always)]
fn earlier<'a>(
    before: &'a [i16],
    after: &'a [i16],
    back: usize,
    len: usize,
) -> std::slice::Iter<'a, [i16; SLACK]> {
    let row = match before.len().checked_sub(back) {
        Some(start) => &before[start..],
        None => &after[after.len() + before.len() - back..],
    };
    row[..len].as_chunks().0.iter()
}
