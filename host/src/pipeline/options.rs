//! Holding a spec's options against what the compressor declares.

use h5zwasm_format::spec::{Argument, Stage};
use h5zwasm_format::{Error, Result};

use crate::base::hints::did_you_mean;
use crate::sandbox::{Domain, Info, Options, Value};

/// The options that the host takes on behalf of a compressor that declares `abs`. Any that is lossy
/// may have a `fill`.
const HOST_OPTIONS: [&str; 3] = ["rel", "fill", "stable"];

/// A stage's options, sorted by who reads them.
pub(crate) struct Sorted {
    /// Typed, in their declared order, with defaults filled in.
    pub guest: Options,
    /// The error bound as a part of each chunk's range. The guest's `abs` is then an estimate.
    pub rel: Option<f64>,
    /// The fill value, as it was typed.
    pub fill: Option<String>,
    pub stable: bool,
}

pub(crate) fn bind(stage: &Stage, info: &Info) -> Result<Sorted> {
    let declared = |name: &str| info.options.iter().find(|option| option.name == name);
    let mut stage = stage.clone();
    let mut take = |name: &str| {
        let at = stage.options.iter().position(|given| given.0 == name && declared(name).is_none());
        at.map(|at| stage.options.remove(at).1.to_string())
    };
    let Some(&Domain::Real(min, max)) = declared("abs").map(|abs| &abs.domain) else {
        // Only one that knows numbers can be lossy. Its plan will tell whether it is.
        let fill = if info.elements.is_empty() { None } else { take("fill") };
        let guest = bind_declared(&stage, info, &[])?;
        return Ok(Sorted { guest, rel: None, fill, stable: false });
    };
    let [rel, fill, stable] = HOST_OPTIONS.map(take);
    let name = stage.name.clone();
    let positive = |text: String| {
        text.parse().ok().filter(|rel: &f64| *rel > 0.0 && rel.is_finite()).ok_or_else(|| {
            Error::invalid(format_args!(
                "the option `rel` of `{name}` must be a positive number, not `{text}`"
            ))
        })
    };
    let rel = rel.map(positive).transpose()?;
    let stable =
        match stable.map(|text| (convert(&Argument::Word(text.clone()), &Domain::Flag), text)) {
            Some((None, text)) => {
                return Err(Error::invalid(format_args!(
                    "the option `stable` of `{name}` must be true or false, not `{text}`"
                )));
            }
            flag => matches!(flag, Some((Some(Value::Flag(true)), _))),
        };
    if stable && rel.is_some() {
        return Err(Error::invalid(
            "`stable` needs `abs`, since `rel` moves the grid with each rewrite",
        ));
    }
    if let Some(rel) = rel {
        if stage.options.iter().any(|(name, _)| name == "abs") {
            return Err(Error::invalid(format_args!("`{name}` takes `abs` or `rel`, not both")));
        }
        let estimate = format!("{:e}", clamp(rel, min, max));
        stage.options.push(("abs".into(), Argument::Word(estimate)));
    }
    Ok(Sorted { guest: bind_declared(&stage, info, &HOST_OPTIONS)?, rel, fill, stable })
}

/// Checks the options that are given. A parent may yet supply those that are required.
pub(crate) fn check_given(stage: &Stage, info: &Info) -> Result<()> {
    let mut lenient = info.clone();
    lenient.options.iter_mut().for_each(|option| option.required = false);
    bind(stage, &lenient).map(drop)
}

/// The options with another `abs`, or the nearest that the compressor takes.
pub(crate) fn with_abs(options: &Options, info: &Info, abs: f64) -> Options {
    let abs = match info.options.iter().find(|option| option.name == "abs").map(|it| &it.domain) {
        Some(&Domain::Real(min, max)) => clamp(abs.max(f64::MIN_POSITIVE), min, max),
        _ => abs,
    };
    let replace = |(name, value): &(String, Value)| {
        (name.clone(), if name == "abs" { Value::Real(abs) } else { value.clone() })
    };
    options.iter().map(replace).collect()
}

fn clamp(value: f64, min: Option<f64>, max: Option<f64>) -> f64 {
    value.min(max.unwrap_or(f64::MAX)).max(min.unwrap_or(f64::MIN))
}

/// `also` names the options that were taken out of the stage, for the sake of messages.
fn bind_declared(stage: &Stage, info: &Info, also: &[&str]) -> Result<Options> {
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
        let known = if declared.is_empty() { "none".into() } else { declared.join(", ") };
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
                let other = if name == "abs" && !also.is_empty() { ", or else `rel`" } else { "" };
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
        (Argument::Child(child), Domain::Pipeline) => return Some(Value::Text(child.to_string())),
        (Argument::Child(_), _) => return None,
    };
    match domain {
        Domain::Pipeline => None,
        Domain::Flag => match word.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(Value::Flag(true)),
            "false" | "no" | "off" | "0" => Some(Value::Flag(false)),
            _ => None,
        },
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
