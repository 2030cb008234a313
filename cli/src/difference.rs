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
    valid: RangeInclusive<f64>,
    markers: Vec<Vec<u8>>,
    squares: f64,
    count: u64,
    low: f64,
    high: f64,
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
            low: f64::INFINITY,
            high: f64::NEG_INFINITY,
        }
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
            (self.low, self.high) = (self.low.min(value), self.high.max(value));
            self.count += 1;
            if old != new {
                // Large integers can differ and still round to one float.
                let error = if value == other { 1.0 } else { (value - other).abs() };
                self.max_error = self.max_error.max(error);
                self.squares += error * error;
                self.crossed +=
                    u64::from(self.valid.contains(&value) != self.valid.contains(&other));
            }
        }
    }

    /// The range of the originals.
    pub fn range(&self) -> f64 {
        (self.high - self.low).max(0.0)
    }

    /// In decibels. There is none for values that are exact, or all the same.
    pub fn psnr(&self) -> Option<f64> {
        let noise = (self.squares / self.count as f64).sqrt();
        Some(20.0 * (self.range() / noise).log10()).filter(|psnr| psnr.is_finite())
    }
}
