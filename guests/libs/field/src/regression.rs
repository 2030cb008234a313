//! Weighted least squares for the predictor's weights.
//!
//! The sandbox checks the result of each float operation for NaN, which slows a float loop. So the
//! many products of the normal equations are taken of 16-bit integers.

use std::arch::wasm32::*;
use std::array::from_fn;

use bytemuck::{cast, cast_slice};
use h5zwasm_predict::Word;

use crate::stencil::{POINT, Scale, TAPS, Weights};

/// The columns of the regression: a constant, the first tap, the other taps' differences from that,
/// and last the target, which is the word's own difference from it.
const COLUMNS: usize = TAPS + 2;
/// The greatest magnitude in a column of integers. Two dot products of them fit an i32.
const REACH: f32 = 23_000.0;
/// The samples in those two dot products.
const GROUP: usize = 16;
/// Adding this rounds a float to a whole number, and leaves that in the low bits of the sum.
const ROUNDER: f32 = (3 << 22) as f32;

/// A word, and its taps.
pub type Sample = (u32, [i16; TAPS]);
type Columns = [Vec<f32>; COLUMNS];
type Equations = [[f64; COLUMNS]; COLUMNS - 1];

/// The weights that minimize the errors of the samples, by two rounds of iteratively reweighted
/// least squares, rounded to fixed point.
pub fn solve(samples: &[Sample], scale: Scale) -> Weights {
    let columns = columns(samples, scale);

    // Bits go with the logarithm of an error, so a rough place must not count for more than a
    // smooth one. The first round goes by how far the taps lie apart, and the second by its errors.
    let mut spreads = vec![4.0_f32; samples.len()];
    for column in &columns[2..] {
        spreads.iter_mut().zip(column).for_each(|(spread, it)| *spread += it.abs());
    }
    let rough = equations(&columns, spreads.into_iter().map(f32::recip).collect());
    let mut errors = columns[COLUMNS - 1].clone();
    for (column, weight) in columns.iter().zip(back_substitute(&rough, |_, weight| weight)) {
        errors.iter_mut().zip(column).for_each(|(error, it)| *error -= it * weight as f32);
    }
    let typical = f32::from_bits(quantile(errors.iter().map(|it| it.abs().to_bits()), 2)) + 0.3;
    let factor = |error: f32| ((typical + error) * (typical + 0.125 * error)).sqrt().recip();
    let equations = equations(&columns, errors.into_iter().map(f32::abs).map(factor).collect());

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

fn columns(samples: &[Sample], scale: Scale) -> Columns {
    let step = 1.0 / (1 << scale.shift) as f32;
    let each = |value: &dyn Fn(&Sample) -> i32| samples.iter().map(value).collect::<Vec<_>>();
    from_fn(|column| {
        let (numbers, unit) = match column {
            0 => (vec![1; samples.len()], 1.0),
            1 => (each(&|(_, taps)| taps[0].into()), 1.0),
            2..=TAPS => {
                let apart = |(_, taps): &Sample| i32::from(taps[column - 1]) - i32::from(taps[0]);
                (samples.iter().map(apart).collect(), 1.0)
            }
            _ => {
                let first = |tap: i16| scale.centre.plus((i32::from(tap) << scale.shift) as u32);
                (each(&|(word, taps)| word.minus(first(taps[0])) as i32), step)
            }
        };
        numbers.into_iter().map(|number| number as f32 * unit).collect()
    })
}

/// A column times the factors, as whole groups of integers, and the value of their unit.
#[inline(never)]
fn in_integers(column: &[f32], factors: &[f32]) -> (Vec<i16>, f64) {
    let values: Vec<f32> = column.iter().zip(factors).map(|(it, factor)| it * factor).collect();
    let greatest = values.iter().fold(1e-20_f32.to_bits(), |most, it| most.max(it.abs().to_bits()));
    let per_unit = REACH / f32::from_bits(greatest);
    let mut integers = vec![0; values.len().next_multiple_of(GROUP)];
    for (integer, value) in integers.iter_mut().zip(values) {
        *integer = (value * per_unit + ROUNDER).to_bits() as i16;
    }
    (integers, f64::from(per_unit).recip())
}

#[inline(never)]
fn dot_product(a: &[i16], b: &[i16]) -> f64 {
    let [a, b]: [&[[[i16; GROUP / 2]; 2]]; 2] = [a, b].map(cast_slice);
    // The two halves of each i32 are summed apart, so that neither sum overflows.
    let (mut wrapped, mut high) = (i32x4_splat(0), i32x4_splat(0));
    for (a, b) in a.iter().zip(b) {
        let half = |at: usize| i32x4_dot_i16x8(cast(a[at]), cast(b[at]));
        let sum = i32x4_add(half(0), half(1));
        (wrapped, high) = (i32x4_add(wrapped, sum), i32x4_add(high, i32x4_shr(sum, 16)));
    }
    let low = i32x4_sub(wrapped, i32x4_shl(high, 16));
    let total = |lanes| cast::<_, [i32; 4]>(lanes).into_iter().map(i64::from).sum::<i64>();
    ((total(high) << 16) + total(low)) as f64
}

/// The normal equations for samples that are multiplied by their `factors`, made triangular by
/// Gaussian elimination.
fn equations(columns: &Columns, factors: Vec<f32>) -> Equations {
    let columns = columns.each_ref().map(|column| in_integers(column, &factors));
    let mut matrix: Equations = Default::default();
    for (index, (row, (a, a_unit))) in matrix.iter_mut().zip(&columns).enumerate() {
        for (entry, (b, b_unit)) in row.iter_mut().zip(&columns).skip(index) {
            *entry = dot_product(a, b) * (a_unit * b_unit);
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

/// The value that one in `part` of the values lie above: the median for 2.
pub fn quantile<T: Ord + Copy>(values: impl Iterator<Item = T>, part: usize) -> T {
    let mut values: Vec<T> = values.collect();
    let at = values.len() - 1 - values.len() / part;
    *values.select_nth_unstable(at).1
}
