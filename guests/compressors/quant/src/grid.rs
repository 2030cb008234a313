//! Linear quantization: from values to their indices on a uniform grid, and back.
//!
//! A value's index is the nearest integer to `value / step`. With a step of up to twice the bound,
//! the grid point lies within the bound. Rounding can spoil that for floats, so each is checked,
//! and those that fail go to [`crate::exact`]. `cuda/grid.cuh` must compute the same bits.

use bytemuck::Pod;
use half::f16;

/// An element type that can be quantized. Its step is passed as a u64: the bits of an f64 for
/// floats, and otherwise the number.
pub trait Value: Pod + PartialEq {
    /// Whether an index may need more than 32 bits.
    const WIDE: bool = size_of::<Self>() == 8;
    /// For a float, the stored bits of its mantissa.
    const MANTISSA: Option<u32> = None;

    /// A float's value.
    fn wide(self) -> f64 {
        f64::NAN
    }

    /// The widest step that keeps the bound.
    fn step(abs: f64) -> u64;
    /// The nearest index, its value, and whether that keeps the bound.
    fn snap(self, step: u64, abs: f64) -> (i64, Self, bool);
    /// The value of the grid point with this index.
    fn at(index: i64, step: u64) -> Self;
}

/// The step for floats: at most `2 * abs`, cut to 7 significant bits. Its multiples then need no
/// rounding unless the index is huge, and rounding would push values that lie midway past the
/// bound. The cut narrows the step by less than one part in 64.
fn float_step(abs: f64, least: f64, greatest: f64) -> u64 {
    (2.0 * abs).clamp(least, greatest).to_bits() >> 46 << 46
}

/// Implements [`Value`] for a float. `MAGIC` is 1.5 times 2 to the power of the mantissa's bits.
/// Adding it rounds a float to an integer, and leaves that in the low bits of the sum.
macro_rules! floats {
    ($($type:ty, $bits:ty, $magic:expr, $limit:expr;)*) => {$(
        impl Value for $type {
            const MANTISSA: Option<u32> = Some(<$type>::MANTISSA_DIGITS - 1);

            fn wide(self) -> f64 {
                self.into()
            }

            fn step(abs: f64) -> u64 {
                float_step(abs, <$type>::MIN_POSITIVE.into(), (<$type>::MAX / 2.0).into())
            }

            #[inline(always)]
            fn snap(self, step: u64, abs: f64) -> (i64, Self, bool) {
                const MAGIC: $type = $magic;
                let step = f64::from_bits(step) as $type;
                // One step down covers the rounding of the bound, and that of the difference.
                let bound = (abs as $type).next_down();
                let sum = self / step + MAGIC;
                let index = (sum.to_bits() as $bits).wrapping_sub(MAGIC.to_bits() as $bits);
                let snapped = (sum - MAGIC) * step;
                let error = (snapped - self).abs();
                // A tie is exact, and so within the bound if the step is.
                let is_close = (error <= bound) | (error == step / 2.0) & (f64::from(step) <= 2.0 * abs);
                (index.into(), snapped, is_close & (index.unsigned_abs() < $limit))
            }

            #[inline(always)]
            fn at(index: i64, step: u64) -> Self {
                index as $bits as $type * f64::from_bits(step) as $type
            }
        }
    )*};
}
// The last column limits the index. Below it `MAGIC` rounds correctly, and snapping a snapped value
// gives the same index.
floats! {
    f32, i32, 12_582_912.0, 1 << 22;
    f64, i64, h5zwasm_predict::ROUNDER, 1 << 51;
}

impl Value for f16 {
    const MANTISSA: Option<u32> = Some(f16::MANTISSA_DIGITS - 1);

    fn wide(self) -> f64 {
        self.into()
    }

    fn step(abs: f64) -> u64 {
        // Every half float is a multiple of the least one.
        float_step(abs, f16::MIN_POSITIVE_SUBNORMAL.into(), f16::MAX.into())
    }

    fn snap(self, step: u64, abs: f64) -> (i64, Self, bool) {
        let index_of =
            |value: Self| (value.to_f64() / f64::from_bits(step)).round_ties_even() as i32;
        let snapped = Self::at(index_of(self).into(), step);
        let stays = Self::at(index_of(snapped).into(), step) == snapped;
        (index_of(self).into(), snapped, stays && (snapped.to_f64() - self.to_f64()).abs() <= abs)
    }

    fn at(index: i64, step: u64) -> Self {
        // The product is exact, so this rounds once.
        Self::from_f64(f64::from(index as i32) * f64::from_bits(step))
    }
}

/// Implements [`Value`] for integers. The step is odd, so each grid point covers the same whole
/// distance on both sides, and no value can miss the bound.
macro_rules! integers {
    ($($type:ty, $index:ty, $wide:ty;)*) => {$(
        impl Value for $type {
            fn step(abs: f64) -> u64 {
                2 * (abs as u64).min(<$type>::MAX as u64 / 2) + 1
            }

            #[inline(always)]
            fn snap(self, step: u64, _: f64) -> (i64, Self, bool) {
                let index = match step {
                    1 => self as i64,
                    _ => (self as $wide + (step / 2) as $wide).div_euclid(step as $wide) as i64,
                };
                (index, Self::at(index, step), true)
            }

            #[inline(always)]
            fn at(index: i64, step: u64) -> Self {
                let value = (index as $index as $wide).wrapping_mul(step as $wide);
                value.clamp(Self::MIN as $wide, Self::MAX as $wide) as Self
            }
        }
    )*};
}
integers! {
    u8, i32, i32; i8, i32, i32; u16, i32, i32; i16, i32, i32;
    u32, u32, i64; i32, i32, i64; u64, u64, i128; i64, i64, i128;
}

/// The grid indices of a block, as the 32-bit words that the coders take.
pub struct Indices {
    /// The low 32 bits of each index.
    pub low: Vec<u32>,
    /// What each index has beyond its low word as a signed number. Empty if that is always zero.
    pub high: Vec<u32>,
    /// For each place, whether its value must be stored exactly. Empty if none must.
    pub exact: Vec<bool>,
}

/// Quantizes a block's values, and marks those that the grid can't keep.
pub fn snap<T: Value>(values: &[T], step: u64, abs: f64, fill: Option<T>) -> Indices {
    let (has_fill, fill) = (fill.is_some(), fill.unwrap_or(T::zeroed()));
    let one = |value: T| {
        let (index, snapped, is_close) = value.snap(step, abs);
        // A valid value that turned into the fill value would pass for missing.
        (index, is_close & !(has_fill & ((value == fill) | (snapped == fill))))
    };
    // This loop is the usual case, and simple enough to run on SIMD.
    let (mut low, mut misses, mut beyond) = (vec![0; values.len()], 0_u32, 0);
    for (low, value) in low.iter_mut().zip(values) {
        let (index, is_kept) = one(*value);
        *low = index as u32;
        misses |= u32::from(!is_kept);
        beyond |= if T::WIDE && is_kept { high_word(index) } else { 0 };
    }
    let all = |wanted: bool| {
        values.iter().take(if wanted { values.len() } else { 0 }).map(|value| one(*value))
    };
    let high = all(beyond != 0).map(|(index, _)| high_word(index)).collect();
    Indices { low, high, exact: all(misses != 0).map(|(_, is_kept)| !is_kept).collect() }
}

pub fn high_word(index: i64) -> u32 {
    (index.wrapping_sub((index as i32).into()) >> 32) as u32
}

/// Turns the words of [`Indices`] into the values of their grid points.
pub fn restore<T: Value>(low: &[u32], high: &[u32], step: u64, values: &mut [T]) {
    let lows = values.iter_mut().zip(low).map(|(value, low)| (value, i64::from(*low as i32)));
    if high.is_empty() {
        lows.for_each(|(value, index)| *value = T::at(index, step));
    } else {
        lows.zip(high).for_each(|((value, low), high)| {
            *value = T::at(low.wrapping_add(i64::from(*high) << 32), step)
        });
    }
}
