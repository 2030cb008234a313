//! One pass of interpolation: predicting the odd positions along an axis from the even ones.
//!
//! A place is predicted as the mean of its two neighbours along the axis, plus weighted "terms".
//! Two terms raise the order of the interpolation. Two more for each other axis let it smooth away
//! the quantization noise, and follow features that lie at a slant. The weights are fitted.

use std::ops::Range;

use h5zwasm_predict::spread;

use crate::band::{ABSENT, COAST, MAX_HINT, ONE};
use crate::grid::{Extents, Grid};
use crate::lanes::{Lanes, Tap, Taps};
use crate::weights::{Change, Fit, POINT};

pub const TERMS: usize = 8;
/// A place is inner, has no second neighbour on one side, or lies beyond the last even position.
pub const CLASSES: usize = 3;
const INNER: usize = 0;
const OUTER: usize = 1;
const BEYOND: usize = 2;

pub type Weights = [[i32; TERMS]; CLASSES];

/// The weights before any is fitted. They go half of the way from a line to a cubic or a parabola.
pub const FIRST_WEIGHTS: Weights =
    [[40, 0, 0, 0, 0, 0, 0, 0], [64, 0, 0, 0, 0, 0, 0, 0], [192, 0, 0, 0, 0, 0, 0, 0]];

/// A term's taps. Those that it doesn't need have no weight.
type Term = [Tap; 6];

/// A box of places that all have the same neighbours. Offsets are from the neighbour on the left.
struct Zone {
    ranges: [Range<usize>; 4],
    class: usize,
    /// The offset to the neighbour on the right, or 0 if there is none.
    right: isize,
    terms: [Term; TERMS],
}

pub struct Pass<'a> {
    coarse: &'a Grid,
    /// All ones where the coarse grid has no value, and the same for the places to predict.
    masks: Option<&'a [Grid; 2]>,
    extents: Extents,
    zones: Vec<Zone>,
}

impl Zone {
    fn new(coarse: Extents, axis: usize, ranges: [Range<usize>; 4]) -> Self {
        let (left, right) = (ranges[axis].start, coarse.0[axis] - 1 - ranges[axis].start);
        let stride = coarse.stride(axis) as isize;
        // The weights of the even positions from `first` on, if all of them exist.
        let along = |first: isize, direction: isize, weights: &[i32]| -> Term {
            let position = |nth: usize| first + direction * nth as isize;
            let exists = |nth| (-(left as isize)..=right as isize).contains(&position(nth));
            let weights = if (0..weights.len()).all(exists) { weights } else { &[] };
            std::array::from_fn(|nth| {
                weights.get(nth).map_or((0, 0), |it| (position(nth) * stride, *it))
            })
        };
        let (first, direction) = if left == 0 { (0, 1) } else { (1, -1) };
        let (class, own) = match (left, right) {
            (_, 0) => (BEYOND, [along(0, -1, &[1, -1]), along(0, -1, &[1, -2, 1])]),
            (0, _) | (_, 1) => {
                (OUTER, [&[-1, 2, -1][..], &[-1, 3, -3, 1]].map(|it| along(first, direction, it)))
            }
            _ => (INNER, [along(-1, 1, &[-1, 1, 1, -1]), along(-2, 1, &[1, -3, 2, 2, -3, 1])]),
        };
        let mut terms = [[(0, 0); 6]; TERMS];
        terms[..2].copy_from_slice(&own);
        let right = if class == BEYOND { 0 } else { stride };
        for (nth, other) in (0..4).filter(|other| *other != axis).enumerate() {
            if ranges[other].start > 0 && ranges[other].end < coarse.0[other] {
                let aside = coarse.stride(other) as isize;
                let offsets = [-aside, 0, aside, right - aside, right, right + aside];
                let slant =
                    if class == BEYOND { [-1, 0, 1, 0, 0, 0] } else { [-1, 0, 1, 1, 0, -1] };
                for (term, weights) in [(2 + nth, [1, -2, 1, 1, -2, 1]), (5 + nth, slant)] {
                    terms[term] = std::array::from_fn(|tap| (offsets[tap], weights[tap]));
                }
            }
        }
        Self { ranges, class, right, terms }
    }

    fn extents(&self) -> Extents {
        Extents(self.ranges.each_ref().map(Range::len))
    }

    fn position(&self, within: [usize; 4]) -> [usize; 4] {
        std::array::from_fn(|axis| self.ranges[axis].start + within[axis])
    }

    /// The taps of all terms together.
    fn taps(&self, weights: &[i32]) -> Taps {
        let scaled = |(term, &by): (&Term, &i32)| {
            term.map(|(offset, weight)| (offset, weight.wrapping_mul(by)))
        };
        self.terms.iter().zip(weights).filter(|it| *it.1 != 0).flat_map(scaled).collect()
    }
}

impl<'a> Pass<'a> {
    /// `extents` are those of the places to predict.
    pub fn new(
        coarse: &'a Grid,
        masks: Option<&'a [Grid; 2]>,
        axis: usize,
        extents: Extents,
    ) -> Self {
        let ranges: [Vec<_>; 4] = std::array::from_fn(|along| {
            let (extent, reach) =
                (coarse.extents.0[along], if along == axis { [2, 3] } else { [1, 1] });
            let is_cut = |at: &usize| *at <= reach[0] || at + reach[1] >= extent;
            let ends = (0..=2).chain(extent.saturating_sub(3).max(3)..=extent);
            let mut cuts: Vec<_> =
                ends.filter(is_cut).filter(|at| *at < extents.0[along]).collect();
            cuts.push(extents.0[along]);
            cuts.windows(2).map(|pair| pair[0]..pair[1]).collect()
        });
        let counts = Extents(ranges.each_ref().map(Vec::len));
        let zone = |index| {
            let picks = counts.position(index);
            Zone::new(coarse.extents, axis, std::array::from_fn(|it| ranges[it][picks[it]].clone()))
        };
        Self { coarse, masks, extents, zones: (0..counts.count()).map(zone).collect() }
    }

    /// Which terms any place of a class has.
    pub fn used(&self, class: usize) -> [bool; TERMS] {
        let zones = || self.zones.iter().filter(|zone| zone.class == class);
        std::array::from_fn(|term| zones().any(|zone| zone.terms[term][0].1 != 0))
    }

    /// The change of a class's weights that would predict `wanted` best, if it pays.
    pub fn fit(
        &self,
        class: usize,
        weights: &[i32; TERMS],
        wanted: &Grid,
        step: i32,
    ) -> Option<Change<TERMS>> {
        let zones = || self.zones.iter().filter(|zone| zone.class == class);
        let count: usize = zones().map(|zone| zone.extents().count()).sum();
        let samples = (count / 64).clamp(200, 1536).min(count);
        let (data, step, mut fit) = (&self.coarse.data, f64::from(step), Fit::new());
        let (mut costly, mut tried) = (0.0, 0);
        for zone in zones() {
            let (extents, terms) = (zone.extents(), zone.terms.map(Taps::from_iter));
            let share = (extents.count() as u64 * samples as u64 + count as u64 / 2) / count as u64;
            for index in spread(share as usize, extents.count()) {
                let position = zone.position(extents.position(index));
                let (at, place) =
                    (self.coarse.extents.index(position), self.extents.index(position));
                let right = at.wrapping_add_signed(zone.right);
                tried += 1;
                let is_masked = |[coarse, own]: &[Grid; 2]| {
                    let around = terms
                        .iter()
                        .flat_map(|term| term.iter())
                        .map(|tap| at.wrapping_add_signed(tap.0));
                    own.data[place] != 0 || around.chain([at, right]).any(|at| coarse.data[at] != 0)
                };
                if self.masks.is_some_and(is_masked) {
                    continue;
                }
                let terms = terms.each_ref().map(|term| term.sum(data, at));
                let sum: i64 =
                    terms.iter().zip(weights).map(|(a, b)| i64::from(*a) * i64::from(*b)).sum();
                let bend = 2 * i64::from(wanted.data[place])
                    - i64::from(data[at])
                    - i64::from(data[right]);
                let error = ((bend << (POINT - 1)) - sum) as f64 / f64::from(1 << POINT);
                // Bits go with the logarithm of an error, so a rough place must count for less.
                fit.add(terms, error, step / (step + error.abs()));
                // An error well within the bound costs nothing.
                costly += (2.0 * error / step).powi(2).min(1.0);
            }
        }
        // A better prediction also leaves less noise to the passes that follow, so it counts twice.
        fit.change(2.0 * count as f64 * costly / f64::from(tried.max(1)), self.used(class))
    }

    /// The prediction for each place, and a hint at how many steps it may miss by.
    pub fn predict(&self, weights: &Weights, step: i32) -> [Grid; 2] {
        let mut out = [(); 2].map(|()| Grid::zeroed(self.extents));
        let scale = (16 * ONE / step).max(1);
        // Wide zones come first. Where the rows of both grids are equally long, such a zone runs on
        // from row to row, over places that the narrow zones then put right.
        let is_wide = |zone: &&Zone| zone.ranges[0].len() > 1;
        for zone in
            self.zones.iter().filter(is_wide).chain(self.zones.iter().filter(|it| !is_wide(it)))
        {
            let (kernel, mut extents) =
                (Kernel::new(zone, &weights[zone.class], scale), zone.extents());
            let mut len = extents.0[0];
            if is_wide(&zone) && self.coarse.extents.0[0] == self.extents.0[0] {
                len += (std::mem::replace(&mut extents.0[1], 1) - 1) * self.extents.0[0];
            }
            for row in extents.rows().map(|row| zone.position(row)) {
                let starts = [self.coarse.extents, self.extents].map(|it| it.index(row));
                match (len, self.masks) {
                    (..=4, None) => kernel.run::<1>(self.coarse, None, starts, len, &mut out),
                    (_, None) => kernel.run::<4>(self.coarse, None, starts, len, &mut out),
                    (_, masks) => kernel.run::<2>(self.coarse, masks, starts, len, &mut out),
                }
            }
        }
        out
    }
}

/// A zone's taps, with their weights.
struct Kernel {
    right: isize,
    /// An inner place has all its taps in pairs of one weight, on opposite sides. These are the
    /// first of each pair, and for other places all taps.
    taps: Taps,
    is_paired: bool,
    /// The first term alone, and its weight.
    bend: Taps,
    bend_weight: i32,
    /// Sixteen times the hint for a difference of 1.
    scale: i32,
    max_roughness: i32,
}

impl Kernel {
    fn new(zone: &Zone, weights: &[i32; TERMS], scale: i32) -> Self {
        let (right, is_paired) = (zone.right, zone.class == INNER);
        let taps = zone
            .taps(weights)
            .iter()
            .copied()
            .filter(|tap| !is_paired || 2 * tap.0 < right)
            .collect();
        let (bend, bend_weight) = (Taps::from_iter(zone.terms[0]), weights[0]);
        Self { right, taps, is_paired, bend, bend_weight, scale, max_roughness: MAX_HINT / scale }
    }

    /// Does `len` places.
    #[inline(always)]
    fn run<const V: usize>(
        &self,
        coarse: &Grid,
        masks: Option<&[Grid; 2]>,
        starts: [usize; 2],
        len: usize,
        out: &mut [Grid; 2],
    ) {
        let data = &coarse.data[..];
        for x in (0..len).step_by(4 * V) {
            let [at, place] = starts.map(|start| start + x);
            let load = |data, offset| Lanes::<V>::load(data, at.wrapping_add_signed(offset));
            let pair = |offset| load(data, offset) + load(data, self.right - offset);
            let mut sum = match self.is_paired {
                true => {
                    self.taps.iter().fold(Lanes::splat(0), |sum, tap| sum + pair(tap.0) * tap.1)
                }
                false => Lanes::weighted(data, at, &self.taps),
            };
            let (left, right) = (load(data, 0), load(data, self.right));
            let bend = match self.is_paired {
                true => left + right - pair(-self.right),
                false => Lanes::weighted(data, at, &self.bend),
            };
            let roughness = (right - left).abs() + (bend.abs() >> 1);
            let mut hints = (roughness.at_most(self.max_roughness) * self.scale) >> 4;
            let mut mean = left + ((right - left) >> 1);
            // Next to masked places, the prediction falls back to the first term, then to the mean,
            // and then to the one neighbour that has a value.
            if let Some([coarse, own]) = masks {
                let (no_left, no_right) = (load(&coarse.data, 0), load(&coarse.data, self.right));
                let no_bend = self
                    .bend
                    .iter()
                    .fold(no_left | no_right, |any, tap| any | load(&coarse.data, tap.0));
                let no_sum = self.taps.iter().fold(Lanes::splat(0), |any, &(offset, _)| {
                    let opposite = if self.is_paired { self.right - offset } else { offset };
                    any | load(&coarse.data, offset) | load(&coarse.data, opposite)
                });
                sum = no_bend.select(Lanes::splat(0), no_sum.select(bend * self.bend_weight, sum));
                mean = no_left.select(no_right.select(mean, right), no_right.select(left, mean));
                hints = no_bend.select(Lanes::splat(COAST), hints);
                hints = Lanes::load(&own.data, place).select(Lanes::splat(ABSENT), hints);
            }
            let predictions = mean + ((sum + Lanes::splat(1 << (POINT - 1))) >> POINT);
            predictions.store_first(len - x, &mut out[0].data, place);
            hints.store_first(len - x, &mut out[1].data, place);
        }
    }
}
