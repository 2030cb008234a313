//! Scales: grids whose points are evenly spaced near zero, and may spread out further on.
//!
//! Each point has a whole number as its index, and each value belongs to the cell of the nearest
//! point. Only operations that IEEE 754 defines exactly are used, so all platforms get the same
//! bits.

use crate::decimal::{decade, power_of_ten};

/// Adding this to a number below 2^51 rounds it to a whole one, which is then in the sum's low
/// bits. Unlike `round`, that runs on any CPU's SIMD.
const ROUNDER: f64 = (3_u64 << 51) as f64;
const ONE_THIRD: f64 = 1.0 / 3.0;

/// The greatest magnitude of an index.
pub const MAX_INDEX: f64 = (1_u64 << 50) as f64;

/// The points of a grid, which is symmetric about zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    /// The distance between the evenly spaced points.
    pub step: f64,
    /// With none, all points are evenly spaced.
    pub tail: Option<Tail>,
}

/// The points that lie beyond the evenly spaced ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tail {
    /// The index of the last evenly spaced point.
    pub knee: f64,
    /// The number on the curve that the knee takes the place of.
    pub offset: f64,
    /// How they spread out.
    pub curve: Curve,
}

/// A rising function from magnitudes to numbers, with a point at each whole number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Curve {
    /// Nearly the binary logarithm, in steps of so many octaves.
    ///
    /// Within an octave, 2^f is replaced by the parabola ((f + 1)^2 + 2) / 3. That joins the next
    /// octave's with the same slope, and its inverse takes only a square root. It needs 2% more
    /// points than the true logarithm, whose bits would differ between platforms.
    Logarithmic(f64),
    /// The numbers that have so many significant decimal digits.
    Decimal(u8),
}

#[inline(always)]
fn rounded(number: f64) -> f64 {
    number + ROUNDER - ROUNDER
}

impl Curve {
    /// The greatest growth of the natural logarithm of a magnitude, for each octave of the curve.
    pub const STEEPEST: f64 = 0.7072;

    /// The number of the point that is nearest to a normal, positive magnitude.
    #[inline(always)]
    pub fn nearest(self, magnitude: f64) -> f64 {
        rounded(match self {
            Self::Logarithmic(octaves) => {
                let bits = magnitude.to_bits();
                let exponent = f64::from_bits(ROUNDER.to_bits() | bits >> 52) - (ROUNDER + 1024.0);
                let mantissa = f64::from_bits(bits << 12 >> 12 | 1_f64.to_bits());
                (exponent + (3.0 * mantissa - 2.0).sqrt()) * octaves.recip()
            }
            Self::Decimal(digits) => {
                let (least, decade) = (power_of_ten(i32::from(digits) - 1), decade(magnitude));
                let significand = shifted(magnitude, i32::from(digits) - 1 - decade);
                // Rounding comes first, since the sum may have no bits left for a fraction.
                f64::from(decade) * 9.0 * least + (rounded(significand) - least)
            }
        })
    }

    fn magnitude(self, number: f64) -> f64 {
        match self {
            Self::Logarithmic(octaves) => {
                let position = (number * octaves).clamp(-1022.0, 1024.0);
                let exponent = position.floor().min(1023.0);
                let base = position - exponent + 1.0;
                let power = f64::from_bits(((exponent + 1023.0) as u64) << 52);
                power * ((base * base + 2.0) * ONE_THIRD)
            }
            Self::Decimal(digits) => {
                let least = power_of_ten(i32::from(digits) - 1);
                let decade = (number / (9.0 * least)).floor();
                let significand = least + (number - decade * 9.0 * least);
                shifted(significand, decade.clamp(-400.0, 400.0) as i32 + 1 - i32::from(digits))
            }
        }
    }
}

/// The number times 10^`places`. Dividing by an exact power gives the f64 nearest to the decimal.
#[inline(always)]
fn shifted(number: f64, places: i32) -> f64 {
    if places < 0 { number / power_of_ten(-places) } else { number * power_of_ten(places) }
}

impl Scale {
    /// Replaces each value by the index of its cell. That of a value which is out of reach is
    /// [`MAX_INDEX`], or lies beyond the other values'.
    #[inline(always)]
    pub fn locate(self, values: &mut [f64]) {
        // Each kind of scale gets a loop of its own, so that the loops run on SIMD.
        match self.tail {
            None => self.locate_with(None, values),
            Some(tail @ Tail { curve: Curve::Logarithmic(_), .. }) => {
                self.locate_with(Some(tail), values)
            }
            Some(tail) => self.locate_with(Some(tail), values),
        }
    }

    #[inline(always)]
    fn locate_with(self, tail: Option<Tail>, values: &mut [f64]) {
        for value in values {
            let magnitude = value.abs();
            let mut index = rounded(magnitude * self.step.recip());
            if let Some(Tail { knee, offset, curve }) = tail {
                let (near, far) =
                    (if index < knee { index } else { knee }, curve.nearest(magnitude) - offset);
                // With no evenly spaced point but zero, the cell of zero has all that is under a
                // step.
                let end = self.step * knee.max(1.0);
                index =
                    if magnitude < end { near } else { knee + if far < 0.0 { 0.0 } else { far } };
            }
            *value = if index < MAX_INDEX { index } else { MAX_INDEX }.copysign(*value);
        }
    }

    /// The index of one value's cell.
    pub fn index(self, value: f64) -> f64 {
        let mut values = [value];
        self.locate(&mut values);
        values[0]
    }

    /// The point with this index. One that isn't whole gives a place between two points.
    pub fn point(self, index: f64) -> f64 {
        let magnitude = match self.tail {
            Some(Tail { knee, offset, curve }) if index.abs() > knee => {
                curve.magnitude(index.abs() - knee + offset)
            }
            _ => index.abs() * self.step,
        };
        if index < 0.0 { -magnitude } else { magnitude }
    }
}
