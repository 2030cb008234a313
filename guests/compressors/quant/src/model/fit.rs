//! Fitting level 2's weights by weighted least squares on a sample.
//!
//! Only the encoder does this, and it stores the weights. So floating point is safe here, and the
//! constants change what is written but not what can be read.

use h5zwasm_predict::spread;

use super::stencil::{CLASSES, Row, Shape, TAPS, Weights};

/// The fewest inner places for which a class of rows gets weights. With fewer, storing 21 weights
/// wouldn't pay, and the class uses the Lorenzo predictor.
const MIN_PLACES: usize = 300;
/// The most samples for one class of rows. More give slightly better weights, and each costs an
/// update of the whole matrix.
const MAX_SAMPLES: usize = 1536;
/// The most fractional bits of a weight, of the 16 that the format allows. More make the weights
/// finer, but longer to store, and leave a 32-bit sum less room.
const FINEST_SHIFT: u32 = 12;
/// The columns of a sample: 21 taps' differences from the base, then the index's own, and padding
/// to whole vectors.
const COLUMNS: usize = 24;
const UNKNOWNS: usize = TAPS.len() - 1;

/// The weights for each class of rows, in the finest fixed point that the block's steps allow.
pub fn fit(shape: &Shape, indices: &[u32], exact: &[bool]) -> Weights {
    let mut rows: [Vec<Row>; CLASSES] = Default::default();
    shape.rows().for_each(|row| rows[row.class].push(row));
    let solutions = rows.map(|rows| {
        let samples = sample(shape, &rows, indices, exact);
        (samples.len() >= MIN_PLACES / 2).then(|| solve(&samples))
    });

    // A sum must hold the step from the base, and at the start of a row the base is zero. A rare
    // overflow there or anywhere costs some bits, and nothing else.
    let step = |pair: (&u32, &u32)| (pair.0.wrapping_sub(*pair.1) as i32).unsigned_abs();
    let steps =
        indices.iter().skip(shape.lane).zip(indices).step_by((indices.len() / 512) | 1).map(step);
    let starts = shape
        .rows()
        .step_by((shape.depth * shape.height / 16) | 1)
        .map(|row| step((&indices[row.start], &0)));
    let largest =
        steps.chain(starts.take(if shape.width < 1024 { 99 } else { 0 })).max().unwrap_or(0);
    let shift = largest.leading_zeros().saturating_sub(2).clamp(1, FINEST_SHIFT);
    let fixed = |weight: f64| (weight * f64::from(1 << shift)).round() as i32 as u32;
    // With so few bits, weights would do worse than the Lorenzo predictor.
    Weights {
        shift,
        classes: solutions.map(|weights| weights.filter(|_| shift >= 5).map(|it| it.map(fixed))),
    }
}

fn sample(shape: &Shape, rows: &[Row], indices: &[u32], exact: &[bool]) -> Vec<[f32; COLUMNS]> {
    let (inner, mut samples) = (shape.inner(), Vec::new());
    let places = rows.len() * inner.len();
    let Some(&first) = rows.first().filter(|_| places >= MIN_PLACES) else { return samples };
    let distances = TAPS.map(|tap| shape.distance(first, tap).unwrap_or(shape.lane));
    for place in spread((places / 24).clamp(MIN_PLACES, MAX_SAMPLES), places) {
        let at = rows[place / inner.len()].start + inner.start + place % inner.len();
        if exact.get(at) != Some(&true) {
            let (base, mut sample) = (indices[at - shape.lane], [0.0; COLUMNS]);
            for (column, distance) in sample.iter_mut().zip(distances[1..].iter().chain(&[0])) {
                *column = indices[at - distance].wrapping_sub(base) as i32 as f32;
            }
            samples.push(sample);
        }
    }
    samples
}

/// The weights that minimize the samples' squared errors, from the normal equations.
fn solve(samples: &[[f32; COLUMNS]]) -> [f64; UNKNOWNS] {
    // Bits go with the logarithm of an error, so a rough place must not count for more than a
    // smooth one. Each is scaled by how badly a plane fits next to it.
    let mut matrix = [[0_f64; COLUMNS]; UNKNOWNS];
    for sample in samples {
        let sample = sample.map(f64::from);
        let [far_left, above, above_left, _, above_far_left, ..] = sample;
        let bend = (above_left - above_far_left + far_left).abs()
            + (sample[5] - sample[6] - above + above_left).abs();
        let miss = (sample[UNKNOWNS] - above + above_left).abs();
        let scale = 1.0 / (2.0 + 0.5 * bend + 0.25 * miss).powi(2);
        for (index, row) in matrix.iter_mut().enumerate() {
            let (factor, from) = (scale * sample[index], index & !1);
            row[from..]
                .iter_mut()
                .zip(&sample[from..])
                .for_each(|(sum, value)| *sum += factor * value);
        }
    }
    // Gaussian elimination on the upper triangle. The ridge keeps missing taps at zero.
    for pivot in 0..UNKNOWNS {
        matrix[pivot][pivot] += 1e-3 + 1e-13 * matrix[pivot][pivot].abs();
        let known = matrix[pivot];
        for (index, row) in matrix.iter_mut().enumerate().skip(pivot + 1) {
            let factor = known[index] / known[pivot];
            row[index..]
                .iter_mut()
                .zip(&known[index..])
                .for_each(|(it, known)| *it -= factor * known);
        }
    }
    let mut weights = [0.0; UNKNOWNS];
    for (index, row) in matrix.iter().enumerate().rev() {
        let rest: f64 =
            row[index + 1..].iter().zip(&weights[index + 1..]).map(|(a, b)| a * b).sum();
        weights[index] = ((row[UNKNOWNS] - rest) / row[index]).clamp(-64.0, 64.0);
    }
    weights
}
