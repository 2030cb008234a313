//! Holding a spec's options against what the compressor declares.

use h5zwasm_format::spec::{Argument, Stage};
use h5zwasm_format::{Error, Result};

use super::guarantees::{Guarantees, host_options, parse_flag};
use crate::base::hints::did_you_mean;
use crate::sandbox::{Domain, Info, Options, Value, value};

/// The bound under which a compressor keeps whole numbers apart, as the host's codes need.
pub(super) const CODE_BOUND: f64 = 0.499;

/// A stage's options, sorted by who reads them.
pub(crate) struct Sorted {
    /// Typed, in their declared order, with defaults filled in. With a bound of the host's, `abs`
    /// may be an estimate.
    pub guest: Options,
    pub host: Guarantees,
    /// The `abs` that the spec gives.
    pub abs: Option<f64>,
}

pub(crate) fn bind(stage: &Stage, info: &Info) -> Result<Sorted> {
    let mut stage = stage.clone();
    let host = Guarantees::take_from(&mut stage, info)?;
    let estimate = host.rel.or(host.relative.map(|_| CODE_BOUND));
    let estimate = estimate.filter(|_| stage.options.iter().all(|(name, _)| name != "abs"));
    if let Some(abs) = estimate {
        stage.set("abs", Argument::Word(format!("{:e}", accepted_abs(info, abs))));
    }
    let guest = bind_declared(&stage, info, host_options(info))?;
    let abs = match value::find(&guest, "abs") {
        Some(&Value::Real(abs)) if estimate.is_none() => Some(abs),
        _ => None,
    };
    Ok(Sorted { guest, host, abs })
}

/// Checks the options that are given. A parent may yet supply those that are required.
pub(crate) fn check_given(stage: &Stage, info: &Info) -> Result<Guarantees> {
    let mut lenient = info.clone();
    lenient.options.iter_mut().for_each(|option| option.required = false);
    bind(stage, &lenient).map(|sorted| sorted.host)
}

/// The options with another `abs`, or the nearest that the compressor takes.
pub(crate) fn with_abs(options: &Options, info: &Info, abs: f64) -> Options {
    let abs = accepted_abs(info, abs);
    let replace = |(name, value): &(String, Value)| {
        (name.clone(), if name == "abs" { Value::Real(abs) } else { value.clone() })
    };
    options.iter().map(replace).collect()
}

/// The bound nearest to `abs` that the compressor takes.
pub(super) fn accepted_abs(info: &Info, abs: f64) -> f64 {
    match info.options.iter().find(|option| option.name == "abs").map(|it| &it.domain) {
        Some(&Domain::Real(min, max)) => {
            abs.max(f64::MIN_POSITIVE).min(max.unwrap_or(f64::MAX)).max(min.unwrap_or(f64::MIN))
        }
        _ => abs,
    }
}

/// The options with another value, or none, as the one that marks missing data.
pub(super) fn with_fill(options: &Options, fill: Option<&[u8]>) -> Options {
    let others = options.iter().filter(|(name, _)| name != "host:fill").cloned();
    others.chain(fill.map(|fill| ("host:fill".into(), Value::Bytes(fill.into())))).collect()
}

/// `also` names the options that were taken out of the stage, for the sake of messages.
pub(crate) fn bind_declared(stage: &Stage, info: &Info, also: &[&str]) -> Result<Options> {
    let compressor = &stage.name;
    let declared: Vec<&str> = info
        .options
        .iter()
        .map(|option| option.name.as_str())
        .chain(also.iter().copied())
        .collect();
    if let Some((name, _)) =
        stage.options.iter().find(|(name, _)| !declared.contains(&name.as_str()))
    {
        let hint = did_you_mean(name, declared.iter().copied());
        // Without a bound it may be lossless, and would then refuse the host's options.
        let sure = if also.contains(&"rel") { &declared } else { &declared[..info.options.len()] };
        let known = if sure.is_empty() { "none".into() } else { sure.join(", ") };
        return Err(Error::invalid(format_args!(
            "`{compressor}` has no option `{name}`.{hint} Its options: {known}"
        )));
    }

    let mut bound = Options::new();
    for option in &info.options {
        let (name, domain) = (&option.name, &option.domain);
        let value = match stage.options.iter().find(|(given, _)| given == name) {
            Some((_, argument)) => Some(convert(argument, domain).ok_or_else(|| {
                Error::invalid(format_args!(
                    "the option `{name}` of `{compressor}` must be {domain}, not `{argument}`"
                ))
            })?),
            None if option.required => {
                let other = if name == "abs" && also.contains(&"rel") {
                    ", or else `rel`, `pw_rel` or `digits`"
                } else {
                    ""
                };
                return Err(Error::invalid(format_args!(
                    "`{compressor}` needs the option `{name}`, which is {domain}{other}"
                )));
            }
            None => option.default.clone(),
        };
        bound.extend(value.map(|value| (name.clone(), value)));
    }
    Ok(bound)
}

fn convert(argument: &Argument, domain: &Domain) -> Option<Value> {
    fn within<T: PartialOrd + Copy>(value: T, min: Option<T>, max: Option<T>) -> Option<T> {
        (min.is_none_or(|min| min <= value) && max.is_none_or(|max| value <= max)).then_some(value)
    }
    let word = match (argument, domain) {
        (Argument::Word(word), _) => word,
        (Argument::Child(child), Domain::Pipeline | Domain::Metrics) => {
            return Some(Value::Text(child.to_string()));
        }
        (Argument::Child(_), _) => return None,
    };
    match domain {
        Domain::Pipeline => None,
        Domain::Metrics => Some(Value::Text(word.clone())),
        Domain::Flag => parse_flag(word).map(Value::Flag),
        Domain::Int(min, max) => within(word.parse().ok()?, *min, *max).map(Value::Int),
        Domain::Real(min, max) => {
            within(word.parse().ok()?, *min, *max).filter(|real| real.is_finite()).map(Value::Real)
        }
        Domain::Text(choices) if choices.is_empty() => Some(Value::Text(word.clone())),
        Domain::Text(choices) => {
            let exact = choices.iter().find(|choice| *choice == word);
            let similar = || choices.iter().find(|choice| choice.eq_ignore_ascii_case(word));
            exact.or_else(similar).cloned().map(Value::Text)
        }
    }
}
