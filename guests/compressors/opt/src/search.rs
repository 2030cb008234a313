//! Choosing the settings to try next: a bracketing search for a root, several points at a time.
//!
//! A child's best setting lies at the "edge", where it just meets the constraints. The first rounds
//! go outward until two neighbouring settings bracket the edge. Each later round narrows the
//! bracket in two ways at once. Two points straddle the root that linear interpolation predicts, as
//! in regula falsi, which is quick where the measure is smooth. The others divide the bracket
//! evenly, as bisection does, which makes progress where it is not.
//!
//! The constants trade trials for closeness to the best setting. They can change which setting is
//! stored, but every setting that wins has been measured to meet the constraints.

use crate::axis::Axis;
use crate::goal::{Candidate, Goal, Outcome};

/// The most rounds for one variant, which bounds the time where a search doesn't settle.
const MAX_ROUNDS: usize = 12;
/// The relative difference in cost between a bracket's ends below which it isn't worth narrowing.
const CLOSE_ENOUGH: f64 = 0.003;
/// How many more settings to try past the edge under `ks`, 1.5 resolutions apart. The
/// Kolmogorov-Smirnov statistic is ragged, so one of them may pass again.
const RAGGED_REACH: usize = 16;

/// The best outcome of any child that meets the constraints.
pub fn winner(lines: &[Search], goal: Goal) -> Option<Outcome> {
    lines.iter().filter_map(|line| line.best(goal)).min_by(|a, b| goal.order(a, b))
}

/// The best setting of the fastest variant. Single timings are noisy, so its least time counts.
pub fn fastest(lines: &[Search], goal: Goal) -> Option<Outcome> {
    let timed = lines.iter().filter_map(|line| {
        let admitted = line.tried.iter().filter(|outcome| goal.admits(outcome));
        Some((line.best(goal)?, admitted.map(|outcome| outcome.seconds).reduce(f64::min)?))
    });
    timed.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(best, _)| best)
}

/// The search for one variant of a child.
pub struct Search {
    variant: u64,
    axis: Option<Axis>,
    /// The outcomes so far, sorted by the option's value.
    tried: Vec<Outcome>,
    rounds: usize,
    /// Whether the last round has found only known results, as it does where the child's output
    /// changes in steps.
    has_stalled: bool,
}

impl Search {
    pub fn new(variant: usize, axis: Option<Axis>) -> Self {
        Self { variant: variant as u64, axis, tried: Vec::new(), rounds: 0, has_stalled: false }
    }

    pub fn first(&self) -> Outcome {
        self.tried[0]
    }

    fn best(&self, goal: Goal) -> Option<Outcome> {
        self.tried.iter().filter(|it| goal.admits(it)).copied().min_by(|a, b| goal.order(a, b))
    }

    /// Takes in this variant's outcomes from a round.
    pub fn learn(&mut self, round: &[Outcome]) {
        let own: Vec<_> = round.iter().filter(|it| it.candidate.variant == self.variant).collect();
        let is_known = |new: &&Outcome| {
            self.tried.iter().any(|old| (old.size, old.squares) == (new.size, new.squares))
        };
        self.has_stalled = own.iter().all(is_known);
        self.rounds += 1;
        self.tried.extend(own);
        self.tried.sort_by(|a, b| a.candidate.value.total_cmp(&b.candidate.value));
    }

    /// The candidates for the next round. There are none once this search has ended, or can't come
    /// up to `to_beat`.
    pub fn next(
        &self,
        goal: Goal,
        width: usize,
        to_beat: Option<&Outcome>,
        is_ragged: bool,
    ) -> Vec<Candidate> {
        let candidate = |value| Candidate { variant: self.variant, value };
        let Some(axis) = &self.axis else {
            return (self.rounds == 0).then(|| candidate(f64::NAN)).into_iter().collect();
        };
        let mut values = match self.rounds {
            0 => opening(axis, width),
            MAX_ROUNDS.. => Vec::new(),
            _ => {
                let positions = self.onward(axis, goal, width, to_beat, is_ragged);
                positions.into_iter().map(|position| axis.value_at(position)).collect()
            }
        };
        values.sort_by(f64::total_cmp);
        values.dedup();
        values.retain(|value| self.tried.iter().all(|old| old.candidate.value != *value));
        values.into_iter().map(candidate).collect()
    }

    /// The positions to try in a round after the first.
    fn onward(
        &self,
        axis: &Axis,
        goal: Goal,
        width: usize,
        to_beat: Option<&Outcome>,
        is_ragged: bool,
    ) -> Vec<f64> {
        let point = |it: &Outcome| (axis.position(it.candidate.value), goal.pressure(it));
        let Some((inside, outside)) = self.edge(goal) else {
            return self.outward(axis, goal, width);
        };
        let (cost, hope) = (goal.cost(inside), goal.cost(outside));
        if to_beat.is_some_and(|rival| goal.cost(rival) < hope * if is_ragged { 0.95 } else { 1.0 })
        {
            return Vec::new();
        }
        let ((from, low), (to, high), step) = (point(inside), point(outside), axis.resolution());
        let is_close = (to - from).abs() <= step || cost - hope <= CLOSE_ENOUGH * cost;
        if !is_close && !self.has_stalled {
            // The interpolated root, as a part of the bracket. An end that is infinite tells
            // nothing, and then the midpoint serves.
            let share =
                Some(low / (low - high)).filter(|share| share.is_finite() && high.is_finite());
            let share = share.unwrap_or(0.5);
            let reach = (0.45 * step / (to - from).abs()).max(0.05 * share.min(1.0 - share));
            let even = (1..width - 1).map(|at| at as f64 / (width - 1) as f64);
            let shares =
                even.chain([share - reach, share + reach]).filter(|it| 0.0 < *it && *it < 1.0);
            return shares.map(|share| from + share * (to - from)).collect();
        }
        if !is_ragged || !is_close || matches!(goal, Goal::Size(_)) {
            return Vec::new();
        }
        let past = (1..=RAGGED_REACH).map(|at| to + (1.5 * step * at as f64).copysign(to - from));
        let is_new = |at: &f64| self.tried.iter().all(|old| (point(old).0 - at).abs() > 0.9 * step);
        past.filter(is_new).collect()
    }

    /// The best bracket: two neighbouring outcomes, the first within the limit and the second
    /// beyond it but cheaper.
    fn edge(&self, goal: Goal) -> Option<(&Outcome, &Outcome)> {
        let pairs =
            self.tried.windows(2).flat_map(|pair| [(&pair[0], &pair[1]), (&pair[1], &pair[0])]);
        let is_edge = |(inside, outside): &(&Outcome, &Outcome)| {
            goal.pressure(inside) <= 0.0
                && goal.pressure(outside) > 0.0
                && goal.cost(outside) < goal.cost(inside)
        };
        pairs.filter(is_edge).min_by(|a, b| goal.order(a.0, b.0))
    }

    /// The positions to try while there is no bracket. An error bound goes further out, twice as
    /// far with each round.
    fn outward(&self, axis: &Axis, goal: Goal, width: usize) -> Vec<f64> {
        let (least, greatest) = (&self.tried[0], &self.tried[self.tried.len() - 1]);
        let is_met = |outcome| goal.pressure(outcome) <= 0.0;
        let upward = match goal {
            _ if axis.guess.is_none() => return Vec::new(),
            Goal::Smallest if is_met(greatest) => true,
            Goal::Smallest if !is_met(least) && least.squares > 0.0 => false,
            Goal::Size(_) if !is_met(greatest) && greatest.excess <= 0.0 => true,
            Goal::Size(_) if is_met(least) && least.squares > 0.0 => false,
            _ => return Vec::new(),
        };
        let (end, sign) = if upward { (greatest, 1.0) } else { (least, -1.0) };
        let reach = sign * 2.0 * f64::from(1 << self.rounds);
        let at = |step: usize| (step as f64 / width as f64).powi(2) * reach;
        (1..=width).map(|step| axis.position(end.candidate.value) + at(step)).collect()
    }
}

/// The values for the first round: from just below a guess upward, or else across the whole range.
fn opening(axis: &Axis, width: usize) -> Vec<f64> {
    let Some(guess) = axis.guess else { return axis.spread(width) };
    // A quantizer uses all of its bound, and a transform coder about a tenth. So the values reach
    // up to e^3, or 20, times the guess.
    let [from, to] = [-0.05, 3.0].map(|step| axis.position(guess) + step);
    let spread =
        (0..width - 1).map(|at| axis.value_at(from + (to - from) * at as f64 / (width - 2) as f64));
    spread.chain([guess]).collect()
}
