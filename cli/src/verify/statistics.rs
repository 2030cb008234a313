//! What a loss has done to a dataset, beyond the size of its errors.

use h5zwasm_conventions::{Variable, rounded};
use serde::Serialize;

use crate::difference::Difference;
use crate::output::number;

/// Over the valid values, in physical units.
#[derive(Clone, Copy, Serialize)]
pub struct Statistics {
    bias: f64,
    max_relative_error: f64,
    before: Values,
    after: Values,
}

#[derive(Clone, Copy, Serialize)]
struct Values {
    min: f64,
    max: f64,
    zeros: u64,
}

impl Statistics {
    pub fn of(difference: &Difference, variable: &Variable) -> Self {
        let [before, after] = [0, 1].map(|side| {
            let [a, b] = difference.extremes[side].map(|it| variable.physical(it));
            Values { min: a.min(b), max: a.max(b), zeros: difference.zeros[side] }
        });
        let sign = (variable.physical(1.0) - variable.physical(0.0)).signum();
        let bias = difference.bias() * variable.scale() * sign;
        Self { bias, max_relative_error: difference.max_relative_error, before, after }
    }

    pub fn cells(&self) -> [String; 5] {
        let change = |spell: fn(Values) -> String| match [self.before, self.after].map(spell) {
            [before, after] if before == after => before,
            [before, after] => format!("{before} to {after}"),
        };
        [
            rounded(self.bias, 2),
            number(self.max_relative_error),
            change(|it| rounded(it.min, 6)),
            change(|it| rounded(it.max, 6)),
            change(|it| it.zeros.to_string()),
        ]
    }
}
