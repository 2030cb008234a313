//! The values of a child's option, on a scale along which its effect is about even.

use h5zwasm_sdk::{Child, Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Whole,
    Linear,
    Logarithmic,
}

#[derive(Clone, Copy)]
pub struct Axis {
    scale: Scale,
    low: f64,
    high: f64,
    /// An error bound has no ends worth trying, so its search starts from this and goes outward.
    pub guess: Option<f64>,
}

impl Axis {
    /// None if the child has no such option.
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
        let [low, high] = [1e-18 * magnitude, 64.0 * magnitude].map(|end| self.nearest(end));
        let low = low.min(self.nearest(guess));
        Self { low, high, guess: Some(guess.clamp(low, high)), ..self }
    }

    /// A value to plan with.
    pub fn sample(&self) -> f64 {
        self.nearest(self.guess.unwrap_or(self.high))
    }

    pub fn position(&self, value: f64) -> f64 {
        if self.scale == Scale::Logarithmic { value.ln() } else { value }
    }

    pub fn value_at(&self, position: f64) -> f64 {
        self.nearest(if self.scale == Scale::Logarithmic { position.exp() } else { position })
    }

    pub fn ends(&self) -> [f64; 2] {
        [self.low, self.high]
    }

    /// Positions that are this close count as neighbours.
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
