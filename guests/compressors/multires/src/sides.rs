//! Thresholds: on which side of each the values near it lie.
//!
//! The host would round to a grid that has an edge at the threshold, and so pay for all the grid's
//! other contours too. This pays for the one.

use h5zwasm_field::bytes::sound;
use h5zwasm_sdk::Result;

use crate::coder::{Coder, Flag, Number};
use crate::grid::{Extents, Grid};
use crate::value::Value;

/// As many as a spec may have.
pub const MAX_THRESHOLDS: u32 = 64;
/// The classes of a decoded value's distance from a threshold, on each side.
const DISTANCES: usize = 5;

/// 0 below the threshold, 1 at it, and 2 above it. NaN counts as below.
#[inline(always)]
fn side<T: Value>(value: T, threshold: T) -> usize {
    usize::from(value >= threshold) + usize::from(value > threshold)
}

/// Moves the decoded `values` to the sides that their `source` has. The encoder gives the ascending
/// `thresholds` and its bound.
pub fn code<T: Value>(
    coder: &mut impl Coder,
    (thresholds, abs): (&[T], f64),
    (extents, mask): (Extents, Option<&Grid>),
    source: &[T],
    values: &mut [T],
) -> Result<()> {
    let count = coder.number(&mut Number::default(), thresholds.len() as u32);
    if count == 0 {
        return Ok(());
    }
    sound(count <= MAX_THRESHOLDS)?;
    let reach = f64::from_bits(coder.long(64, abs.to_bits()));
    let given = |nth| thresholds.get(nth).map_or(0, |it: &T| it.bits());
    let read = |nth| T::of_bits(coder.long(8 * size_of::<T>() as u32, given(nth)));
    let thresholds: Vec<T> = (0..count as usize).map(read).collect();
    let strides = [0, 1, 2].map(|axis| extents.stride(axis));
    for (nth, &threshold) in thresholds.iter().enumerate() {
        // A value that must change its side goes a little beyond, and not as far as the next one.
        let beyond = |other: usize, sign: f64| {
            let room =
                thresholds.get(other).map_or(reach, |it| sign * it.above(threshold)).min(reach);
            threshold.plus(sign * (room / 4.0).max(T::spacing(threshold.wide().abs())))
        };
        let targets = [beyond(nth.wrapping_sub(1), -1.0), threshold, beyond(nth + 1, 1.0)];
        let mut odds = vec![[Flag::default(); 2]; 3 * DISTANCES * 81];
        for at in 0..values.len() {
            let distance = values[at].above(threshold).abs();
            if !(distance <= reach && mask.is_none_or(|mask| mask.data[at] == 0)) {
                continue;
            }
            let (now, part) = (side(values[at], threshold), distance / reach);
            let far = [0.06, 0.15, 0.3, 0.5].into_iter().filter(|limit| part > *limit).count();
            let earlier = [strides[0], strides[1], strides[1] - 1, strides[2]];
            let context = earlier.into_iter().fold(now * DISTANCES + far, |context, back| {
                3 * context + values.get(at.wrapping_sub(back)).map_or(0, |it| side(*it, threshold))
            });
            let wanted = source.get(at).map_or(0, |it| side(*it, threshold));
            let [is_equal, is_above] = &mut odds[context];
            let wanted = match coder.flag(is_equal, wanted == 1) {
                true => 1,
                false => 2 * usize::from(coder.flag(is_above, wanted == 2)),
            };
            if wanted != now {
                values[at] = targets[wanted];
            }
        }
    }
    Ok(())
}
