//! The range of a chunk's values, for `rel`.

/// An extreme that lies so many times further out than all the other values spread is no data.
const OUTLYING: f64 = 1e6;
/// An f64 holds all integers below this.
const EXACT_INTEGERS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The two least and the two greatest distinct values, each pair with the outermost first.
#[derive(Clone, Copy)]
pub(crate) struct Extremes {
    pub(super) low: [f64; 2],
    pub(super) high: [f64; 2],
    /// Whether they were 64-bit integers, of which an f64 holds only the smaller ones exactly.
    pub(super) is_rounded: bool,
}

impl Extremes {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let (mut low, mut high) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
        for value in values {
            if value < low[1] && value != low[0] {
                low = [value.min(low[0]), value.max(low[0])];
            }
            if value > high[1] && value != high[0] {
                high = [value.max(high[0]), value.min(high[0])];
            }
        }
        Self { low, high, is_rounded: false }
    }

    /// The range of all the parts, between their [ends](Self::ends). That only ever tightens the
    /// bound.
    pub fn range(parts: impl Iterator<Item = Self>) -> f64 {
        let mut is_rounded = false;
        let parts = parts.inspect(|part| is_rounded |= part.is_rounded);
        let values = parts.flat_map(|part| part.low.into_iter().chain(part.high));
        let all = Self::of(values.filter(|value| value.is_finite()));
        let all = Self { is_rounded, ..all };
        all.span(all.ends())
    }

    /// The least and the greatest value, but for what can only be an undeclared fill value, such as
    /// -1e34, which would otherwise wipe out the data.
    pub fn ends(&self) -> [f64; 2] {
        let Self { low, high, .. } = *self;
        let full = [low[0], high[0]];
        let is_data =
            |ends: &_| self.span(*ends) > 0.0 && self.span(*ends) * OUTLYING < self.span(full);
        [[low[1], high[0]], [low[0], high[1]], [low[1], high[1]]]
            .into_iter()
            .find(is_data)
            .unwrap_or(full)
    }

    fn span(&self, [low, high]: [f64; 2]) -> f64 {
        // Rounding may have moved an end outwards, which would loosen the bound.
        let inward = |end: f64, step: fn(f64) -> f64| {
            if self.is_rounded && end.abs() >= EXACT_INTEGERS { step(end) } else { end }
        };
        (inward(high, f64::next_down) - inward(low, f64::next_up)).clamp(0.0, f64::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_far_outlier_is_left_out() {
        let range = |values: &[f64]| {
            Extremes::range(values.chunks(2).map(|it| Extremes::of(it.iter().copied())))
        };
        assert_eq!(range(&[]), 0.0);
        assert_eq!(range(&[5.0, 5.0]), 0.0);
        assert_eq!(range(&[3.0, -9999.0, 1.0, 2.0]), 10_002.0);
        assert_eq!(range(&[-1e34, 3.0, -1e34, 1.0, 2.0]), 2.0);
        assert_eq!(range(&[-1e34, 3.0, 1e36, 1.0, 1e36]), 2.0);
        assert_eq!(range(&[1e33, 2e33]), 1e33);
    }
}
