//! The grid that makes any error-bounded compressor rewrite-stable.
//!
//! Values are snapped to it, and the compressor is held to under half a step. Snapping what it
//! decodes then gives the snapped values again, and so does every later rewrite.

use crate::number::Number;
use crate::{Element, with_number};

/// The multiples of one number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Grid {
    pub(super) step: f64,
}

impl Grid {
    /// A grid that has a point within `abs` of every value.
    pub fn new(element: Element, abs: f64) -> Self {
        // With 7 significant bits, its multiples need no rounding, which could break the bound.
        let short = |step: f64| {
            f64::from_bits(step.min(f64::MAX).to_bits() >> 46 << 46).max(f64::MIN_POSITIVE)
        };
        Self {
            step: if element.is_float() {
                short(2.0 * abs)
            } else {
                2.0 * abs.min(1e15).floor() + 1.0
            },
        }
    }

    /// The distance between its points.
    pub fn step(self) -> f64 {
        self.step
    }

    /// The error bound that keeps a compressor's values nearest to their own points.
    pub fn slack(self) -> f64 {
        0.499 * self.step
    }

    /// The point that is nearest to a value.
    pub fn snap<T: Number>(self, value: T) -> T {
        // Adding zero makes -0 and 0 one point.
        T::from_f64((value.to_f64() / self.step).round_ties_even() * self.step + 0.0)
    }

    /// Snaps every value of a decoded block. One that isn't finite counts as zero.
    pub fn snap_all(self, element: Element, block: &mut [u8]) {
        with_number!(element, T => {
            for place in block.chunks_exact_mut(T::SIZE) {
                let value = Some(T::read(place)).filter(|value| value.to_f64().is_finite());
                place.copy_from_slice(self.snap(value.unwrap_or(<T as Number>::from_f64(0.0))).bytes().as_ref());
            }
        }, else {});
    }
}
