//! The metrics that a spec lists, bound to their files, options and limits.

mod views;

use std::sync::Arc;

use h5zwasm_format::spec::Stage;
use h5zwasm_format::{Error, ErrorKind, Layout, Result, Spec};

use super::backoff::Backoff;
use super::guarantees::Guarantees;
use super::{Environment, options};
use crate::catalog::Loader;
use crate::sandbox::{Comparison, Domain, Metric, OptionInfo, Options, Score, Value, value};
pub(super) use views::views;

const LIMITS: [&str; 2] = ["min", "max"];

/// One entry of a list of metrics.
pub(super) struct BoundMetric {
    name: String,
    metric: Arc<Metric>,
    options: Options,
    limits: [Option<f64>; 2],
}

impl BoundMetric {
    pub fn new(loader: Loader, stage: &Stage) -> Result<Self> {
        let (name, metric) = (&stage.name, loader.metric(&stage.name)?);
        let mut info = metric.info.clone();
        info.options.extend(LIMITS.map(|name| OptionInfo {
            name: name.into(),
            help: String::new(),
            domain: Domain::Real(None, None),
            default: None,
            required: false,
        }));
        let mut options = options::bind_declared(stage, &info, &[])?;
        let limits = LIMITS.map(|limit| match value::find(&options, limit) {
            Some(&Value::Real(limit)) => Some(limit),
            _ => None,
        });
        options.retain(|(name, _)| !LIMITS.contains(&&**name));
        let problem = match limits {
            [None, None] => "needs `min` or `max`",
            [Some(min), Some(max)] if min > max => "has a `min` above its `max`",
            _ => return Ok(Self { name: name.clone(), metric, options, limits }),
        };
        Err(Error::invalid(format_args!("the metric `{name}` {problem}")))
    }

    /// Its worst score in any of these views, or none if there are none.
    pub fn score(&self, environment: &Environment, views: &[Comparison]) -> Result<Option<Score>> {
        let (name, [min, max]) = (&self.name, self.limits);
        let backoff = environment.backoffs.of(&format!("the metric {name}").into());
        let score = |view| {
            let value = self.measure(&backoff, view);
            let value =
                value.map_err(|it| it.within(format_args!("the metric `{name}` failed")))?;
            Ok(Score { name: name.clone(), value, min, max })
        };
        let scores = views.iter().map(score).collect::<Result<Vec<_>>>()?;
        Ok(scores.into_iter().min_by(|a, b| a.margin().total_cmp(&b.margin())))
    }

    fn measure(&self, backoff: &Backoff, view: &Comparison) -> Result<f64> {
        if !backoff.may_try() {
            return Err(Backoff::refusal());
        }
        let value = self.metric.measure(&self.options, view);
        backoff.record(value.as_ref().is_err_and(|it| it.kind() == ErrorKind::Timeout));
        value
    }
}

/// The entries of all lists of metrics in a spec's tree.
pub(super) fn listed_in(loader: Loader, spec: &Spec) -> Result<Vec<Stage>> {
    let mut listed = Vec::new();
    for stage in &spec.stages {
        let compressor = loader.get(&stage.name)?;
        let lists: Vec<_> = compressor.info().metric_options().collect();
        for option in &lists {
            listed.extend(stage.metrics(option)?);
        }
        for (_, child) in stage.children().filter(|(name, _)| !lists.contains(name)) {
            listed.extend(listed_in(loader, child)?);
        }
    }
    Ok(listed)
}

/// Refuses a measure of quality where the host would round the values before the stage sees them.
fn check_sight(loader: Loader, stage: &Stage) -> Result<()> {
    let compressor = loader.get(&stage.name)?;
    let own = ["psnr", "ks"].into_iter().filter(|_| stage.name == "opt");
    let is_given = |option: &&str| stage.options.iter().any(|it| it.0 == *option);
    match compressor.info().metric_options().chain(own).find(is_given) {
        Some(option) if Guarantees::take_from(&mut stage.clone(), compressor.info())?.stable => {
            Err(Error::invalid(format_args!(
                "`{option}` can't be kept with `stable`, which rounds the values before they are measured"
            )))
        }
        _ => Ok(()),
    }
}

/// Checks that a spec's metrics are installed, and take their options and such chunks. A plan
/// leaves this out, so that programs which only look at a dataset need no metric.
pub(crate) fn check(loader: Loader, spec: &Spec, chunk: Option<&Layout>) -> Result<()> {
    check_sight(loader, &spec.stages[0])?;
    for stage in listed_in(loader, spec)? {
        let BoundMetric { name, metric, options, .. } = BoundMetric::new(loader, &stage)?;
        let Some(chunk) = chunk else { continue };
        let refused = |it: Error| it.within(format_args!("the metric `{name}` can't take {chunk}"));
        metric.plan(&options, chunk).map_err(refused)?;
    }
    Ok(())
}
