//! Coding by interpolation, from one point up to the whole grid.
//!
//! The encoder halves the grid again and again, each time along the axis that interpolates best.
//! Both sides then undo the halvings, one pass for each. A pass predicts the missing places from
//! the decoded ones, and quantizes its errors. So no error adds up, and where the prediction is
//! within the bound, it is the decoded value and costs next to nothing.

use h5zwasm_predict::{ROUNDER, spread};

use crate::band::{self, ABSENT, Model};
use crate::coder::{Coder, Flag};
use crate::grid::{Extents, Grid};
use crate::stencil::{self, CLASSES, Pass};
use crate::weights::{self, log2};

/// Codes an axis among those that can be halved.
pub fn code_axis(coder: &mut impl Coder, extents: Extents, axis: usize) -> usize {
    let count = extents.axes().count();
    let nth = extents.axes().take_while(|it| *it < axis).count();
    let nth = coder.bits(count.next_power_of_two().ilog2(), nth as u32) as usize;
    extents.axes().nth(nth % count).expect("there are so many")
}

/// Errors of fewer places are never halved.
const MIN_NESTED: usize = 256;
/// Nor are errors whose [`cost`] is below this, as nearly all of them are within the bound already.
const MIN_NESTED_COST: f64 = 0.375;
/// Halving errors must bring their cost down to this part. The coder of bands saves some too.
const NESTED_SHARE: f64 = 0.7;

/// A grid to code: the block's even positions, or the errors of a pass.
struct Part<'a> {
    extents: Extents,
    /// All ones at the places that have no number. They get their prediction.
    mask: Option<&'a Grid>,
    /// Only errors have hints, and only they may be coded as a band.
    hints: Option<Grid>,
    /// The encoder's numbers.
    source: Option<Grid>,
}

/// The state of a walk through the passes, from coarse to fine.
struct Walk<'a, C> {
    coder: &'a mut C,
    /// The places of the block, and the step of its finest passes.
    count: usize,
    step: i32,
    /// How much smaller the steps of coarse passes are, from 0 to 3.
    tightness: u32,
    model: Model,
    splits: Flag,
    changes: [weights::Odds; CLASSES],
    /// For passes over values and for those over errors, along each axis.
    weights: [[(stencil::Weights, band::Weights); 4]; 2],
}

/// Returns the decoded grid, which is within half a `step` of the encoder's `source`.
pub fn code<C: Coder>(
    coder: &mut C,
    extents: Extents,
    step: i32,
    mask: Option<&Grid>,
    source: Option<Grid>,
) -> Grid {
    let tightness = source.as_ref().map_or(0, |source| tightness(source, mask, step));
    let mut walk = Walk {
        tightness: coder.bits(2, tightness),
        coder,
        count: extents.count(),
        step,
        model: Model::new(),
        splits: Flag::default(),
        changes: Default::default(),
        weights: [[(stencil::FIRST_WEIGHTS, band::Weights::default()); 4]; 2],
    };
    walk.part(Part { extents, mask, hints: None, source }, (0, 0))
}

/// The fewer bits the finest pass takes, the more of the stream is about the errors of coarse ones.
fn tightness(source: &Grid, mask: Option<&Grid>, step: i32) -> u32 {
    let bits = source
        .extents
        .axes()
        .map(|axis| cost(source, mask, step, Some(axis)))
        .fold(f64::MAX, f64::min);
    [3.0, 0.7, 0.2].into_iter().filter(|limit| bits < *limit).count() as u32
}

impl<C: Coder> Walk<'_, C> {
    /// The step for a part of this size. An error at a coarse place spreads to many fine ones.
    fn step_of(&self, extents: Extents) -> i32 {
        let depth = (self.count / extents.count()).ilog2();
        let cut = (6 * depth.saturating_sub(3)).min(64) * self.tightness;
        (i64::from(self.step / 2) * 256 / i64::from(256 + cut)) as i32 * 2 + 1
    }

    /// `owner` picks the weights of the pass whose errors these are.
    fn part(&mut self, Part { extents, mask, hints, source }: Part, owner: (usize, usize)) -> Grid {
        let (step, is_errors) = (self.step_of(extents), hints.is_some());
        let may_split = extents.count() >= if is_errors { MIN_NESTED } else { 2 };
        let axis = source
            .as_ref()
            .filter(|_| may_split)
            .and_then(|it| best_axis(it, mask, self.step, is_errors));
        if !may_split || is_errors && !self.coder.flag(&mut self.splits, axis.is_some()) {
            let hints =
                hints.unwrap_or_else(|| mask.map_or_else(|| Grid::zeroed(extents), Grid::clone));
            let mut steps =
                source.map_or_else(|| Grid::zeroed(extents), |it| quantized(it, &hints, step));
            if self.model.code(
                self.coder,
                &mut steps,
                &hints,
                &mut self.weights[owner.0][owner.1].1,
            ) {
                steps.data.iter_mut().for_each(|it| *it = it.wrapping_mul(step));
            }
            return steps;
        }
        let axis = code_axis(self.coder, extents, axis.unwrap_or(0));
        let ([even, odd], masks) = (extents.halves(axis), mask.map(|mask| mask.split(axis)));
        let (source, wanted): (_, Option<Grid>) = source.map(|it| it.split(axis).into()).unzip();
        let (hints, inherited): (_, Option<Grid>) = hints.map(|it| it.split(axis).into()).unzip();
        let mask = |half: usize| masks.as_ref().map(|masks| &masks[half]);
        let owner = (usize::from(is_errors), axis);
        let coarse = self.part(Part { extents: even, mask: mask(0), hints, source }, owner);

        let (pass, step) = (Pass::new(&coarse, masks.as_ref(), axis, odd), self.step_of(odd));
        let weights = &mut self.weights[owner.0][axis].0;
        for (class, own) in weights.iter_mut().enumerate() {
            let change = wanted.as_ref().and_then(|wanted| pass.fit(class, own, wanted, step));
            weights::update(self.coder, &mut self.changes[class], own, pass.used(class), change);
        }
        let [mut fine, mut hints] = pass.predict(weights, step);
        if let Some(inherited) = inherited {
            hints.data.iter_mut().zip(&inherited.data).for_each(|(a, b)| *a = (*a).max(*b));
        }
        let source = wanted.map(|wanted| combined(wanted, &fine, i32::wrapping_sub));
        let errors =
            self.part(Part { extents: odd, mask: mask(1), hints: Some(hints), source }, owner);
        fine = combined(fine, &errors, i32::wrapping_add);
        Grid::join([&coarse, &fine], axis)
    }
}

#[inline(never)]
fn combined(mut grid: Grid, other: &Grid, join: impl Fn(i32, i32) -> i32) -> Grid {
    grid.data.iter_mut().zip(&other.data).for_each(|(a, b)| *a = join(*a, *b));
    grid
}

/// The nearest multiple of a step. That is odd, so there is no tie for the reciprocal to spoil.
#[inline(always)]
pub fn quantize(number: i32, reciprocal: f64) -> i32 {
    (f64::from(number) * reciprocal + ROUNDER).to_bits() as i32
}

/// How many steps each error is.
#[inline(never)]
fn quantized(errors: Grid, hints: &Grid, step: i32) -> Grid {
    let reciprocal = 1.0 / f64::from(step);
    combined(
        errors,
        hints,
        |error, hint| if hint == ABSENT { 0 } else { quantize(error, reciprocal) },
    )
}

/// The axis along which interpolation takes the fewest bits. Errors are halved only if they are
/// smooth, as those between two time steps of a weather field are.
fn best_axis(grid: &Grid, mask: Option<&Grid>, step: i32, is_errors: bool) -> Option<usize> {
    let mut axes = grid.extents.axes();
    if !is_errors && axes.clone().count() == 1 {
        return axes.next();
    }
    let plain = if is_errors { cost(grid, mask, step, None) } else { 0.0 };
    if is_errors && plain < MIN_NESTED_COST {
        return None;
    }
    // Of two that are as good, the slower one leaves longer rows.
    let costs = axes.map(|axis| (axis, cost(grid, mask, step, Some(axis))));
    let (axis, least) = costs.min_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))?;
    (!is_errors || least < plain * NESTED_SHARE).then_some(axis)
}

/// About twice the bits for each odd place along an axis, if a line or a cubic predicts it. With no
/// axis, it is for the numbers as they are. This takes a sample.
fn cost(grid: &Grid, mask: Option<&Grid>, step: i32, axis: Option<usize>) -> f64 {
    let places = axis.map_or(grid.extents, |axis| grid.extents.halves(axis)[1]);
    let (mut costs, mut count) = ([0.0; 2], 0.0);
    let reciprocal = 2.6 / 16.0 / f64::from(step);
    let value =
        |at: usize| mask.is_none_or(|mask| mask.data[at] == 0).then(|| i64::from(grid.data[at]));
    let errors = |index: usize| {
        let Some(axis) = axis else { return Some([16 * value(index)?; 2]) };
        let mut position = places.position(index);
        position[axis] = 2 * position[axis] + 1;
        let (at, stride) = (grid.extents.index(position), grid.extents.stride(axis) as isize);
        let exists = |offset| position[axis].wrapping_add_signed(offset) < grid.extents.0[axis];
        let beside = |offset: isize| {
            exists(offset).then(|| value(at.wrapping_add_signed(offset * stride)))?
        };
        let (left, right) = (beside(-1), beside(1));
        let pair = left.or(right)? + right.or(left)?;
        let outer = left.and(right).and(beside(-3)).zip(beside(3));
        let linear = 16 * value(at)? - 8 * pair;
        Some([linear, linear - outer.map_or(0, |(a, b)| pair - a - b)])
    };
    let samples = (places.count() / 32).clamp(200, 1000).min(places.count());
    for errors in spread(samples, places.count()).filter_map(errors) {
        for (cost, error) in costs.iter_mut().zip(errors) {
            *cost += log2(1.0 + (error as f64 * reciprocal).powi(2));
        }
        count += 1.0;
    }
    if count == 0.0 { f64::MAX } else { costs[0].min(costs[1]) / count }
}
