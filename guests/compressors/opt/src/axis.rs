//! The range of a child's option, on a scale along which its effect is about even.
//!
//! The search works on positions along that scale. For an error bound, a position is the value's
//! logarithm, since each halving of the bound costs about one more bit for each value.

use h5zwasm_sdk::{Child, Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Whole,
    Linear,
    Logarithmic,
}

/// The values of one child's option that the search may try.
#[derive(Clone, Copy)]
pub struct Axis {
    scale: Scale,
    low: f64,
    high: f64,
    /// Where the search for an error bound starts, to go outward: its ends are not worth trying.
    /// None for any other option.
    pub guess: Option<f64>,
}

impl Axis {
    /// The axis for a child's option within `min` and `max`, or none if it has no such option.
    pub fn of(
        child: &Child,
        name: &str,
        min: Option<f64>,
        max: Option<f64>,
    ) -> Result<Option<Self>> {
        let Some(own) = child.numeric_option(name)? else { return Ok(None) };
        let is_bound = name == "abs" && !own.is_integer;
        let ends = is_bound.then_some([f64::MIN_POSITIVE, f64::MAX]);
        let low = [min, own.min, ends.map(|it| it[0])].into_iter().flatten().reduce(f64::max);
        let high = [max, own.max, ends.map(|it| it[1])].into_iter().flatten().reduce(f64::min);
        let refuse = |why| {
            Err(Error::bad_option(format_args!("`{name}` of its child `{}` {why}", child.name())))
        };
        let Some((low, high)) = low.zip(high) else {
            return refuse("has no limits; give `min` and `max`");
        };
        let (scale, low, high) = match own.is_integer {
            true => (Scale::Whole, low.ceil(), high.floor()),
            false if low > 0.0 => (Scale::Logarithmic, low, high),
            false => (Scale::Linear, low, high),
        };
        if low > high {
            return refuse("has no value from `min` to `max`");
        }
        Ok(Some(Self { scale, low, high, guess: is_bound.then_some(1.0) }))
    }

    /// Narrows an error bound to what can make a difference for values of that magnitude.
    pub fn for_data(self, guess: f64, magnitude: f64) -> Self {
        if self.guess.is_none() {
            return self;
        }
        // The low end is below an f64's precision at that magnitude, and the high end is far beyond
        // all values, even for a coder that uses little of its bound.
        let [low, high] = [1e-18 * magnitude, 64.0 * magnitude].map(|end| self.nearest(end));
        let low = low.min(self.nearest(guess));
        Self { low, high, guess: Some(guess.clamp(low, high)), ..self }
    }

    /// A valid value of the option, with which to plan the child.
    pub fn sample(&self) -> f64 {
        self.nearest(self.guess.unwrap_or(self.high))
    }

    pub fn position(&self, value: f64) -> f64 {
        if self.scale == Scale::Logarithmic { value.ln() } else { value }
    }

    pub fn value_at(&self, position: f64) -> f64 {
        self.nearest(if self.scale == Scale::Logarithmic { position.exp() } else { position })
    }

    /// Up to `count` values that are evenly spaced, from one end to the other.
    pub fn spread(&self, count: usize) -> Vec<f64> {
        let [from, to] = [self.low, self.high].map(|end| self.position(end));
        let inner = (1..count - 1)
            .map(|at| self.value_at(from + (to - from) * at as f64 / (count - 1) as f64));
        let mut values: Vec<_> = [self.low].into_iter().chain(inner).chain([self.high]).collect();
        values.dedup();
        values
    }

    /// The distance within which two positions aren't worth telling apart. A finer one costs more
    /// rounds. On the logarithmic scale it is 1.2% of a bound, or about 0.1 dB of PSNR.
    pub fn resolution(&self) -> f64 {
        match self.scale {
            Scale::Whole => 1.0,
            Scale::Linear => (self.high - self.low) / 1000.0,
            Scale::Logarithmic => 0.012,
        }
    }

    fn nearest(&self, value: f64) -> f64 {
        (if self.scale == Scale::Whole { value.round() } else { value }).clamp(self.low, self.high)
    }
}
