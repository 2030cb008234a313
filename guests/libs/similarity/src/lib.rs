//! Structural similarity in any number of dimensions, with holes in the data.
//!
//! Each window gives a number from its two means, its two variances and their covariance. Those are
//! weighted sums, which a filter along each axis in turn gives for all windows at once. A place that
//! isn't valid has no weight, and the others in its windows have more.

/// The least and the greatest of some values.
#[derive(Clone, Copy)]
pub struct Span {
    low: f64,
    high: f64,
}

impl Span {
    /// That of these values.
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let (low, high) =
            values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
        Self { low, high }
    }

    /// Whether the values are all the same.
    pub fn is_empty(self) -> bool {
        self.low >= self.high
    }

    /// Where a value lies, from 0 at the least to 1 at the greatest.
    pub fn place_of(self, value: f64) -> f64 {
        match self.high - self.low {
            f64::INFINITY => (value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0),
            width => (value - self.low) / width,
        }
    }
}

/// One kind of structural similarity.
pub struct Index<'a> {
    /// The weights along each axis, of which there is an odd number.
    pub window: &'a [f64],
    /// What steadies the quotients of the means, and of the variances.
    pub constants: [f64; 2],
    /// What has been taken off all values, and belongs to their means.
    pub offset: f64,
    /// Whether the variances are those of samples, which needs weights of 1.
    pub is_of_samples: bool,
}

/// A window's weight, and its weighted sums of x, y, x², y² and xy.
type Sums = [f64; 6];

impl Index<'_> {
    /// The mean over the windows that lie inside the array and have a valid centre. They are one
    /// value thick along any axis that is too short for them. If that leaves none, the whole array
    /// is the one window.
    pub fn mean(&self, shape: &[usize], [x, y]: [&[f64]; 2], valid: &[bool]) -> f64 {
        let terms = || {
            let term = |((x, y), is_valid): ((&f64, &f64), &bool)| match is_valid {
                true => [1.0, *x, *y, x * x, y * y, x * y],
                false => [0.0; 6],
            };
            x.iter().zip(y).zip(valid).map(term)
        };
        let (mut sums, mut centres, mut inner) = (Vec::from_iter(terms()), valid.to_vec(), 1);
        for &extent in shape.iter().rev() {
            inner *= match extent >= self.window.len() {
                true => self.filter(&mut sums, &mut centres, extent, inner),
                false => extent,
            };
        }
        let windows = sums.iter().zip(&centres).filter(|it| *it.1 && sums.len() < valid.len());
        match windows.fold((0.0, 0_u32), |(total, count), it| (total + self.of(it.0), count + 1)) {
            (_, 0) => self.of(&terms().fold([0.0; 6], |sums, term| added(sums, 1.0, &term))),
            (total, count) => total / f64::from(count),
        }
    }

    /// Filters in place along an axis whose neighbours lie `step` apart, and returns its new extent.
    /// No result is written over a value that is still to be read.
    fn filter(
        &self,
        sums: &mut Vec<Sums>,
        centres: &mut Vec<bool>,
        extent: usize,
        step: usize,
    ) -> usize {
        let (kept, mut done) = (extent + 1 - self.window.len(), 0);
        for start in (0..sums.len()).step_by(extent * step) {
            for at in start..start + kept * step {
                let taps = self.window.iter().zip(sums[at..].iter().step_by(step));
                sums[done] = taps.fold([0.0; 6], |sums, (weight, term)| added(sums, *weight, term));
                centres[done] = centres[at + self.window.len() / 2 * step];
                done += 1;
            }
        }
        sums.truncate(done);
        centres.truncate(done);
        kept
    }

    fn of(&self, sums: &Sums) -> f64 {
        let ([_, x, y, xx, yy, xy], weight) = (sums.map(|sum| sum / sums[0]), sums[0]);
        let bessel = if self.is_of_samples && weight > 1.0 { weight / (weight - 1.0) } else { 1.0 };
        let (variances, covariance) = (bessel * (xx - x * x + yy - y * y), bessel * (xy - x * y));
        let (x, y, [first, second]) = (x + self.offset, y + self.offset, self.constants);
        (2.0 * x * y + first) / (x * x + y * y + first) * (2.0 * covariance + second)
            / (variances + second)
    }
}

fn added(sums: Sums, weight: f64, term: &Sums) -> Sums {
    std::array::from_fn(|at| sums[at] + weight * term[at])
}
