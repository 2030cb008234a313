//! Lossless coding of one band: the quantized errors of one pass, or a wavelet's coefficients.
//!
//! Each number is predicted from twelve earlier neighbours by fitted weights, and goes to
//! [`crate::number`] with a hint that the caller gives for its place. Where all around is quiet, one
//! flag stands for a whole row or group of zeros.
//!
//! Only the two neighbours on the left depend on the row itself. All else is worked out with SIMD.

use std::ops::Range;

use h5zwasm_predict::spread;

use crate::coder::{Coder, Flag};
use crate::grid::{Extents, Grid};
use crate::lanes::{Lanes, SLACK, Taps};
use crate::number::{Context, FLOOR, HINTS, Numbers, half_octave};
use crate::weights::{self, Change, Fit};

/// A miss of 1, as a hint and as an activity.
pub const ONE: i32 = 1 << 10;
/// The greatest hint.
pub const MAX_HINT: i32 = 1 << 28;
/// The hint for a place that has no number.
pub const ABSENT: i32 = -1;
/// The hint for a place next to those, whose number may be much larger than its neighbours'.
pub const COAST: i32 = MAX_HINT + 1;

/// How many places back each neighbour lies along each axis, and its weight in the activity.
const NEIGHBOURS: [([isize; 4], i32); 12] = [
    ([1, 0, 0, 0], 0),
    ([2, 0, 0, 0], 0),
    ([0, 1, 0, 0], 4),
    ([1, 1, 0, 0], 2),
    ([-1, 1, 0, 0], 3),
    ([0, 2, 0, 0], 0),
    ([0, 0, 1, 0], 4),
    ([1, 0, 1, 0], 0),
    ([-1, 0, 1, 0], 2),
    ([0, 1, 1, 0], 0),
    ([0, -1, 1, 0], 2),
    ([0, 0, 0, 1], 4),
];
const COUNT: usize = NEIGHBOURS.len();
/// The zeros between two rows, which stand for the neighbours beyond their ends.
const GAP: usize = 2;
/// How many sets of neighbours a row can have, at most.
const KINDS: usize = 32;
/// The places that share a flag.
const GROUP: usize = SLACK;
/// The weight in the activity of the row's own misses, beside those of [`NEIGHBOURS`].
const LEFT_WEIGHT: i32 = 4;
/// A group whose activity is below this has a flag.
const QUIET: i32 = 48;

/// What the coder has learned from the bands so far.
pub struct Model {
    numbers: Numbers,
    rows: [Flag; 24],
    groups: [[Flag; 24]; 4],
    is_empty: Flag,
    changes: weights::Odds,
}

/// The weights of the neighbours.
pub type Weights = [i32; COUNT];

impl Model {
    pub fn new() -> Self {
        Self {
            numbers: Numbers::new(),
            rows: Default::default(),
            groups: Default::default(),
            is_empty: Flag::default(),
            changes: weights::Odds::default(),
        }
    }

    /// Codes a band. A decoder passes zeros, and gets the numbers in their place. Tells whether any
    /// is not zero.
    pub fn code<C: Coder>(
        &mut self,
        coder: &mut C,
        numbers: &mut Grid,
        hints: &Grid,
        weights: &mut Weights,
    ) -> bool {
        let is_empty = C::ENCODES && !numbers.numbers().chunks(1024).any(has_any);
        if coder.flag(&mut self.is_empty, is_empty) {
            return false;
        }
        let mut band = Band::new(numbers.extents.squeezed());
        let (extents, width) = (band.extents, band.extents.0[0]);
        let reaches =
            |(back, _): ([isize; 4], _)| (0..4).all(|it| back[it].unsigned_abs() < extents.0[it]);
        let used = NEIGHBOURS.map(reaches);
        let change = C::ENCODES.then(|| band.fill(numbers).fit(hints, weights, used)).flatten();
        weights::update(coder, &mut self.changes, weights, used, change);

        // For each row, the set of groups that no flag has skipped, counted modulo 64.
        let mut coded = vec![0_u64; extents.count() / width];
        let mut kinds: [Option<Box<Around>>; KINDS] = Default::default();
        for (row, position) in extents.rows().enumerate() {
            let kind = &mut kinds[Around::kind(&band, position)];
            let around =
                &**kind.get_or_insert_with(|| Box::new(Around::at(&band, position, weights)));
            let (start, hints) = (band.start(row), &hints.data[row * width..][..width + SLACK]);
            let near = around
                .rows
                .iter()
                .fold(0, |near, (back, _)| near | coded[row.wrapping_add_signed(*back)]);
            if near == 0 {
                let hint = greatest(hints, width);
                let any = C::ENCODES && has_any(&band.numbers[start..][..width]);
                if hint == ABSENT || !coder.flag(&mut self.rows[octave(hint)], any) {
                    continue;
                }
            }
            let out = &mut numbers.data[row * width..];
            coded[row] = self.code_row(coder, &mut band, Row { start, hints, around, near }, out);
        }
        true
    }

    /// Returns the set of groups that are coded. A decoder also puts the numbers into `out`.
    #[inline(never)]
    fn code_row<C: Coder>(
        &mut self,
        coder: &mut C,
        band: &mut Band,
        row: Row,
        out: &mut [i32],
    ) -> u64 {
        let (Row { start, hints, around, near }, width) = (row, band.extents.0[0]);
        let (mut left, mut coded, zeros) = (Left::default(), 0, Lanes::splat(0));
        // This only spares the sums over neighbours that are all zero.
        let is_near = near | near.rotate_left(1) | near.rotate_right(1);
        for x in (0..width).step_by(GROUP) {
            let (at, count, bit) = (start + x, GROUP.min(width - x), 1 << (x / GROUP % 64));
            let inside = Lanes::<4>::first(count);
            let hints = inside.select(Lanes::load(hints, x), Lanes::splat(ABSENT));
            let (hint, mut activity, mut activities) =
                (hints.greatest(), left.recent * around.left_activity, zeros);
            if is_near & bit != 0 {
                activities =
                    inside.select(Lanes::weighted(&band.misses, at, &around.activity), zeros);
                activity += activities.greatest();
            }
            let mut is_skipped = hint == ABSENT;
            if !is_skipped && activity < QUIET {
                let is_owed = near == 0 && coded == 0;
                let class = if is_owed {
                    3
                } else {
                    usize::from(activity > 0) + usize::from(activity > QUIET / 4)
                };
                let any = C::ENCODES && has_any(&band.numbers[at..][..count]);
                left.is_owed = coder.flag(&mut self.groups[class][octave(hint)], any);
                is_skipped = !left.is_owed;
            }
            if is_skipped {
                left = Left::default();
                continue;
            }
            let mut group = Group::new(
                around,
                inside.select(hints, zeros),
                activities,
                Lanes::weighted(&band.numbers, at, &around.prediction),
            );
            if C::ENCODES {
                Lanes::<4>::load(&band.numbers, at).store(&mut group.numbers, 0);
            }
            let is_usual = !left.is_owed && !group.has_absent;
            let done = if is_usual {
                0
            } else {
                self.code_places::<false>(coder, &mut group, 0..count, &mut left)
            };
            self.code_places::<true>(coder, &mut group, done..count, &mut left);
            let misses = (Lanes::load(&group.misses, 0) * 48 + (activities >> 6)) >> 2;
            misses.store_first(count, &mut band.misses, at);
            if !C::ENCODES {
                Lanes::<4>::load(&group.numbers, 0).store_first(count, &mut band.numbers, at);
                Lanes::<4>::load(&group.numbers, 0).store(out, x);
            }
            coded |= bit;
        }
        coded
    }

    /// Codes some places of a group. A loop for the usual ones alone fits the CPU's registers. So it
    /// is told whether any may be absent or owe a number, and stops where none can any more.
    #[inline(never)]
    fn code_places<const IS_USUAL: bool>(
        &mut self,
        coder: &mut impl Coder,
        group: &mut Group,
        places: Range<usize>,
        state: &mut Left,
    ) -> usize {
        let (mut left, end) = (*state, places.end.min(GROUP));
        let mut nth = places.start;
        while nth < end && (IS_USUAL || left.is_owed || group.has_absent) {
            if !IS_USUAL && group.hints[nth] == ABSENT {
                (left.numbers, nth) = ([0, left.numbers[0]], nth + 1);
                continue;
            }
            let terms =
                [0, 1].map(|back| left.numbers[back].wrapping_mul(group.left_prediction[back]));
            let context = Context {
                prediction: group.predictions[nth].wrapping_add(terms[1]).wrapping_add(terms[0]),
                activity: (group.activities[nth] + left.recent * group.left_activity) as u32,
                hint: group.hints[nth] as usize,
                is_owed: !IS_USUAL && left.is_owed,
            };
            let (number, miss) = self.numbers.code(coder, context, group.numbers[nth]);
            (group.numbers[nth], group.misses[nth]) = (number, miss);
            let is_owed = !IS_USUAL && left.is_owed & (number == 0);
            left = Left {
                numbers: [number, left.numbers[0]],
                recent: (5 * left.recent + 48 * miss) >> 3,
                is_owed,
            };
            nth += 1;
        }
        *state = left;
        nth
    }
}

/// One row of a band, and what is known of it.
struct Row<'a> {
    start: usize,
    hints: &'a [i32],
    around: &'a Around,
    /// The set of groups that are coded in any row of its neighbours.
    near: u64,
}

#[inline(always)]
fn has_any(numbers: &[i32]) -> bool {
    numbers.iter().fold(0, |any, number| any | number) != 0
}

/// The context of a flag, from the greatest hint of its places.
#[inline(always)]
fn octave(hint: i32) -> usize {
    match hint {
        COAST => 23,
        _ => (half_octave(hint as u32 + 3 * FLOOR) - half_octave(3 * FLOOR)).min(22) as usize,
    }
}

fn greatest(hints: &[i32], width: usize) -> i32 {
    let group =
        |x| Lanes::<4>::first(width - x).select(Lanes::load(hints, x), Lanes::splat(ABSENT));
    (0..width).step_by(GROUP).map(group).fold(Lanes::splat(ABSENT), Lanes::max).greatest()
}

/// A band's rows, with gaps between them.
struct Band {
    extents: Extents,
    numbers: Vec<i32>,
    /// For each place, about the size of the misses there, in sixteenths.
    misses: Vec<i32>,
}

impl Band {
    fn new(extents: Extents) -> Self {
        let len = GAP + extents.count() / extents.0[0] * (extents.0[0] + GAP) + SLACK;
        Self { extents, numbers: vec![0; len], misses: vec![0; len] }
    }

    fn start(&self, row: usize) -> usize {
        GAP + row * (self.extents.0[0] + GAP)
    }

    fn fill(&mut self, numbers: &Grid) -> &Self {
        let width = self.extents.0[0];
        for row in 0..self.extents.count() / width {
            for x in (0..width).step_by(GROUP) {
                let at = self.start(row) + x;
                Lanes::<4>::load(&numbers.data, row * width + x).store_first(
                    width - x,
                    &mut self.numbers,
                    at,
                );
            }
        }
        self
    }

    /// The offset in rows and in places to a neighbour, if its row exists.
    #[inline(always)]
    fn offsets(&self, position: [usize; 4], back: [isize; 4]) -> Option<(isize, isize)> {
        let [width, height, depth, _] = self.extents.0.map(|it| it as isize);
        let exists =
            (1..4).all(|it| position[it].wrapping_add_signed(-back[it]) < self.extents.0[it]);
        let rows = back[1] + height * (back[2] + depth * back[3]);
        exists.then_some((-rows, -rows * (width + GAP as isize) - back[0]))
    }

    /// Only places with a neighbour that is not zero tell anything of the weights.
    fn fit(&self, hints: &Grid, weights: &Weights, used: [bool; COUNT]) -> Option<Change<COUNT>> {
        let (count, mut fit, mut tried) = (self.extents.count(), Fit::new(), 0);
        let wanted = (count / 64).clamp(512, 1536);
        for index in spread(count.min(4 * wanted), count) {
            tried += 1;
            let position = self.extents.position(index);
            let at = self.start(index / self.extents.0[0]) + position[0];
            let neighbour = |(back, _)| {
                self.offsets(position, back)
                    .map_or(0, |it| self.numbers[at.wrapping_add_signed(it.1)])
            };
            let terms = NEIGHBOURS.map(neighbour);
            if terms != [0; COUNT] && hints.data[index] != ABSENT {
                let sum: i64 =
                    terms.iter().zip(weights).map(|(a, b)| i64::from(*a) * i64::from(*b)).sum();
                let size: f64 =
                    terms.iter().map(|it| u64::from(it.unsigned_abs())).sum::<u64>() as f64;
                let error = f64::from(self.numbers[at]) - sum as f64 / f64::from(ONE);
                // Bits go with the logarithm of an error, so a rough place must count for less.
                let scale = 1.0 + size / COUNT as f64 + 0.3 * error.abs();
                fit.add(terms, error, 1.0 / (scale * scale));
                if fit.samples() == wanted {
                    break;
                }
            }
        }
        let places = count as f64 * fit.samples() as f64 / f64::from(tried);
        // Most numbers are small, and for those a smaller error saves less than its logarithm.
        fit.change(0.6 * places, used)
    }
}

/// The neighbours of the places of one row.
struct Around {
    /// The offsets to the other rows that they lie in.
    rows: Taps,
    prediction: Taps,
    left_prediction: [i32; 2],
    /// These weights add up to about 64.
    activity: Taps,
    left_activity: i32,
}

impl Around {
    /// A number below [`KINDS`] that rows with the same neighbours share.
    #[inline(always)]
    fn kind(band: &Band, [_, y, z, w]: [usize; 4]) -> usize {
        let cases = [y > 0, y > 1, y + 1 < band.extents.0[1], z > 0, w > 0];
        cases.iter().fold(0, |set, case| 2 * set + usize::from(*case))
    }

    #[inline(never)]
    fn at(band: &Band, position: [usize; 4], weights: &Weights) -> Self {
        let exists =
            |(&(back, activity), &weight)| Some((band.offsets(position, back)?, activity, weight));
        let above = || NEIGHBOURS.iter().zip(weights).skip(2).filter_map(exists);
        let total = LEFT_WEIGHT + above().map(|it| it.1).sum::<i32>();
        let activity: Taps =
            above().map(|(at, activity, _)| (at.1, 64 * activity / total)).collect();
        Self {
            rows: above().map(|(at, ..)| (at.0, 1)).collect(),
            prediction: above().map(|(at, _, weight)| (at.1, weight)).collect(),
            left_prediction: [weights[0], weights[1]],
            left_activity: 64 - activity.iter().map(|tap| tap.1).sum::<i32>(),
            activity,
        }
    }
}

/// What a row has had so far.
#[derive(Clone, Copy, Default)]
struct Left {
    numbers: [i32; 2],
    /// A running mean of the misses, in sixteenths.
    recent: i32,
    is_owed: bool,
}

/// What the other rows and the hints say of the places of a group, and what those come to.
struct Group {
    predictions: [i32; GROUP],
    activities: [i32; GROUP],
    /// The class of the hint, or [`ABSENT`].
    hints: [i32; GROUP],
    numbers: [i32; GROUP],
    misses: [i32; GROUP],
    has_absent: bool,
    left_prediction: [i32; 2],
    left_activity: i32,
}

impl Group {
    #[inline(always)]
    fn new(around: &Around, hints: Lanes<4>, activities: Lanes<4>, predictions: Lanes<4>) -> Self {
        let array = |lanes: Lanes<4>| {
            let mut array = [0; GROUP];
            lanes.store(&mut array, 0);
            array
        };
        let (zero, is_coast) = (Lanes::splat(0), hints.exceeds(Lanes::splat(MAX_HINT)));
        let usual = activities + Lanes::splat(ONE / 4);
        let class =
            zero - hints.exceeds(usual) - (hints >> 2).exceeds(usual) - (hints >> 4).exceeds(usual);
        let class = is_coast.select(Lanes::splat(HINTS as i32 - 1), class) | hints >> 31;
        Self {
            predictions: array(predictions + Lanes::splat(ONE / 2)),
            activities: array(activities + Lanes::splat(FLOOR as i32)),
            hints: array(class),
            numbers: [0; GROUP],
            misses: [0; GROUP],
            has_absent: (zero - hints).greatest() > 0,
            left_prediction: around.left_prediction,
            left_activity: around.left_activity,
        }
    }
}
