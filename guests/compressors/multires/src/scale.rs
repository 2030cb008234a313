//! From values to the whole numbers that are predicted and quantized, and back.
//!
//! A value becomes its distance from an origin in `unit`s, and the quantizer's step is an odd count
//! of units. The two roundings then add up to exactly half a step. All that the decoder repeats is
//! integer arithmetic, and the same code serves every type.
//!
//! To keep zeros, the numbers next to zero are spread out before they are coded. The decoder takes
//! all that lies within the `gap` for zero, and moves the rest back.

use h5zwasm_field::bytes::sound;
use h5zwasm_predict::ROUNDER;
use h5zwasm_sdk::Result;

use crate::coder::{Coder, Number};
use crate::grid::{Extents, Grid};
use crate::survey::Survey;
use crate::value::Value;

/// The step for floats, if the range allows. Predictions are rounded to units, so it should be many.
const FINE_STEP: f64 = 127.0;
/// The greatest range in units, and the greatest step. Sums of a few such numbers fit 32 bits.
const MAX_UNITS: f64 = (1 << 28) as f64;
/// The bits of a unit that are stored: those of its exponent, and 12 of its mantissa.
const UNIT_BITS: u32 = 23;

#[derive(Clone, Copy)]
pub struct Scale<T> {
    /// No decoded value lies outside this.
    range: [T; 2],
    /// Whether the origin is zero. Otherwise it is the least value.
    keeps_zero: bool,
    pub unit: f64,
    pub step: i32,
    gap: i32,
    /// How many bits below the unit each value has stored as they are, if its range is too wide.
    pub plain: u32,
}

impl<T: Value> Scale<T> {
    /// For a quantizer that keeps this bound.
    pub fn new(&Survey { range, has_zeros, .. }: &Survey<T>, abs: f64) -> Self {
        let span = range[1].above(range[0]);
        let [low, high] = range.map(|end| T::spacing(end.wide().abs()));
        let is_even = T::FLOAT.is_none()
            || low == high && (range[0] > T::zeroed()) == (range[1] > T::zeroed()) && !has_zeros;
        // Where the type's values are evenly spaced, they can be counted without rounding.
        let (mut unit, mut step) = (
            low,
            2.0 * (abs * (1.0 - f64::EPSILON * f64::from(T::FLOAT.is_some())) / low).floor() + 1.0,
        );
        if !is_even || step > if T::FLOAT.is_some() { 32.0 * FINE_STEP } else { MAX_UNITS } {
            // Rounding to the type adds half of its spacing at most, and never more than the error.
            let rounding = low.max(high) * if size_of::<T>() == 8 { 2.0 } else { 0.51 };
            let width = 2.0 * (abs - rounding).max(abs / 2.0).min(1e300) * (1.0 - 1e-6);
            step = (((MAX_UNITS * (width / span)).min(FINE_STEP) - 1.0) / 2.0).floor().max(0.0)
                * 2.0
                + 1.0;
            unit = f64::from_bits(
                (width / step).max(f64::MIN_POSITIVE).to_bits() >> (63 - UNIT_BITS)
                    << (63 - UNIT_BITS),
            );
        }
        let mut plain = 0;
        while span / unit > MAX_UNITS {
            // A wider unit keeps the bound as long as the step shrinks with it.
            (unit, plain) = (2.0 * unit, plain + u32::from(step == 1.0));
            step = (((step / 2.0 - 1.0) / 2.0).floor() * 2.0 + 1.0).max(1.0);
        }
        let step = step as i32;
        Self {
            range,
            keeps_zero: has_zeros,
            unit,
            step,
            gap: if has_zeros { step / 2 } else { 0 },
            plain,
        }
    }

    /// What a decoder starts from.
    pub fn unknown() -> Self {
        Self { range: [T::zeroed(); 2], keeps_zero: false, unit: 0.0, step: 1, gap: 0, plain: 0 }
    }

    /// The same with another gap, for a coder whose errors are not those of the quantizer.
    pub fn with_gap(self, gap: i32) -> Self {
        Self { gap: if self.keeps_zero { gap } else { 0 }, ..self }
    }

    pub fn code(self, coder: &mut impl Coder) -> Result<Self> {
        let range =
            self.range.map(|end| T::of_bits(coder.long(8 * size_of::<T>() as u32, end.bits())));
        let unit = f64::from_bits(
            coder.long(UNIT_BITS, self.unit.to_bits() >> (63 - UNIT_BITS)) << (63 - UNIT_BITS),
        );
        let keeps_zero = coder.bits(1, self.keeps_zero.into()) == 1;
        let mut number = |value| coder.number(&mut Number::default(), value);
        let (half, plain) = (number(self.step as u32 / 2), number(self.plain));
        let gap = if keeps_zero { number(self.gap as u32) } else { 0 };
        sound(
            range[0] <= range[1]
                && unit.is_normal()
                && half.max(gap) <= MAX_UNITS as u32
                && plain <= 63,
        )?;
        Ok(Self { range, keeps_zero, unit, step: 2 * half as i32 + 1, gap: gap as i32, plain })
    }

    fn origin(&self) -> T {
        if self.keeps_zero { T::zeroed() } else { self.range[0] }
    }

    /// The factor from a unit to what the plain bits count.
    fn fineness(&self) -> f64 {
        (1_u64 << self.plain) as f64
    }

    /// The numbers for the values, and their plain bits if there are any. Those of masked values
    /// mean nothing.
    #[inline(never)]
    pub fn to_grid(self, values: &[T], extents: Extents) -> (Grid, Vec<u64>) {
        let (mut grid, origin, per_unit) = (Grid::zeroed(extents), self.origin(), 1.0 / self.unit);
        if self.plain > 0 {
            let fine = |value: &T| {
                (value.above(origin) * per_unit * self.fineness()).round_ties_even() as i128
            };
            grid.data
                .iter_mut()
                .zip(values)
                .for_each(|(it, value)| *it = (fine(value) >> self.plain) as i32);
            return (
                grid,
                values.iter().map(|value| fine(value) as u64 & ((1 << self.plain) - 1)).collect(),
            );
        }
        for (number, value) in grid.data.iter_mut().zip(values) {
            let units = (value.above(origin) * per_unit + ROUNDER).to_bits() as i32;
            *number = units.wrapping_add(units.max(-self.gap).min(self.gap));
        }
        (grid, Vec::new())
    }

    /// Undoes [`Self::to_grid`].
    #[inline(never)]
    pub fn restore(self, grid: &Grid, plain: &[u64], values: &mut [T]) {
        let (origin, [least, greatest]) = (self.origin(), self.range);
        let value = |units: f64| {
            let value = origin.plus(units * self.unit);
            let value = if value < least { least } else { value };
            if value > greatest { greatest } else { value }
        };
        if self.plain > 0 {
            for ((out, number), plain) in values.iter_mut().zip(&grid.data).zip(plain) {
                *out = value(f64::from(*number) + *plain as f64 / self.fineness());
            }
            return;
        }
        for (out, number) in values.iter_mut().zip(&grid.data) {
            *out = value((number - (*number).max(-self.gap).min(self.gap)).into());
        }
    }
}
