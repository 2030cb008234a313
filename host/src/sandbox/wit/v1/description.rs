//! A guest's answer to `describe`, checked and in our own types.

use h5zwasm_format::spec::is_name;
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Layout, Result};

use super::generated::exports::h5zwasm::plugin::compressor as guest;
use super::generated::metric::exports::h5zwasm::metric::metric;
use super::lift_options;
use crate::sandbox::{Domain, Info, OptionInfo, Value, value};

pub fn lift_info(info: guest::Info) -> Result<Info> {
    Ok(Info {
        options: info.options.into_iter().map(lift_option).collect::<Result<_>>()?,
        elements: info.elements.iter().map(|name| excerpt(name, 40)).collect(),
        max_rank: value::count(&lift_options(info.more), "max-rank")
            .map_or(Layout::MAX_RANK, |rank| rank.min(Layout::MAX_RANK)),
        ..Info::plain(&info.name, &info.version, &info.summary)
    })
}

pub fn lift_metric_info(info: metric::Info) -> Result<Info> {
    let lift = |metric::OptionInfo { name, kind, help, more }| {
        let option = lift_option(guest::OptionInfo { name, kind, help, more })?;
        let problem = match (&*option.name, &option.domain) {
            ("min" | "max", _) => "has a name that the host takes for the limits",
            (_, Domain::Pipeline | Domain::Metrics) => "has a kind that is for compressors",
            _ => return Ok(option),
        };
        Err(Error::unavailable(format_args!("its option `{}` {problem}", option.name)))
    };
    Ok(Info {
        options: info.options.into_iter().map(lift).collect::<Result<_>>()?,
        ..Info::plain(&info.name, &info.version, &info.summary)
    })
}

fn lift_option(option: guest::OptionInfo) -> Result<OptionInfo> {
    let name = excerpt(&option.name, 80);
    if !is_name(&name) {
        return Err(Error::unavailable(format_args!(
            "no spec can name its option `{name}`; use lower-case letters, digits, - and _"
        )));
    }
    let more = lift_options(option.more);
    let get = |key| value::find(&more, key);
    let int = |key| if let Some(Value::Int(int)) = get(key) { Some(*int) } else { None };
    let real = |key| match get(key) {
        Some(Value::Real(real)) => Some(*real).filter(|real| real.is_finite()),
        _ => int(key).map(|int| int as f64),
    };
    let choices = more.iter().filter_map(|entry| match entry {
        (key, Value::Text(choice)) if key == "choice" => Some(choice.clone()),
        _ => None,
    });
    let domain = match option.kind.as_str() {
        "flag" => Domain::Flag,
        "int" => Domain::Int(int("min"), int("max")),
        "real" => Domain::Real(real("min"), real("max")),
        "text" => Domain::Text(choices.collect()),
        "pipeline" => Domain::Pipeline,
        "metrics" => Domain::Metrics,
        kind => {
            let kind = excerpt(kind, 40);
            return Err(Error::unavailable(format_args!(
                "its option `{name}` has the unknown kind `{kind}`"
            )));
        }
    };
    let default = get("default").cloned();
    Ok(OptionInfo {
        name,
        help: excerpt(&option.help, 200),
        domain,
        default,
        required: matches!(get("required"), Some(Value::Flag(true))),
    })
}
