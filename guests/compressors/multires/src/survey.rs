//! Which of a block's values are data to be predicted, and which are masked and stored exactly.

use crate::grid::{Extents, Grid};
use crate::value::Value;
use crate::weights::log2;

/// No greater magnitude is data, so that no difference overflows.
const MAX_MAGNITUDE: f64 = 1e300;
/// A float that is this many bits too large for the bound to matter is taken for a marker.
const EXCESS_BITS: i32 = 10;
/// An extreme value is a marker if it lies so many bounds from all others, and farther than those
/// lie apart.
const MARKER_BOUNDS: f64 = 16.0;
/// Zeros are masked if their neighbours are so many bits of bounds from zero, on average.
const MIN_EDGE_BITS: f64 = 1.2;
/// Zeros that are rarer than one in so many are left to the patches.
const RARE: usize = 4096;

pub struct Survey<T> {
    /// The least and the greatest of the data.
    pub range: [T; 2],
    /// Whether the data has zeros, which the grid must keep.
    pub has_zeros: bool,
    /// All ones at the places that are not data, if there are any.
    pub mask: Option<Grid>,
}

/// What is not data: NaN, what is beyond `reach`, and some values.
#[derive(Clone, Copy)]
struct Markers<T> {
    reach: f64,
    values: [T; 4],
    count: usize,
}

impl<T: Value> Markers<T> {
    fn with(mut self, value: T) -> Self {
        self.values[self.count..].fill(value);
        Self { count: self.count + 1, ..self }
    }

    #[inline(always)]
    fn is_data(&self, value: T) -> bool {
        let is_listed = self.values.iter().fold(false, |any, it| any | (*it == value));
        (value.wide().abs() <= self.reach) & !(is_listed & (self.count > 0))
    }

    /// The range of the data, unless there is none.
    #[inline(never)]
    fn range(&self, values: &[T]) -> Option<[T; 2]> {
        let first = values.iter().copied().find(|value| self.is_data(*value))?;
        // Several running extremes let this run on SIMD.
        let (mut least, mut greatest) = ([first; 8], [first; 8]);
        let mut note = |lane: usize, value: T| {
            let value = if self.is_data(value) { value } else { first };
            least[lane] = if value < least[lane] { value } else { least[lane] };
            greatest[lane] = if value > greatest[lane] { value } else { greatest[lane] };
        };
        let (eights, rest) = values.as_chunks::<8>();
        eights.iter().for_each(|eight| (0..8).for_each(|lane| note(lane, eight[lane])));
        rest.iter().for_each(|value| note(0, *value));
        let least = least.into_iter().fold(first, |a, b| if b < a { b } else { a });
        Some([least, greatest.into_iter().fold(first, |a, b| if b > a { b } else { a })])
    }
}

impl<T: Value> Survey<T> {
    pub fn of(values: &[T], extents: Extents, abs: f64, fill: Option<T>) -> Self {
        let excess =
            |(mantissa, _)| abs * f64::from_bits(((1023 + mantissa + EXCESS_BITS) as u64) << 52);
        let (reach, zero) =
            (T::FLOAT.map_or(MAX_MAGNITUDE, excess).min(MAX_MAGNITUDE), T::zeroed());
        let mut markers = Markers { reach, values: [zero; 4], count: 0 };
        markers = fill.map_or(markers, |fill| markers.with(fill));
        let zeros =
            if markers.is_data(zero) { values.iter().filter(|it| **it == zero).count() } else { 0 };
        let mut has_zeros = zeros > values.len() / RARE;
        if has_zeros && zeros_stand_out(values, extents, abs, &markers) {
            (markers, has_zeros) = (markers.with(zero), false);
        }
        let mut range = markers.range(values).unwrap_or([zero; 2]);
        if let Some(inner) = markers.with(range[0]).with(range[1]).range(values) {
            let (limit, outer) = (inner[1].above(inner[0]).max(MARKER_BOUNDS * abs), range);
            for end in (0..2).filter(|end| outer[*end].above(inner[*end]).abs() > limit) {
                (markers, range[end]) = (markers.with(outer[end]), inner[end]);
                has_zeros &= outer[end] != zero;
            }
        }
        let has_mask = !values.iter().fold(true, |all, value| all & markers.is_data(*value));
        let mask = has_mask.then(|| {
            let mut mask = Grid::zeroed(extents);
            mask.data
                .iter_mut()
                .zip(values)
                .for_each(|(it, value)| *it = -i32::from(!markers.is_data(*value)));
            mask
        });
        Self { range, has_zeros, mask }
    }
}

/// Whether the values next to zeros are far from zero, as they are next to the padding of a chunk.
/// Such zeros cost less as a mask than as data.
fn zeros_stand_out<T: Value>(
    values: &[T],
    extents: Extents,
    abs: f64,
    markers: &Markers<T>,
) -> bool {
    let (mut bits, mut edges) = (0.0, 0.0);
    for axis in extents.axes() {
        let pairs = values.iter().zip(&values[extents.stride(axis)..]).step_by(3);
        for (a, b) in pairs.filter(|(a, b)| (**a == T::zeroed()) != (**b == T::zeroed())) {
            if markers.is_data(*a) && markers.is_data(*b) {
                (bits, edges) =
                    (bits + log2(1.0 + a.above(*b).abs() / abs.max(T::spacing(0.0))), edges + 1.0);
            }
        }
    }
    bits > MIN_EDGE_BITS * edges
}
