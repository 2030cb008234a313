//! Holding a spec's options against what the compressor declares.

use crate::error::did_you_mean;
use crate::info::Domain;
use crate::sandbox::wit::{Options, Value};
use crate::spec::{Argument, Stage};
use crate::{Error, Info, Result};

/// The typed options of a stage in their declared order, with defaults filled in.
pub(crate) fn bind(stage: &Stage, info: &Info) -> Result<Options> {
    let compressor = &stage.name;
    let declared: Vec<&str> = info.options.iter().map(|option| option.name.as_str()).collect();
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
                return Err(Error::invalid(format_args!(
                    "`{compressor}` needs the option `{name}`, which is {domain}"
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
    let Argument::Word(word) = argument else { return None };
    match domain {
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
