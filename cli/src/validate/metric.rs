//! The conformance suite for metrics.

use std::fmt;

use h5zwasm::probe::{Comparison, Metric, Options, Setting};
use h5zwasm::{Element, ErrorKind, Result};

use super::cases::{self, Case};
use super::report::{Check, Report, Verdict};
use super::suite::spread;
use super::values::{Random, Values, to_f64};
use super::{Arguments, description, memory, settings};
use crate::data::Sample;
use crate::output::problem;

#[rustfmt::skip]
const SHAPES: &[&[usize]] = &[
    &[1], &[2], &[7], &[257], &[1, 1], &[1, 13], &[13, 1], &[5, 7], &[37, 54], &[3, 5, 7],
    &[12, 13, 14], &[2, 3, 20, 15], &[2, 1, 3, 1, 2], &[2; 8],
];
/// With fewer valid values, or only equal ones, many measures have no meaning.
const ENOUGH_VALUES: usize = 100;
/// How many trials each of the slower checks takes.
const FEW: usize = 40;

/// A case with a lossy copy of it.
struct Trial {
    case: Case,
    options: Options,
    comparison: Comparison,
}

pub fn examine(
    arguments: &Arguments,
    metric: &Metric,
    given: &Setting,
    samples: &[Sample],
    mut report: Report,
) -> Result<Report> {
    let Arguments { file, cd_values, against, replay, save, .. } = arguments;
    if !cd_values.is_empty() || [against, replay, save].iter().any(|it| it.is_some()) {
        return Err(problem("a metric takes no --cd-values, --against, --replay or --save"));
    }
    let (version, imports) = metric.interfaces();
    report.add(Check::Component, Verdict::pass(format_args!("h5zwasm:metric@{version}")));
    report.add(Check::Name, description::name(&metric.info, file));
    report.add(Check::Capabilities, description::capabilities(imports));
    report.add(Check::Description, description::described(&metric.info, ""));
    if report.failures().contains(&Check::Description) {
        return Ok(report);
    }
    let trials = trials(metric, &given.clone().without(&["min", "max"]), samples)?;
    let mut add =
        |check, outcome: Result<Verdict>| report.add(check, outcome.unwrap_or_else(Verdict::fail));
    match results(metric, &trials) {
        Ok((sound, verdict)) => {
            add(Check::Results, Ok(verdict));
            let sound: Vec<_> = sound.iter().collect();
            add(Check::NoState, isolation(metric, &sound));
            let metric = metric.fresh();
            let round = || {
                spread(&sound, FEW).try_for_each(|(trial, _)| trial.measure(&metric).map(drop))?;
                Ok(metric.memory())
            };
            add(Check::Memory, memory::stays_level(round));
        }
        Err(error) => add(Check::Results, Err(error)),
    }
    Ok(report)
}

fn trials(metric: &Metric, given: &Setting, samples: &[Sample]) -> Result<Vec<Trial>> {
    let base = settings::base(&metric.info, given)?;
    let mut cases = cases::of_samples(&base, samples);
    for setting in settings::variations(&metric.info, given, &base).iter().chain([&base]) {
        for (shape, element) in
            SHAPES.iter().flat_map(|it| [(it, Element::F32), (it, Element::I16)])
        {
            let kinds =
                [Values::Smooth, Values::Noisy, Values::Runs, Values::Constant, Values::Nans];
            cases.extend(kinds.map(|values| Case::new(setting, element, shape, values)));
        }
    }
    cases.retain(|case| case.layout.element().is_number());
    let trials = cases.into_iter().map(|case| {
        let (options, comparison) = (case.setting.options_for(&metric.info)?, with_errors(&case));
        Ok(comparison.valid.contains(&true).then_some(Trial { case, options, comparison }))
    });
    trials.filter_map(Result::transpose).collect()
}

/// The case beside a copy in which each value is off by up to a hundredth.
fn with_errors(case: &Case) -> Comparison {
    let (element, mut random) = (case.layout.element(), Random(1));
    let values = case.data.chunks_exact(element.size()).filter_map(|it| to_f64(element, it));
    let (valid, original): (Vec<_>, Vec<_>) =
        values.map(|it| (it.is_finite(), if it.is_finite() { it } else { 0.0 })).unzip();
    let off = |value: &f64| value * (0.99005 + (random.next() % 200) as f64 / 10_000.0);
    let decoded = original.iter().map(off).collect();
    Comparison { layout: case.layout.clone(), original, decoded, valid }
}

impl Trial {
    fn measure(&self, metric: &Metric) -> Result<f64> {
        metric.measure(&self.options, &self.comparison).map_err(|error| error.within(self))
    }

    fn is_degenerate(&self) -> bool {
        let Comparison { original, valid, .. } = &self.comparison;
        let values: Vec<_> = original.iter().zip(valid).filter(|it| *it.1).collect();
        values.len() < ENOUGH_VALUES || values.iter().all(|it| *it == values[0])
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}", self.case, self.case.values.name())
    }
}

/// Also returns the trials that have a result, with that.
fn results<'a>(metric: &Metric, trials: &'a [Trial]) -> Result<(Vec<(&'a Trial, f64)>, Verdict)> {
    let (mut sound, mut refusal, mut failure) = (Vec::new(), None, None);
    for trial in trials {
        match metric.plan(&trial.options, &trial.case.layout).map_err(|it| it.within(trial)) {
            Err(error) if error.kind() == ErrorKind::Invalid => _ = refusal.get_or_insert(error),
            Err(error) => return Err(error.within("plan fails")),
            Ok(()) => match trial.measure(metric) {
                Ok(value) => sound.push((trial, value)),
                Err(error) if trial.is_degenerate() && error.kind() != ErrorKind::Timeout => {
                    failure.get_or_insert(error);
                }
                Err(error) => return Err(error),
            },
        }
    }
    if let (true, Some(error)) = (sound.is_empty(), refusal.clone().or(failure.clone())) {
        return Err(error.within("it measures no block at all. First"));
    }
    let notes = [
        refusal.map(|error| format!("It refuses some, such as {error}")),
        failure.map(|error| {
            format!("It fails on some tiny or constant ones, which are then stored raw: {error}")
        }),
    ];
    let verdict = Verdict::pass(format_args!("it gives a number for {} blocks", sound.len()));
    Ok((sound, verdict.noting(notes.into_iter().flatten())))
}

/// The results have come from one instance, and these have new ones.
fn isolation(metric: &Metric, sound: &[&(&Trial, f64)]) -> Result<Verdict> {
    for (trial, value) in spread(sound, FEW) {
        if trial.measure(&metric.fresh())? != *value {
            return Err(problem(format_args!("{trial}: the result depends on an earlier call")));
        }
    }
    Ok(Verdict::pass("no call depends on an earlier one"))
}
