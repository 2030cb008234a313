//! Telling from its values that a dataset is an axis or holds flags. No list of names is complete.

use std::collections::BTreeSet;

use h5zwasm_format::number;

use crate::{Reason, Variable};

/// A larger dataset is judged by so many boxes along its diagonal, of so many values each.
const PIECES: u64 = 16;
const PIECE_LEN: u64 = 1 << 14;
/// A box has at most so many columns, so that it has several rows.
const MAX_COLUMNS: u64 = PIECE_LEN / MIN_LINE as u64;
/// Land cover, the richest common set of classes, has about 40.
const MAX_FLAGS: usize = 64;
/// A shorter line of a table rises by chance too easily.
const MIN_LINE: usize = 8;

/// A box of a dataset.
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    /// Its first element.
    pub start: Vec<u64>,
    /// Its shape.
    pub count: Vec<u64>,
}

/// The boxes whose values stand for a dataset of this shape.
pub fn pieces_of(shape: &[u64]) -> Vec<Piece> {
    let len = shape.iter().fold(1_u64, |len, extent| len.saturating_mul(*extent));
    if len <= PIECES * PIECE_LEN {
        let whole = Piece { start: vec![0; shape.len()], count: shape.into() };
        return Vec::from_iter((len > 0).then_some(whole));
    }
    let (mut count, mut room) = (shape.to_vec(), PIECE_LEN);
    let is_line = shape.iter().filter(|extent| **extent > 1).count() == 1;
    for extent in count.iter_mut().rev() {
        *extent = (*extent).min(if is_line { room } else { room.min(MAX_COLUMNS) });
        room /= *extent;
    }
    let piece = |index: u64| {
        let start = |(all, own): (&u64, &u64)| {
            (u128::from(all - own) * u128::from(index) / u128::from(PIECES - 1)) as u64
        };
        Piece { start: shape.iter().zip(&count).map(start).collect(), count: count.clone() }
    };
    (0..PIECES).map(piece).collect()
}

/// The reason that the values of these boxes give, if any. They follow each other, each in C order.
pub(crate) fn reason(
    variable: &Variable,
    pieces: &[Piece],
    mut values: Vec<f64>,
) -> Option<Reason> {
    let element = variable.element?;
    let markers: Vec<_> = variable.markers().iter().map(|it| number::value(element, it)).collect();
    for value in values.iter_mut().filter(|it| it.is_infinite() || markers.contains(it)) {
        *value = f64::NAN;
    }
    if is_like_flags(&values) {
        return Some(Reason::LikeFlags);
    }
    let rank = variable.shape.iter().filter(|extent| **extent > 1).count();
    if rank < 2 {
        return (!flat_patterns(&values)?.is_empty()).then_some(Reason::LikeAxis);
    }
    let mut rest = &values[..];
    let patterns = pieces.iter().filter_map(|piece| {
        let own = rest.split_off(..piece.count.iter().product::<u64>() as usize)?;
        Some(&flat_patterns(own)? | &patterns_along_axes(own, &piece.count, rank))
    });
    (!patterns.reduce(|a, b| &a & &b)?.is_empty()).then_some(Reason::LikeAxis)
}

fn is_like_flags(values: &[f64]) -> bool {
    let mut seen = BTreeSet::new();
    let is_flag = |value: &f64| {
        seen.insert((value + 0.0).to_bits());
        value.fract() == 0.0 && seen.len() <= MAX_FLAGS
    };
    values.iter().filter(|value| !value.is_nan()).all(is_flag) && !seen.is_empty()
}

/// A way in which the values of an axis are ordered. All boxes of a dataset must share one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pattern {
    /// In C order, and rising if true.
    Sorted(bool),
    /// In C order, apart from a few jumps such as that from 360 to 0 degrees.
    EvenlySpaced,
    /// Along each line of this axis, and rising if true.
    SortedAlong(usize, bool),
}

/// There is no answer if the values hardly vary.
fn flat_patterns(values: &[f64]) -> Option<BTreeSet<Pattern>> {
    let valid: Vec<_> = values.iter().filter(|value| !value.is_nan()).collect();
    let mut steps: Vec<_> = valid.windows(2).map(|pair| pair[1] - pair[0]).collect();
    steps.iter().filter(|step| **step != 0.0).nth(1)?;
    let sorted = [true, false]
        .into_iter()
        .filter(|rises| steps.iter().all(|step| *step == 0.0 || (*step > 0.0) == *rises));
    let mut patterns: BTreeSet<_> = sorted.map(Pattern::Sorted).collect();
    let middle = steps.len() / 2;
    let usual = *steps.select_nth_unstable_by(middle, f64::total_cmp).1;
    let even = steps.iter().filter(|step| (*step - usual).abs() < 0.01 * usual.abs()).count();
    patterns.extend((10 * even >= 9 * steps.len()).then_some(Pattern::EvenlySpaced));
    Some(patterns)
}

/// A table, such as the latitudes of a curved grid, may vary along its other axis in any way. With
/// more axes, only copies of one line count, since a field often falls with height in every column.
fn patterns_along_axes(values: &[f64], shape: &[u64], rank: usize) -> BTreeSet<Pattern> {
    let steps = |axis: usize| {
        let (extent, stride) =
            (shape[axis] as usize, shape[axis + 1..].iter().product::<u64>() as usize);
        let pairs = values
            .chunks(extent * stride)
            .flat_map(move |lines| lines.iter().zip(&lines[stride..]));
        pairs.map(|(before, after)| after - before).filter(|step| !step.is_nan())
    };
    let is_alone =
        |axis| (0..shape.len()).all(|other| other == axis || steps(other).all(|step| step == 0.0));
    let axes = (0..shape.len())
        .filter(|axis| shape[*axis] as usize >= MIN_LINE && steps(*axis).next().is_some());
    let sorted = |axis: usize| {
        let rises = [true, false]
            .into_iter()
            .find(|rises| steps(axis).all(|step| step != 0.0 && (step > 0.0) == *rises))?;
        (rank == 2 || is_alone(axis)).then_some(Pattern::SortedAlong(axis, rises))
    };
    axes.filter_map(sorted).collect()
}
