//! Trying specs on a sample, and finding those that no other beats.

use std::time::Duration;

use h5zwasm::{ErrorKind, Result, Runtime, Spec, log};
use h5zwasm_conventions::rounded_down;
use serde::Serialize;

use crate::data::Sample;
use crate::difference::Difference;
use crate::measure::{Measurement, measure_for};
use crate::output::problem;
use crate::progress::Progress;

const PATIENCE: Duration = Duration::from_millis(40);
const MAX_STEPS: usize = 8;
/// A PSNR that is this many decibels over the goal is near enough.
const NEAR: f64 = 0.5;
/// Speeds that differ by less than this factor count as the same.
const NOISE: f64 = 1.15;

/// Bounds are in physical units.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Exact,
    Abs(f64),
    Rel(f64),
    Psnr(f64),
    /// This part of the real information.
    Information(f64),
    /// Any loss, to show what each would give.
    Survey,
}

#[derive(Serialize)]
pub struct Trial {
    pub spec: String,
    pub ratio: f64,
    pub encode_mb_per_s: f64,
    pub decode_mb_per_s: f64,
    pub max_error: Option<f64>,
    pub psnr: Option<f64>,
    /// Whether every spec with a higher ratio is clearly slower one way or the other.
    #[serde(rename = "best")]
    pub is_best: bool,
}

impl Trial {
    /// The speeds of encoding and of decoding.
    pub fn speeds(&self) -> [f64; 2] {
        [self.encode_mb_per_s, self.decode_mb_per_s]
    }
}

struct Search<'a> {
    runtime: &'a Runtime,
    sample: &'a Sample,
    scale: f64,
    stored: Fit<'a>,
}

/// From a spec that the user would give to `repack` to the one that it would store.
type Fit<'a> = &'a dyn Fn(&Spec) -> Result<Spec>;

/// There is at least one, and the highest ratio comes first. `specs` lack the bound if `goal` has one.
pub fn trials(
    runtime: &Runtime,
    sample: &Sample,
    scale: f64,
    stored: Fit,
    (goal, mut specs): (Goal, Vec<Spec>),
) -> Result<Vec<Trial>> {
    let search = Search { runtime, sample, scale, stored };
    if matches!(goal, Goal::Psnr(_)) {
        let able = specs.iter().filter(|it| runtime.declares(&it.stages[0].name, "favour_psnr"));
        specs.extend(able.map(|it| it.with_option("favour_psnr", "true")).collect::<Vec<_>>());
    }
    let (progress, mut trials) = (Progress::of_steps(specs.len()), Vec::new());
    for spec in &specs {
        match progress.part(&format!("{} {spec}", sample.name), 1, || search.reach(spec, goal)) {
            Ok(trial) => trials.extend(trial),
            // It doesn't take this data.
            Err(error) if error.kind() == ErrorKind::Invalid => {}
            Err(error) => {
                log::warn_once(&spec.to_string(), format_args!("leaving out \"{spec}\": {error}"))
            }
        }
    }
    trials.sort_by(|a: &Trial, b| {
        b.ratio.total_cmp(&a.ratio).then(b.encode_mb_per_s.total_cmp(&a.encode_mb_per_s))
    });
    let mut best: Vec<[f64; 2]> = Vec::new();
    for trial in &mut trials {
        let is_faster =
            |other: &[f64; 2]| (0..2).any(|way| trial.speeds()[way] > other[way] * NOISE);
        trial.is_best = best.is_empty()
            || goal == Goal::Survey
            || trial.ratio > 1.01 && best.iter().all(is_faster);
        best.extend(trial.is_best.then_some(trial.speeds()));
    }
    if trials.is_empty() {
        Err(problem("no installed compressor can do that with this data"))
    } else {
        Ok(trials)
    }
}

impl Search<'_> {
    /// None if this spec can't meet the goal.
    fn reach(&self, spec: &Spec, goal: Goal) -> Result<Option<Trial>> {
        Ok(match goal {
            Goal::Exact => Some(self.trial(spec, PATIENCE)?).filter(|it| it.max_error.is_none()),
            Goal::Information(_) | Goal::Survey => Some(self.trial(spec, PATIENCE)?),
            Goal::Abs(abs) => Some(self.with_abs(spec, abs, PATIENCE)?),
            Goal::Rel(rel) => {
                let spec = spec.with_option("rel", &rounded_down(rel, 6));
                Some(self.trial(&spec, PATIENCE)?)
            }
            Goal::Psnr(psnr) => self
                .loosest(spec, psnr)?
                .map(|abs| self.with_abs(spec, abs, PATIENCE))
                .transpose()?,
        })
    }

    /// About the greatest bound that keeps this PSNR.
    fn loosest(&self, spec: &Spec, goal: f64) -> Result<Option<f64>> {
        let mut values = Difference::new(self.sample.fills.clone());
        self.sample
            .chunks
            .iter()
            .for_each(|(layout, data)| values.add(layout.element(), data, data));
        // That is where errors that are spread evenly would meet it.
        let mut abs = values.range().max(f64::MIN_POSITIVE) * self.scale * 3_f64.sqrt()
            / 10_f64.powf(goal / 20.0);
        let (mut good, mut bad) = (None, f64::INFINITY);
        for _ in 0..MAX_STEPS {
            abs = rounded_down(abs, 2).parse().unwrap_or(abs);
            if good.is_some_and(|good| abs <= good) {
                break;
            }
            let excess =
                self.with_abs(spec, abs, Duration::ZERO)?.psnr.map_or(20.0, |psnr| psnr - goal);
            if excess < 0.0 {
                bad = abs
            } else {
                good = Some(abs)
            }
            if (0.0..NEAR).contains(&excess) || values.range() == 0.0 {
                break;
            }
            abs *= 10_f64.powf(excess / 20.0);
            if let Some(good) = good.filter(|good| abs >= bad || abs <= *good && bad.is_finite()) {
                abs = (good * bad).sqrt();
            }
        }
        Ok(good)
    }

    fn with_abs(&self, spec: &Spec, abs: f64, patience: Duration) -> Result<Trial> {
        self.trial(&spec.with_option("abs", &rounded_down(abs, 6)), patience)
    }

    fn trial(&self, given: &Spec, patience: Duration) -> Result<Trial> {
        let measurement = measure_for(self.runtime, &(self.stored)(given)?, self.sample, patience)?;
        let Measurement { difference, .. } = &measurement;
        Ok(Trial {
            spec: given.to_string(),
            ratio: measurement.ratio(),
            encode_mb_per_s: measurement.speeds()[0],
            decode_mb_per_s: measurement.speeds()[1],
            max_error: difference.as_ref().map(|it| it.max_error * self.scale),
            psnr: difference.as_ref().and_then(Difference::psnr),
            is_best: false,
        })
    }
}
