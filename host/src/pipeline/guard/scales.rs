//! Choosing the scale whose cells are as wide as a tolerance allows.
//!
//! The points depend on the tolerance and the type alone, and never on the data. So a value that
//! has been moved to a point stays there, however often it is written again.

use h5zwasm_format::Element;
use h5zwasm_format::decimal::{decade, power_of_ten};
use h5zwasm_format::frame::Grid;
use h5zwasm_format::frame::scale::{Curve, MAX_INDEX, Scale, Tail};
use h5zwasm_format::tolerance::{Relative, Tolerance};

/// The least magnitude that a float's scale reaches, and how much rounding to the type can change a
/// value, as a part of it. Smaller values are stored exactly.
fn limits(element: Element) -> Option<[f64; 2]> {
    match element {
        Element::F16 => Some([1.0 / 16384.0, 1.0 / 2048.0]),
        Element::F32 => Some([f32::MIN_POSITIVE.into(), f64::from(f32::EPSILON) / 2.0]),
        // Room is left for shifting by 19 decimal digits, and for the roundings of the curve
        // itself.
        Element::F64 => Some([1e-280, 16.0 * f64::EPSILON]),
        _ => None,
    }
}

/// The least magnitude that isn't in the cell of zero, for a scale that has no evenly spaced
/// points.
pub(super) fn floor(element: Element, tolerance: Tolerance) -> Option<f64> {
    let [least, _] = limits(element)?;
    (tolerance.relative.is_some() && tolerance.abs < least).then_some(least)
}

/// The greatest magnitude that is worth a code. Beyond it, points would be finer than the type.
pub(super) fn reach(element: Element, tolerance: Tolerance) -> f64 {
    let points = if element == Element::F32 { f64::from(1 << 23) } else { MAX_INDEX };
    match tolerance.relative {
        Some(_) => f64::MAX,
        None => (points * Grid::new(element, tolerance.abs).step()).min(f64::MAX),
    }
}

/// With a [`floor`], the index 1 goes to `smallest`, so that no codes lie unused around zero.
pub(super) fn scale(element: Element, tolerance: Tolerance, smallest: f64) -> Scale {
    let step = Grid::new(element, tolerance.abs).step();
    let Some(relative) = tolerance.relative else { return Scale { step, tail: None } };
    let (curve, handover) = match relative {
        Relative::Part(part) => {
            // Rounding an integer moves it by half a unit. From the handover on, that is at most a
            // quarter of the tolerance.
            let (left, abs) = match limits(element) {
                Some([_, rounding]) => {
                    ((part - rounding * (1.0 + part)).max(part / 4.0), tolerance.abs)
                }
                None => (0.75 * part, tolerance.abs.max(2.0)),
            };
            // This is just under ln(1 + left), without a logarithm that differs between platforms.
            let half_cell = left / (1.0 + left / 2.0);
            let octaves = (2.0 * half_cell / Curve::STEEPEST).max(f64::MIN_POSITIVE);
            (Curve::Logarithmic(octaves), abs / part)
        }
        Relative::Digits(digits) => {
            // The first decade whose last digit is worth a step.
            let unit = decade(step.next_down()) + 1;
            (Curve::Decimal(digits), power_of_ten(unit + i32::from(digits) - 1))
        }
    };
    let (step, knee, offset) = match floor(element, tolerance) {
        Some(least) => (least, 0.0, curve.nearest(smallest) - 1.0),
        None => {
            let knee = (handover / step).ceil();
            // The first point of the curve that counts must lie beyond the knee.
            (step, knee, curve.nearest(knee * step))
        }
    };
    let is_in_reach = knee < MAX_INDEX && offset.abs() < MAX_INDEX && (knee * step).is_finite();
    Scale { step, tail: is_in_reach.then_some(Tail { knee, offset, curve }) }
}
