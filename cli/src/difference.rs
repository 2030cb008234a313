//! How far decoded numbers are from their originals.

use std::ops::RangeInclusive;

use h5zwasm::Element;
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;

/// Special values are NaN, the infinities and the markers for no data. They count towards neither
/// the errors nor the range.
#[derive(Clone)]
pub struct Difference {
    /// Values whose bits differ.
    pub changed: u64,
    /// Values that were special and have changed, or have become special.
    pub spoilt: u64,
    /// Values that have left the valid range, or entered it.
    pub crossed: u64,
    pub max_error: f64,
    /// As a part of the original value, where that isn't zero.
    pub max_relative_error: f64,
    /// The least and the greatest value, of the originals and of the decoded ones.
    pub extremes: [[f64; 2]; 2],
    /// Among the originals, and among the decoded ones.
    pub zeros: [u64; 2],
    valid: RangeInclusive<f64>,
    markers: Vec<Vec<u8>>,
    /// The stored value whose physical one is zero.
    zero: f64,
    sum: f64,
    squares: f64,
    count: u64,
}

impl Difference {
    pub fn new(markers: Vec<Vec<u8>>) -> Self {
        Self {
            changed: 0,
            spoilt: 0,
            crossed: 0,
            max_error: 0.0,
            valid: f64::NEG_INFINITY..=f64::INFINITY,
            markers,
            squares: 0.0,
            count: 0,
            zero: 0.0,
            sum: 0.0,
            max_relative_error: 0.0,
            extremes: [[f64::INFINITY, f64::NEG_INFINITY]; 2],
            zeros: [0; 2],
        }
    }

    /// For values that become physical ones through this function, which must be linear.
    pub fn with_unpacking(self, unpack: impl Fn(f64) -> f64) -> Self {
        let offset = unpack(0.0);
        Self { zero: -offset / (unpack(1.0) - offset), ..self }
    }

    pub fn with_valid_range(self, range: Option<RangeInclusive<f64>>) -> Self {
        Self { valid: range.unwrap_or(self.valid), ..self }
    }

    /// Both arrays are little-endian.
    pub fn add(&mut self, element: Element, original: &[u8], decoded: &[u8]) {
        with_number!(element, T => self.add_numbers::<T>(original, decoded), else ());
    }

    fn add_numbers<T: Number>(&mut self, original: &[u8], decoded: &[u8]) {
        let markers: Vec<T> = self.markers.iter().map(|marker| T::read(marker)).collect();
        let is_special = |value: T| !value.to_f64().is_finite() || markers.contains(&value);
        for (old, new) in original.chunks_exact(T::SIZE).zip(decoded.chunks_exact(T::SIZE)) {
            let (is_same, old, new) = (old == new, T::read(old), T::read(new));
            let (value, other) = (old.to_f64(), new.to_f64());
            self.changed += u64::from(!is_same);
            if is_special(old) || is_special(new) {
                self.spoilt += u64::from(old != new && !(value.is_nan() && other.is_nan()));
                continue;
            }
            for (side, value) in [value, other].into_iter().enumerate() {
                let [low, high] = self.extremes[side];
                self.extremes[side] = [low.min(value), high.max(value)];
                self.zeros[side] += u64::from(value == self.zero);
            }
            self.count += 1;
            if old != new {
                // Large integers can differ and still round to one float.
                let error = if value == other { 1.0 } else { (value - other).abs() };
                self.max_error = self.max_error.max(error);
                if value != self.zero {
                    self.max_relative_error =
                        self.max_relative_error.max(error / (value - self.zero).abs());
                }
                self.sum += other - value;
                self.squares += error * error;
                self.crossed +=
                    u64::from(self.valid.contains(&value) != self.valid.contains(&other));
            }
        }
    }

    /// The range of the originals.
    pub fn range(&self) -> f64 {
        let [low, high] = self.extremes[0];
        (high - low).max(0.0)
    }

    /// The mean of the decoded values less that of the originals.
    pub fn bias(&self) -> f64 {
        self.sum / self.count as f64
    }

    /// In decibels. There is none for values that are exact, or all the same.
    pub fn psnr(&self) -> Option<f64> {
        let noise = (self.squares / self.count as f64).sqrt();
        Some(20.0 * (self.range() / noise).log10()).filter(|psnr| psnr.is_finite())
    }
}
