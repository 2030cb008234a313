//! Fitting the predictor's weights by weighted least squares on a sample.
//!
//! Only the encoder does this, and it stores the weights. So floating point is safe here, and the
//! constants change what is written but not what can be read.

use h5zwasm_predict::{Word, spread};

use crate::rows::Rows;
use crate::stencil::{CLASSES, POINT, Scale, TAPS, Weights, taps};

/// The fewest samples for a fit. With fewer, the nine unknowns would fit the noise.
const MIN_SAMPLES: usize = 48;
/// Prediction must save one bit in this many, or else [`ENOUGH`], to be worth its time. A greater
/// number gives slightly smaller streams of noisy data, which are slower to code.
const MIN_GAIN: u64 = 24;
/// The saving in [`cost`] for each word that always justifies prediction: a sixteenth of a bit.
const ENOUGH: u64 = 16;
/// The columns of the regression: a constant, the first tap, the other taps' differences from that,
/// and last the target, which is the word's own difference from it.
const COLUMNS: usize = TAPS + 2;

/// A word, and its taps.
type Sample = (u32, [i16; TAPS]);

/// About 256 times the bits that an error takes. A float's bits approximate its logarithm.
fn cost(error: u32) -> u64 {
    (((2.0 * (error as i32 as f32).abs() + 1.0).to_bits() - 1_f32.to_bits()) >> 15).into()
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
        let mut samples = Vec::with_capacity(sample_count(places));
        for place in spread(sample_count(places), places) {
            let (line, x) = (lines.start + place / width, place % width);
            let (at, y) = (line * width + x, line % height);
            let steps =
                if y >= 2 && y + 1 < height { &inner } else { &taps(&self.rows, (class, y)) };
            let mut sample = [0; TAPS];
            for (tap, (back, left)) in sample.iter_mut().zip(steps) {
                let there =
                    Some(x.wrapping_add_signed(-left)).filter(|there| *there < width).unwrap_or(x);
                let at = (line - back) * width + there;
                let is_forgotten = forgets && there >= lane && self.is_hole(at - lane);
                *tap = if is_forgotten { 0 } else { scale.tap(self.words[at]) };
            }
            if !self.is_hole(at) {
                samples.push((self.words[at], sample));
            }
        }
        samples
    }
}

/// The weights that minimize the errors of the samples, by two rounds of iteratively reweighted
/// least squares, rounded to fixed point.
fn solve(samples: &[Sample], scale: Scale) -> Weights {
    let step = 1.0 / f64::from(1 << scale.shift);
    let columns = |(word, taps): &Sample| {
        let (mut columns, first) = ([1.0; COLUMNS], f64::from(taps[0]));
        columns[1] = first;
        (1..TAPS).for_each(|tap| columns[1 + tap] = f64::from(taps[tap]) - first);
        columns[COLUMNS - 1] = f64::from(word.minus(scale.centre) as i32) * step - first;
        columns
    };
    let samples: Vec<_> = samples.iter().map(columns).collect();

    // Bits go with the logarithm of an error, so a rough place must not count for more than a
    // smooth one. The first round goes by how far the taps lie apart, and the second by its errors.
    let spread = |columns: &[f64; COLUMNS]| columns[2..].iter().map(|it| it.abs()).sum::<f64>();
    let rough = equations(&samples, samples.iter().map(|it| (4.0 + spread(it)).powi(-2)));
    let rough = back_substitute(&rough, |_, weight| weight);
    let error = |columns: &[f64; COLUMNS]| {
        columns.iter().zip(rough).fold(columns[COLUMNS - 1], |rest, (a, b)| rest - a * b).abs()
    };
    let errors: Vec<f64> = samples.iter().map(error).collect();
    let typical = f64::from_bits(quantile(errors.iter().map(|it| it.to_bits()), 2)) + 0.3;
    let scales = errors.iter().map(|error| 1.0 / ((typical + error) * (typical + 0.125 * error)));
    let equations = equations(&samples, scales);

    // Each weight makes up for the rounding of those after it. An i16 with `POINT` fractional bits
    // holds less than 8, hence the clamp.
    let unit = f64::from(1 << POINT);
    let [constant, fixed @ ..] = back_substitute(&equations, |column, weight| {
        (if column == 0 { weight } else { weight.clamp(-7.0, 7.0) } * unit).round() / unit
    })
    .map(|weight| (weight * unit) as i32);
    let mut taps = fixed.map(|weight| weight as i16);
    taps[0] = ((1 << POINT) + fixed[0] - fixed[1..].iter().sum::<i32>()) as i16;
    Weights { bias: constant.wrapping_add(1 << (POINT - scale.shift) >> 1), taps }
}

/// The value that one in `part` of the values lie above: the median for 2.
fn quantile<T: Ord + Copy>(values: impl Iterator<Item = T>, part: usize) -> T {
    let mut values: Vec<T> = values.collect();
    let at = values.len() - 1 - values.len() / part;
    *values.select_nth_unstable(at).1
}

type Equations = [[f64; COLUMNS]; COLUMNS - 1];

/// The normal equations for samples that count by their `scales`, made triangular by Gaussian
/// elimination.
fn equations(samples: &[[f64; COLUMNS]], scales: impl Iterator<Item = f64>) -> Equations {
    let mut matrix: Equations = Default::default();
    for (sample, scale) in samples.iter().zip(scales) {
        for (index, row) in matrix.iter_mut().enumerate() {
            let factor = scale * sample[index];
            (index & !1..COLUMNS).for_each(|column| row[column] += factor * sample[column]);
        }
    }
    // Ridge regression keeps the weights of taps that tell nothing new at zero.
    let ridge = 1e-4 * matrix[0][0];
    (1..COLUMNS - 1).for_each(|at| matrix[at][at] += ridge + 1e-12 * matrix[at][at]);
    for pivot in 0..COLUMNS - 1 {
        let known = matrix[pivot];
        for (index, row) in matrix.iter_mut().enumerate().skip(pivot + 1) {
            let factor = known[index] / known[pivot];
            (index..COLUMNS).for_each(|column| row[column] -= factor * known[column]);
        }
    }
    matrix
}

/// Solves triangular equations by back substitution, and rounds each weight as it is found.
fn back_substitute(equations: &Equations, round: impl Fn(usize, f64) -> f64) -> [f64; COLUMNS - 1] {
    let mut weights = [0.0; COLUMNS - 1];
    for (index, row) in equations.iter().enumerate().rev() {
        let known: f64 = row.iter().zip(weights).skip(index + 1).map(|(a, b)| a * b).sum();
        weights[index] = round(index, (row[COLUMNS - 1] - known) / row[index]);
    }
    weights
}
