//! `h5zwasm list`.

use std::borrow::Cow;

use clap::Args;
use h5zwasm::{Array, Element, Info, Installed, Layout, Result, Runtime, probe};
use serde::Serialize;

use crate::output::{print, print_json, shown};

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm list
  h5zwasm list --json | jq -r '.compressors[].name'";

#[derive(Args)]
pub struct Arguments {
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let mut installed = runtime.installed();
    installed.sort_by_key(|it| (it.filter_id, it.is_metric));
    if !arguments.json {
        return print(report(runtime, &installed));
    }
    print_json(&JsonReport {
        compressors: installed.iter().map(to_json).collect(),
        folders: runtime.folders().iter().map(|it| it.to_string_lossy().into()).collect(),
        threads: runtime.threads(),
    })
}

#[derive(Serialize)]
struct JsonReport<'a> {
    compressors: Vec<JsonCompressor<'a>>,
    folders: Vec<String>,
    threads: usize,
}

#[derive(Serialize)]
struct JsonCompressor<'a> {
    name: &'a str,
    path: Cow<'a, str>,
    hides: Vec<Cow<'a, str>>,
    trusted: bool,
    filter_id: Option<u16>,
    metric: bool,
    version: Option<&'a str>,
    summary: Option<&'a str>,
    options: Vec<JsonOption<'a>>,
    error: Option<String>,
}

#[derive(Serialize)]
struct JsonOption<'a> {
    name: &'a str,
    help: &'a str,
    values: String,
    required: bool,
}

fn to_json(compressor: &Installed) -> JsonCompressor<'_> {
    let info = compressor.info.as_ref().ok();
    let options = info.iter().flat_map(|it| &it.options).map(|option| JsonOption {
        name: &option.name,
        help: &option.help,
        values: option.to_string(),
        required: option.required,
    });
    JsonCompressor {
        name: &compressor.name,
        path: compressor.path.to_string_lossy(),
        hides: compressor.shadows.iter().map(|it| it.to_string_lossy()).collect(),
        trusted: compressor.trusted,
        filter_id: compressor.filter_id,
        metric: compressor.is_metric,
        version: info.map(|it| &*it.version),
        summary: info.map(|it| &*it.summary),
        options: options.collect(),
        error: compressor.info.as_ref().err().map(ToString::to_string),
    }
}

fn report(runtime: &Runtime, installed: &[Installed]) -> Vec<String> {
    let mut lines: Vec<String> = installed.iter().flat_map(|it| describe(runtime, it)).collect();
    if lines.is_empty() {
        lines
            .push("No compressors were found. Set H5ZWASM_PATH to a folder of .wasm files.".into());
    }
    for folder in runtime.folders() {
        let remark = if folder.is_dir() { "" } else { " (no such folder)" };
        lines.push(format!("Searched: {}{remark}", shown(&folder)));
    }
    lines.push(format!("Threads: {}", runtime.threads()));
    lines
}

fn describe(runtime: &Runtime, compressor: &Installed) -> Vec<String> {
    let Installed { name, path, trusted, .. } = compressor;
    let mut lines = match &compressor.info {
        Ok(info) => {
            let trust = if *trusted {
                "trusted"
            } else if compressor.is_metric {
                "untrusted, so it has deadlines"
            } else {
                "untrusted, so it has deadlines and its output is read back"
            };
            let mut lines = vec![format!("{name} {}: {}", info.version, info.summary)];
            lines.extend(
                info.options
                    .iter()
                    .map(|option| format!("  {}= {} ({option})", option.name, option.help)),
            );
            lines.extend(match compressor.filter_id {
                Some(id) => {
                    vec![format!(
                        "  implements HDF5's filter {id}, and always reads under deadlines"
                    )]
                }
                None if compressor.is_metric => {
                    vec![format!("  a metric, for opt(metric=[{name}(min=...)]) or max=")]
                }
                None => on_loss(runtime, name, info),
            });
            lines.push(format!("  from {} ({trust})", shown(path)));
            lines
        }
        Err(error) => vec![format!("{name}: UNUSABLE"), format!("  {error}")],
    };
    lines.extend(compressor.shadows.iter().map(|path| format!("  hides {}", shown(path))));
    lines.push(String::new());
    lines
}

/// What the host adds to a compressor that is lossy, and which settings are safe for appends.
fn on_loss(runtime: &Runtime, name: &str, info: &Info) -> Vec<String> {
    let is_bounded = info.options.iter().any(|option| option.name == "abs");
    let needed = info.options.iter().filter(|option| option.required || option.name == "abs");
    let options: Vec<_> = needed.map(|option| format!("{}=1", option.name)).collect();
    let is_stable = |element: Element| {
        let array = Array::new(Layout::new(element, [64, 64]).ok()?);
        let pipeline =
            runtime.pipeline(format!("{name}({})", options.join(",")).parse().ok()?, array.into());
        pipeline.is_lossy().ok()?.then(|| pipeline.is_rewrite_stable().ok())?
    };
    let Some(is_stable) =
        [Element::F32, Element::F64, Element::I32, Element::U8].into_iter().find_map(is_stable)
    else {
        return Vec::new();
    };
    let appends = match (is_bounded, is_stable) {
        (true, true) => "safe with abs=, and not with rel=",
        (true, false) => "safe only with abs= and stable=true",
        (false, true) => "safe",
        (false, false) => "not safe, as each rewrite of a chunk can lose more",
    };
    let taken = probe::options_for_host(info).into_iter();
    let taken: Vec<_> = taken.map(|name| format!("{name}=")).collect();
    let relative =
        taken.iter().any(|it| it == "pw_rel=").then_some("; also safe with pw_rel= and digits=");
    vec![
        format!("  the host takes {}", taken.join(" ")),
        format!("  appends: {appends}{}", relative.unwrap_or("")),
    ]
}
