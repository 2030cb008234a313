//! Coding by a wavelet transform, for the least mean squared error.
//!
//! Interpolation leaves errors all the way up to the bound. A nearly orthogonal transform leaves
//! small ones at most places, and so has the better signal-to-noise ratio at one size. This is the
//! Cohen-Daubechies-Feauveau 9/7 wavelet of JPEG 2000 and SPERR. Unlike those, the encoder chooses
//! for each band whether to split it again, and along which axis.
//!
//! The decoder computes in f32, whose results WebAssembly defines exactly.

use crate::band::{self, MAX_HINT, Model, ONE};
use crate::coder::{Coder, Flag};
use crate::grid::{Extents, Grid};
use crate::pyramid::code_axis;

/// The factors of the lifting steps. They go to the odd and to the even positions in turn.
const LIFTS: [f32; 4] = [-1.586_134_3, -0.052_980_12, 0.882_911_1, 0.443_506_87];
/// The low band is multiplied by this and the high band divided, to keep the energy.
const GAIN: f32 = 1.149_604_4;
/// What a split takes, with the start of another band.
const SPLIT_BITS: f64 = 10.0;
/// A split of a high band must also save this part, as it blurs where the large numbers are.
const HIGH_MARGIN: f64 = 0.05;

type Band = Grid<f32>;

/// Adds `factor` times both neighbours in `from` to each position of `to`. The even band has its
/// neighbours `behind` by one. At the ends the signal is mirrored.
fn lift(to: &mut Band, from: &Band, axis: usize, behind: usize, factor: f32) {
    let (run, extent, others) = (to.extents.stride(axis), to.extents.0[axis], from.extents.0[axis]);
    let count = to.extents.count();
    for (to, from) in
        to.data[..count].chunks_exact_mut(extent * run).zip(from.data.chunks(others * run))
    {
        let mut add = |start: usize, len: usize, [a, b]: [usize; 2]| {
            let pairs = from[a * run..].iter().zip(&from[b * run..]);
            to[start * run..][..len * run]
                .iter_mut()
                .zip(pairs)
                .for_each(|(it, (a, b))| *it += factor * (a + b));
        };
        let inner = (others - 1).min(extent - behind);
        add(0, behind, [0, 0]);
        add(behind, inner, [0, 1.min(others - 1)]);
        add(behind + inner, extent - behind - inner, [others - 1; 2]);
    }
}

fn scale(band: &mut Band, factor: f32) {
    band.data.iter_mut().for_each(|it| *it *= factor);
}

fn analyze(band: &Band, axis: usize) -> [Band; 2] {
    let [mut low, mut high] = band.split(axis);
    for [odd, even] in LIFTS.as_chunks().0 {
        lift(&mut high, &low, axis, 0, *odd);
        lift(&mut low, &high, axis, 1, *even);
    }
    scale(&mut low, GAIN);
    scale(&mut high, 1.0 / GAIN);
    [low, high]
}

fn synthesize([mut low, mut high]: [Band; 2], axis: usize) -> Band {
    scale(&mut low, 1.0 / GAIN);
    scale(&mut high, GAIN);
    for [odd, even] in LIFTS.as_chunks().0.iter().rev() {
        lift(&mut low, &high, axis, 1, -even);
        lift(&mut high, &low, axis, 0, -odd);
    }
    Grid::join([&low, &high], axis)
}

/// About how many bits a band takes, whose numbers count steps.
#[inline(never)]
fn cost(band: &Band) -> f64 {
    // The bits of a float are about its logarithm.
    let bits = |it: &f32| ((1.0 + 6.0 * it * it).to_bits() - 1_f32.to_bits()) >> 12;
    let sums =
        band.numbers().chunks(4096).map(|part| u64::from(part.iter().map(bits).sum::<u32>()));
    sums.sum::<u64>() as f64 / 4096.0
}

/// The axis along which a split saves the most and its two bands, if any split is worth its cost.
fn best_split(band: &Band, is_lowest: bool) -> Option<(usize, [Band; 2])> {
    let whole = cost(band);
    let margin = if is_lowest { 0.0 } else { HIGH_MARGIN };
    let mut best = (None, whole * (1.0 - margin) - SPLIT_BITS);
    for axis in band.extents.axes().filter(|_| whole > SPLIT_BITS) {
        let halves = analyze(band, axis);
        let total = halves.iter().map(cost).sum();
        if total < best.1 {
            best = (Some((axis, halves)), total);
        }
    }
    best.0
}

/// Rounds to whole steps. A number that barely reaches a step is rounded towards zero, and more so
/// where its neighbours are small, since it would cost more bits there than it is worth.
fn quantize(band: &Band) -> Grid {
    let mut energy = band.map(|it| it.abs().min(2.0));
    let own = energy.clone();
    blur(&mut energy);
    let share = 0.5_f32.powi(band.extents.axes().count() as i32);
    let mut numbers = Grid::zeroed(band.extents);
    for (((number, it), energy), own) in
        numbers.data.iter_mut().zip(band.numbers()).zip(&energy.data).zip(&own.data)
    {
        let around = (energy - share * own) / (1.001 - share);
        let threshold = 0.57 + 0.24 / (1.0 + 4.0 * around * around);
        let size = if it.abs() < threshold { 0.0 } else { (it.abs() + 0.46).floor().max(1.0) };
        *number = size.copysign(*it) as i32;
    }
    numbers
}

/// Gives each place half of itself and a quarter of both neighbours, along each axis in turn.
fn blur(band: &mut Band) {
    for axis in band.extents.axes() {
        let (run, old) = (band.extents.stride(axis), band.numbers().to_vec());
        let len = run * band.extents.0[axis];
        for (to, from) in band.data.chunks_exact_mut(len).zip(old.chunks_exact(len)) {
            let mut mix = |start: usize, count: usize, [a, b]: [usize; 2]| {
                let pairs = from[a..].iter().zip(&from[b..]);
                to[start..][..count]
                    .iter_mut()
                    .zip(pairs)
                    .for_each(|(it, (a, b))| *it = 0.5 * *it + 0.25 * (a + b));
            };
            mix(0, run, [run; 2]);
            mix(run, len - 2 * run, [0, 2 * run]);
            mix(len - run, run, [len - 2 * run; 2]);
        }
    }
}

/// A band's numbers at the places of another, by the nearest place.
fn resampled(band: &Band, extents: Extents) -> Band {
    let nearest = |axis: usize, at: usize| {
        ((2 * at as u64 + 1) * band.extents.0[axis] as u64 / (2 * extents.0[axis] as u64)) as usize
    };
    let (columns, mut out): (Vec<_>, _) =
        ((0..extents.0[0]).map(|x| nearest(0, x)).collect(), Grid::zeroed(extents));
    for (row, [_, y, z, w]) in out.data.chunks_mut(extents.0[0]).zip(extents.rows()) {
        let from =
            &band.data[band.extents.index([0, nearest(1, y), nearest(2, z), nearest(3, w)])..];
        row.iter_mut().zip(&columns).for_each(|(it, x)| *it = from[*x]);
    }
    out
}

/// The state of a walk through the bands, the low one of each split first.
struct Walk<'a, C> {
    coder: &'a mut C,
    model: Model,
    splits: [Flag; 2],
    /// How large the numbers of the last few bands have been around each place.
    energy: Band,
    /// The weights of the last band, for each set of axes along which it was a high one.
    weights: [band::Weights; 16],
}

impl<C: Coder> Walk<'_, C> {
    /// Returns the decoded band. `high` is the set of axes along which it is from a high one.
    fn band(&mut self, extents: Extents, high: usize, source: Option<Band>) -> Band {
        let split = source.as_ref().and_then(|source| best_split(source, high == 0));
        if extents.count() == 1
            || !self.coder.flag(&mut self.splits[usize::from(high == 0)], split.is_some())
        {
            return self.leaf(extents, high, source);
        }
        drop(source);
        let (axis, [low, upper]) =
            split.map_or((0, [None, None]), |(axis, it)| (axis, it.map(Some)));
        let axis = code_axis(self.coder, extents, axis);
        let halves = extents.halves(axis);
        synthesize(
            [self.band(halves[0], high, low), self.band(halves[1], high | 1 << axis, upper)],
            axis,
        )
    }

    fn leaf(&mut self, extents: Extents, high: usize, source: Option<Band>) -> Band {
        let mut numbers = source.map_or_else(|| Grid::zeroed(extents), |source| quantize(&source));
        let before = resampled(&self.energy, extents);
        let hints = before.map(|it| ((it * (2 * ONE) as f32) as i32).min(MAX_HINT));
        self.model.code(self.coder, &mut numbers, &hints, &mut self.weights[high]);
        let mut energy = numbers.map(|it| (it as f32).abs());
        blur(&mut energy);
        energy
            .data
            .iter_mut()
            .zip(&before.data)
            .for_each(|(it, before)| *it = 0.5 * (*it + before));
        self.energy = energy;
        numbers.map(|it| it as f32)
    }
}

/// Returns the decoded grid. `step` is that of the coefficients, in the grid's own units.
pub fn code(coder: &mut impl Coder, extents: Extents, step: f32, source: Option<&Grid>) -> Grid {
    // Fifteen bits of the step are kept.
    let step = f32::from_bits(coder.bits(16, step.to_bits() >> 15) << 15);
    let energy = Grid::zeroed(Extents([1; 4]));
    let mut walk = Walk {
        coder,
        model: Model::new(),
        splits: Default::default(),
        energy,
        weights: Default::default(),
    };
    let source = source.map(|source| source.map(|it| it as f32 / step));
    walk.band(extents, 0, source).map(|it| (it * step).round_ties_even() as i32)
}
