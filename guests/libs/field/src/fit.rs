//! Fitting the predictor's weights by weighted least squares on a sample.
//!
//! Only the encoder does this, and it stores the weights. So floating point is safe here, and the
//! constants change what is written but not what can be read.

use h5zwasm_predict::{Word, spread};

use crate::regression::{Sample, quantile, solve};
use crate::rows::Rows;
use crate::stencil::{CLASSES, POINT, Scale, Weights, taps};

/// The fewest samples for a fit. With fewer, the nine unknowns would fit the noise.
const MIN_SAMPLES: usize = 48;
/// Prediction must save one bit in this many, or else [`ENOUGH`], to be worth its time. A greater
/// number gives slightly smaller streams of noisy data, which are slower to code.
const MIN_GAIN: u64 = 24;
/// The saving in [`cost`] for each word that always justifies prediction: a sixteenth of a bit.
const ENOUGH: u64 = 16;

/// About 256 times the bits that an error takes. A float's bits approximate its logarithm.
fn cost(error: u32) -> u64 {
    let odd = 2 * i64::from(error as i32).abs() + 1;
    (((odd as f32).to_bits() - 1_f32.to_bits()) >> 15).into()
}

/// How many samples to take of so many places: about 1%, within limits that keep the fit of a small
/// block sound and that of a large one quick.
fn sample_count(places: usize) -> usize {
    (places / 96).clamp(256, 1024).min(places)
}

/// The words of a block as the predictor sees them, perhaps after taking differences.
pub struct Words<'a> {
    pub rows: Rows,
    pub words: &'a [u32],
    pub holes: &'a [bool],
    pub are_differences: bool,
}

impl Words<'_> {
    fn is_hole(&self, at: usize) -> bool {
        self.holes.get(at) == Some(&true)
    }

    /// A scale under which nearly all words fit a tap, and the [`cost`] of a sample with no
    /// prediction. Its centre is the median, and its shift goes by the 99th percentile.
    pub fn scale(&self) -> (Scale, u64) {
        let places = spread(sample_count(self.words.len()), self.words.len());
        let mut sample: Vec<_> =
            places.filter(|at| !self.is_hole(*at)).map(|at| self.words[at]).collect();
        let first = sample.first().copied().unwrap_or(0);
        sample.push(first);
        let centre = quantile(sample.iter().map(|word| word.minus(first) as i32), 2) as u32;
        let errors = sample.iter().map(|word| word.minus(first).minus(centre));
        let reach = quantile(errors.clone().map(Word::zigzag), 100);
        let shift = (reach | 1).ilog2().saturating_sub(14).min(POINT);
        (Scale { centre: first.plus(centre), shift }, errors.map(cost).sum())
    }

    /// The best weights for a class of planes, and the [`cost`] of a sample with them. They are the
    /// fitted ones, the Lorenzo predictor's, or all zero.
    pub fn fit(&self, class: usize, scale: Scale) -> (Weights, u64) {
        let samples = self.sample(class, scale);
        let total = |weights: Weights| {
            let errors =
                samples.iter().map(|(word, taps)| word.minus(weights.predict(scale, taps)));
            (weights, errors.map(cost).sum::<u64>())
        };
        // Where the words are too few or too coarse for a fit, the Lorenzo predictor does better.
        let (one, beneath) = (1 << POINT, i16::from(class > 0) << POINT);
        let lorenzo =
            Weights { bias: 1 << (POINT - 1), taps: [one, 0, 0, 0, beneath, -beneath, 0, 0] };
        let fitted = (samples.len() >= MIN_SAMPLES).then(|| solve(&samples, scale));
        let better = |a: (_, u64), b: (_, u64)| if b.1 < a.1 { b } else { a };
        // Noise is coded faster with no taps at all, so those must earn their time.
        let none = total(Weights::default());
        let none = (none.0, none.1 - (none.1 / MIN_GAIN).min(ENOUGH * samples.len() as u64));
        fitted.into_iter().map(total).fold(better(none, total(lorenzo)), better)
    }

    fn sample(&self, class: usize, scale: Scale) -> Vec<Sample> {
        let Rows { depth, height, width, lane } = self.rows;
        let lines =
            (class * height).max(1)..height * if class + 1 < CLASSES { class + 1 } else { depth };
        let (places, forgets) =
            (lines.len() * width, self.are_differences && !self.holes.is_empty());
        let inner = taps(&self.rows, (class, 2.min(height - 1)));
        let distances = inner.map(|(back, left)| (back * width).wrapping_add_signed(left));
        let mut samples = Vec::with_capacity(sample_count(places));
        for place in spread(sample_count(places), places) {
            let (line, x) = (lines.start + place / width, place % width);
            let (at, y) = (line * width + x, line % height);
            let is_inner = y >= 2 && y + 1 < height;
            let sample = if is_inner && !forgets && x >= 2 * lane && x + 2 * lane < width {
                scale.taps(distances.map(|distance| self.words[at - distance]))
            } else {
                let word = |(back, left): (usize, isize)| {
                    let there = Some(x.wrapping_add_signed(-left)).filter(|there| *there < width);
                    let there = there.unwrap_or(x);
                    let at = (line - back) * width + there;
                    let is_forgotten = forgets && there >= lane && self.is_hole(at - lane);
                    if is_forgotten { scale.centre } else { self.words[at] }
                };
                scale.taps(if is_inner { inner } else { taps(&self.rows, (class, y)) }.map(word))
            };
            if !self.is_hole(at) {
                samples.push((self.words[at], sample));
            }
        }
        samples
    }
}
