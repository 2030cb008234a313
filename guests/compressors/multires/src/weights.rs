//! The weights of a linear predictor: fitting them by least squares, and storing their changes.
//!
//! Only the encoder fits, so floating point is safe there. A predictor keeps its weights from one
//! pass to the next, unless new ones save more bits than they take.

use crate::coder::{Coder, Flag, Number};

/// The fractional bits of a weight.
pub const POINT: u32 = 10;
/// A change is stored in multiples of 2 to a power below this, so that small passes can afford one.
const GRAINS: u32 = 8;
/// What the flag and the grain of a change take, in bits.
const OVERHEAD: f64 = 6.0;

/// New weights, as multiples of `1 << grain` to add to the old ones.
#[derive(Clone, Copy)]
pub struct Change<const N: usize> {
    grain: u32,
    steps: [i32; N],
}

/// The odds of the fields of changes.
#[derive(Default)]
pub struct Odds {
    changes: Flag,
    steps: Number,
}

/// Codes a change or its absence, and applies it. Only the weights that are `used` can change.
pub fn update<const N: usize>(
    coder: &mut impl Coder,
    odds: &mut Odds,
    weights: &mut [i32; N],
    used: [bool; N],
    change: Option<Change<N>>,
) {
    if !used.contains(&true) || !coder.flag(&mut odds.changes, change.is_some()) {
        return;
    }
    let Change { grain, steps } = change.unwrap_or(Change { grain: 0, steps: [0; N] });
    let grain = coder.bits(GRAINS.ilog2(), grain);
    for at in (0..N).filter(|at| used[*at]) {
        weights[at] = weights[at].wrapping_add(coder.signed(&mut odds.steps, steps[at]) << grain);
    }
}

/// The normal equations for the error that the present weights leave.
pub struct Fit<const N: usize> {
    /// Only the upper triangle is kept.
    products: [[f64; N]; N],
    with_error: [f64; N],
    squares: f64,
    samples: usize,
}

impl<const N: usize> Fit<N> {
    pub fn new() -> Self {
        Self { products: [[0.0; N]; N], with_error: [0.0; N], squares: 0.0, samples: 0 }
    }

    pub fn samples(&self) -> usize {
        self.samples
    }

    #[inline(always)]
    pub fn add(&mut self, terms: [i32; N], error: f64, importance: f64) {
        let terms = terms.map(f64::from);
        for (row, term) in terms.iter().enumerate().filter(|(_, term)| **term != 0.0) {
            let factor = importance * term;
            (row & !1..N).for_each(|column| self.products[row][column] += factor * terms[column]);
            self.with_error[row] += factor * error;
        }
        self.squares += importance * error * error;
        self.samples += 1;
    }

    /// The change that saves the most, if any does. Halving the errors is taken to save a bit at
    /// each of so many `places`.
    pub fn change(mut self, places: f64, used: [bool; N]) -> Option<Change<N>> {
        // Gaussian elimination. The ridge keeps the weights of terms that tell nothing new.
        for pivot in 0..N {
            self.products[pivot][pivot] += 1e-9 + 1e-6 * self.products[pivot][pivot].abs();
            let (known, target) = (self.products[pivot], self.with_error[pivot]);
            for row in pivot + 1..N {
                let factor = known[row] / known[pivot];
                (row..N).for_each(|column| self.products[row][column] -= factor * known[column]);
                self.with_error[row] -= factor * target;
            }
        }
        let count = used.iter().filter(|it| **it).count() as f64;
        // A fit to a sample also fits its noise, which saves nothing at the other places.
        let illusion = 1.5 * count * (places / self.samples as f64 - 1.0).max(0.0);
        let saving = |grain| {
            let (change, squares) = self.rounded(grain, used);
            let sizes =
                change.steps.iter().zip(used).filter(|it| it.1).map(|it| it.0.unsigned_abs());
            let bits: f64 = sizes.map(|size| 1.5 + 1.7 * log2(1.0 + 2.0 * f64::from(size))).sum();
            let ratio = self.squares / squares.max(1e-6 * self.squares);
            (change, 0.5 * places * log2(ratio) - illusion - bits - OVERHEAD)
        };
        (0..GRAINS)
            .map(saving)
            .filter(|it| it.1 > 0.0)
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|it| it.0)
    }

    /// Back substitution, in which each weight makes up for the rounding of those after it. Also
    /// returns the sum of squares that is left.
    fn rounded(&self, grain: u32, used: [bool; N]) -> (Change<N>, f64) {
        let unit = f64::from(1 << grain) / f64::from(1 << POINT);
        let (mut steps, mut squares) = ([0; N], self.squares);
        for (at, row) in self.products.iter().enumerate().rev() {
            let later: f64 = (at + 1..N).map(|column| row[column] * f64::from(steps[column])).sum();
            let (target, best) =
                (self.with_error[at], (self.with_error[at] - later * unit) / row[at]);
            steps[at] = if used[at] { (best.clamp(-4.0, 4.0) / unit).round() as i32 } else { 0 };
            squares +=
                row[at] * (f64::from(steps[at]) * unit - best).powi(2) - target * target / row[at];
        }
        (Change { grain, steps }, squares)
    }
}

/// The logarithm of a positive number, to within 0.01. It is exact at 1, and so is its slope nearly.
#[inline(always)]
pub fn log2(number: f64) -> f64 {
    let rough = (number.to_bits() as i64 - 1_f64.to_bits() as i64) as f64 / (1_u64 << 52) as f64;
    let fraction = rough - rough.floor();
    rough + 0.36 * fraction * (1.0 - fraction)
}
