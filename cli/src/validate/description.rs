//! The checks of what a compressor is and says about itself.

use std::collections::BTreeSet;
use std::path::Path;

use h5zwasm::probe::{Domain, Probe, Value};
use h5zwasm::{Info, OptionInfo};
use h5zwasm_component::fit_for_javascript;
use h5zwasm_format::spec::is_name;
use h5zwasm_format::text::printable;

use super::cases::NUMBERS;
use super::report::{Check, Report, Verdict};
use crate::files;

pub fn check(report: &mut Report, probe: &Probe, file: &Path, wasm: &[u8]) {
    let (info, (version, imports)) = (probe.info(), probe.interfaces());
    let package = if probe.is_numcodec() { "numcodecs:abc" } else { "h5zwasm:plugin" };
    report.add(Check::Component, Verdict::pass(format_args!("{package}@{version}")));
    report.add(Check::Name, name(info, file));
    report.add(Check::Capabilities, capabilities(imports));
    report.add(Check::JavaScript, javascript(probe, wasm));
    let types =
        if info.elements.is_empty() { "any, as opaque".into() } else { info.elements.join(" ") };
    report.add(Check::Description, described(info, &format!(" Types: {types}")));
}

/// `more` goes after its summary.
pub fn described(info: &Info, more: &str) -> Verdict {
    let verdict = match flaw(info) {
        Some(flaw) => Verdict::fail(flaw),
        None => Verdict::pass(format_args!("{}.{more}", info.summary.trim_end_matches('.'))),
    };
    verdict.noting(info.options.iter().map(|it| format!("{}= {it}", it.name)))
}

pub fn name(info: &Info, file: &Path) -> Verdict {
    let Info { name, version, .. } = info;
    let is_wasm = file.extension().is_some_and(|it| it.eq_ignore_ascii_case("wasm"));
    if !is_name(name) {
        Verdict::fail(format_args!(
            "it calls itself `{name}`; use lower-case letters, digits, - and _"
        ))
    } else if files::stem(file) != *name || !is_wasm {
        Verdict::fail(format_args!(
            "it calls itself `{name}`, and specs name it by its file; rename that to {name}.wasm"
        ))
    } else {
        Verdict::pass(format_args!("{name} {version}"))
    }
}

pub fn capabilities(imports: &[String]) -> Verdict {
    let asked = imports.iter().filter(|name| !name.starts_with("h5zwasm:plugin/types@"));
    let short = |name: &String| match name.strip_prefix("h5zwasm:") {
        Some(ours) => {
            ours.trim_start_matches("plugin/").split(['/', '@']).next().unwrap_or(ours).to_owned()
        }
        None => name.split('/').next().unwrap_or(name).to_owned(),
    };
    let asked: Vec<_> = asked.map(short).collect::<BTreeSet<_>>().into_iter().collect();
    let closed = asked.iter().any(|name| name.starts_with("wasi:"));
    let note =
        "Its WASI has no files, network, environment or time. What it prints goes to the log.";
    Verdict::pass(if asked.is_empty() { "none".into() } else { asked.join(", ") })
        .noting(closed.then(|| note.into()))
}

/// This never fails, since the filter runs the compressor either way.
fn javascript(probe: &Probe, wasm: &[u8]) -> Verdict {
    let foreign = || Err("they don't have the interface of numcodecs-wasm".into());
    match if probe.is_numcodec() { foreign() } else { fit_for_javascript(wasm) } {
        Ok(fit) => {
            Verdict::pass("runs in browsers and Node").noting(fit.calls_wasi_directly.then(|| {
                "It imports WASI 0.2 directly. There `decode` fails if it calls any of that.".into()
            }))
        }
        Err(cause) => Verdict::pass("does not run in browsers or Node")
            .noting([format!("The cause: {}.", printable(&cause))]),
    }
}

fn flaw(info: &Info) -> Option<String> {
    let known =
        |name: &str| name == "opaque" || NUMBERS.iter().any(|element| element.name() == name);
    if let Some(name) = info.elements.iter().find(|name| !known(name)) {
        return Some(format!(
            "there is no element type `{name}`; they have names such as u8 and f32"
        ));
    }
    info.options.iter().enumerate().find_map(|(index, option)| {
        let OptionInfo { name, domain, .. } = option;
        if info.options[..index].iter().any(|earlier| earlier.name == *name) {
            return Some(format!("it declares the option `{name}` twice"));
        }
        let default = option.default.as_ref().filter(|default| !allows(domain, default))?;
        Some(format!("the option `{name}` must be {domain}, but its default is {default:?}"))
    })
}

fn allows(domain: &Domain, value: &Value) -> bool {
    fn within<T: PartialOrd>(value: &T, min: &Option<T>, max: &Option<T>) -> bool {
        min.as_ref().is_none_or(|min| min <= value) && max.as_ref().is_none_or(|max| value <= max)
    }
    match (domain, value) {
        (Domain::Flag, Value::Flag(_)) => true,
        (Domain::Int(min, max), Value::Int(value)) => within(value, min, max),
        (Domain::Real(min, max), Value::Real(value)) => within(value, min, max),
        (Domain::Pipeline | Domain::Metrics, Value::Text(spec)) => {
            spec.parse::<h5zwasm::Spec>().is_ok()
        }
        (Domain::Text(choices), Value::Text(value)) => {
            choices.is_empty() || choices.contains(value)
        }
        _ => false,
    }
}
