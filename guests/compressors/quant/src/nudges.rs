//! Floats that the grid misses only by rounding, as it does far from zero under a tight bound.
//!
//! There the grid's points are rounded to the type, so some lie a little too far apart. A value in
//! between must be kept exactly. As an [exact value](crate::exact) it would take six bytes and leave
//! a hole. Here it keeps an index, and a "nudge" says how many values of the type it lies beyond.
//!
//! The grid itself stays as it is, so chunks of format 1 can be rewritten with no further loss.

use h5zwasm_field::bytes::{Reader, put_number, sound};
use h5zwasm_field::holes::marked;
use h5zwasm_field::numbers;
use h5zwasm_predict::{Word, with_word};
use h5zwasm_sdk::Result;

use crate::grid::{Indices, Value, high_word};

/// With fewer misses than this, the list would cost more than it saves.
const MIN_COUNT: usize = 24;
/// No nudge is greater.
const MAX_NUDGE: u64 = 1 << 16;
/// A step that is finer than the type's spacing by more bits than this wastes too many.
const EXCESS_BITS: u32 = 4;

/// The place of a float among the values of its type.
fn rank<T: Value>(value: T) -> i64 {
    let bytes = bytemuck::bytes_of(&value);
    with_word!(bytes.len(), W => {
        let unused = 64 - <W as Word>::BITS;
        (Into::<u64>::into(bytemuck::pod_read_unaligned::<W>(bytes).ordered()) << unused) as i64 >> unused
    }, else 0)
}

/// Takes the values that only rounding has made exact out of the marks. Returns their list, unless
/// there are too few.
pub fn find<T: Value>(
    values: &[T],
    indices: &mut Indices,
    step: u64,
    abs: f64,
    fill: Option<T>,
) -> Option<Vec<u8>> {
    let limit = (1_u64 << (T::MANTISSA? + EXCESS_BITS)) as f64;
    let mend = |at: usize| {
        let (value, steps) = (values[at], values[at].wide() / f64::from_bits(step));
        let below = (steps.abs() < limit && Some(value) != fill).then(|| steps.floor() as i64)?;
        // The division that has found the nearest point was rounded too, and may have missed it.
        let keeps = |index: &i64| {
            let point = T::at(*index, step);
            let (_, again, is_kept) = point.snap(step, abs);
            is_kept
                && again == point
                && Some(point) != fill
                && (point.wide() - value.wide()).abs() < abs
        };
        let nudged = || (below, rank(value).wrapping_sub(rank(T::at(below, step))));
        let (index, nudge) =
            [below, below + 1].into_iter().find(keeps).map_or_else(nudged, |it| (it, 0));
        (nudge.unsigned_abs() <= MAX_NUDGE).then_some((at, index, nudge as u32))
    };
    let mended: Vec<_> = marked(&indices.exact).into_iter().flatten().filter_map(mend).collect();
    if mended.len() < MIN_COUNT {
        return None;
    }
    let (mut gaps, mut nudges, mut end) = (Vec::new(), Vec::new(), 0);
    for (at, index, nudge) in mended {
        (indices.low[at], indices.exact[at]) = (index as u32, false);
        if high_word(index) != 0 || !indices.high.is_empty() {
            indices.high.resize(values.len(), 0);
            indices.high[at] = high_word(index);
        }
        if nudge != 0 {
            gaps.push(((at - end) as u32).unzigzag());
            nudges.push(nudge);
            end = at + 1;
        }
    }
    if !indices.exact.contains(&true) {
        indices.exact.clear();
    }
    let mut list = Vec::new();
    put_number(&mut list, gaps.len());
    numbers::encode(&mut list, gaps);
    numbers::encode(&mut list, nudges);
    Some(list)
}

/// Moves the decoded values, which have `size` bytes each, by their nudges.
pub fn apply(mut list: Reader, data: &mut [u8], size: usize) -> Result<()> {
    let count = list.number()?;
    sound(count <= data.len() / size)?;
    let [mut gaps, mut nudges] =
        [numbers::Decoder::new(&mut list, count)?, numbers::Decoder::new(&mut list, count)?];
    with_word!(size, W => {
        let (words, mut end): (&mut [W], _) = (bytemuck::cast_slice_mut(data), 0_usize);
        for (gap, nudge) in gaps.take(count)[..count].iter().zip(nudges.take(count)) {
            end = end.saturating_add(gap.zigzag() as usize).saturating_add(1);
            sound(end <= words.len())?;
            words[end - 1] = words[end - 1].ordered().plus(W::wrap(*nudge as i32 as u64)).ordered();
        }
    }, else sound(false)?);
    gaps.finish().and(nudges.finish()).and(list.finish())
}
