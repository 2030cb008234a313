//! How far one value may move.

use crate::decimal::{decade, power_of_ten};

/// A value may move by the greater of the two amounts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tolerance {
    /// The same for all values.
    pub abs: f64,
    /// One that grows with the value.
    pub relative: Option<Relative>,
}

/// An error bound that grows with the value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relative {
    /// This part of the value, as `pw_rel` asks.
    Part(f64),
    /// Half a unit in the last of so many significant decimal digits, as `digits` asks.
    Digits(u8),
}

impl Tolerance {
    /// The same distance for all values.
    pub fn abs(abs: f64) -> Self {
        Self { abs, relative: None }
    }

    /// How far this value may move.
    #[inline(always)]
    pub fn at(self, value: f64) -> f64 {
        let relative = match self.relative {
            Some(Relative::Part(part)) => part * value.abs(),
            Some(Relative::Digits(digits)) if value != 0.0 => {
                let exponent = decade(value.abs()) + 1 - i32::from(digits);
                // Only these powers are exact. Any other may have been rounded up.
                let (unit, is_exact) = (power_of_ten(exponent), (0..=22).contains(&exponent));
                0.5 * if is_exact { unit } else { unit.next_down() }
            }
            _ => 0.0,
        };
        if relative > self.abs { relative } else { self.abs }
    }
}
