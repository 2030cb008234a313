//! `h5zwasm validate`: the conformance suite.
//!
//! Each check of a case starts from new instances and depends on that case alone. So a failing case
//! can be made smaller, saved, and replayed.

mod against;
mod cases;
mod damage;
mod description;
mod filter;
mod memory;
mod metric;
mod numcodec;
mod report;
mod round_trip;
mod settings;
mod shrink;
mod speed;
mod state;
mod suite;
mod traits;
mod trial;
mod values;

use std::path::PathBuf;

use clap::Args;
use h5zwasm::probe::{self, Probe, Setting};
use h5zwasm::{Info, Result, Runtime, Spec};
use h5zwasm_format::embedded::hash_of;
use h5zwasm_format::spec::is_name;

use crate::output::{print, print_json, problem, shown};
use crate::{data, files, wheel};
use cases::Case;
pub use filter::{CD_VALUES_HELP, CdValues};
pub use report::Check;
use report::{Report, Verdict};
use suite::Suite;

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm validate mine/mine.wasm
  h5zwasm validate mine/mine.wasm --spec 'mine(level=9)' --data run.h5 --against old/mine.wasm";

pub const FILE_HELP: &str =
    "A compressor, a metric, a sandboxed filter, or a wheel with a codec of numcodecs-wasm";

#[derive(Args, Clone, Default)]
pub struct Arguments {
    #[arg(value_name = "FILE.wasm", help = FILE_HELP)]
    pub file: PathBuf,
    /// A pipeline that uses it. Options given there are fixed, and the others are varied.
    #[arg(long)]
    pub spec: Option<String>,
    #[arg(long, value_name = "N,...", help = CD_VALUES_HELP, conflicts_with_all = ["spec", "replay", "save"])]
    pub cd_values: Vec<CdValues>,
    #[arg(long, value_name = "FILE", help = data::HELP)]
    pub data: Option<PathBuf>,
    /// Check that it reads what this earlier build wrote
    #[arg(long, value_name = "OLD.wasm")]
    pub against: Option<PathBuf>,
    /// Check only this block, with only the options of --spec
    #[arg(long, value_name = "FILE.npy", conflicts_with = "data")]
    pub replay: Option<PathBuf>,
    /// Where failing inputs go [default: NAME.failures]
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    pub json: bool,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let (file, wasm) = wheel::component_in(&arguments.file)?;
    let report = examine(runtime, &Arguments { file, ..arguments.clone() }, &wasm)?;
    if arguments.json { print_json(&report.to_json()) } else { print(report.to_text()) }?;
    match &report.failures()[..] {
        [] => Ok(()),
        failed => Err(problem(format_args!(
            "{} fails validation: {}",
            shown(&arguments.file),
            failed.iter().map(|check| check.name()).collect::<Vec<_>>().join(", ")
        ))),
    }
}

/// Fails only if the request is wrong. The compressor's faults are in the report.
pub fn examine(runtime: &Runtime, arguments: &Arguments, wasm: &[u8]) -> Result<Report> {
    let spec = arguments.spec.as_deref().map(str::parse::<Spec>).transpose()?;
    let samples = arguments.data.as_deref().map(data::load).transpose()?.unwrap_or_default();
    let replay = arguments.replay.as_deref().map(data::npy::read).transpose()?;
    let stem = files::stem(&arguments.file);
    if let Some(sandboxed) = probe::sandboxed_filter(runtime, &stem, wasm) {
        let report = Report::new(&arguments.file, hash_of(wasm));
        return filter::examine(runtime, arguments, &sandboxed, &samples, report);
    }
    if let Some(metric) = probe::metric(runtime, &stem, wasm) {
        let given = given_setting(spec.as_ref(), &stem, &metric.info)?;
        let report = Report::new(&arguments.file, hash_of(wasm));
        return metric::examine(arguments, &metric, &given, &samples, report);
    }
    let load_old = |path: &PathBuf| {
        Probe::load(runtime, &files::stem(path), &files::read_wasm(path)?)
            .map_err(|error| error.within(format_args!("can't load {}", shown(path))))
    };
    let old = arguments.against.as_ref().map(load_old).transpose()?;

    let mut report = Report::new(&arguments.file, hash_of(wasm));
    let probe = match Probe::load(runtime, &stem, wasm) {
        Ok(probe) => probe,
        Err(error) => {
            report.add(Check::Component, Verdict::fail(error));
            return Ok(report);
        }
    };
    if !arguments.cd_values.is_empty() {
        return Err(problem("--cd-values is for sandboxed filters; a compressor takes --spec"));
    }
    description::check(&mut report, &probe, &arguments.file, wasm);
    if report.failures().contains(&Check::Description) {
        return Ok(report);
    }

    let given = given_setting(spec.as_ref(), &stem, probe.info())?;
    // The host looks a parent up by its name, for its default children, its ranks and its metrics.
    probe.pin(runtime, given.name(), false)?;
    let mut others =
        spec.iter().flat_map(Setting::all_of).filter(|stage| stage.name() != given.name());
    others.try_for_each(|stage| runtime.check(&stage.spec()))?;
    let suite = Suite { probe: &probe, arguments, name: given.name() };
    if probe.is_numcodec() {
        numcodec::check(&mut report, &suite, &given, old.as_ref(), &samples)?;
        return Ok(report);
    }
    let cases_for = |probe: &Probe| -> Result<Vec<Case>> {
        let base = settings::base(probe.info(), &given)?;
        Ok(match &replay {
            Some((layout, data)) => vec![Case::of_user(&base, layout.clone(), data.clone())],
            None => cases::all(
                probe,
                &base,
                &settings::variations(probe.info(), &given, &base),
                &samples,
            ),
        })
    };
    let cases = cases_for(&probe)?;
    let (verdict, sound) = round_trip::check(&suite, &cases);
    report.add(Check::RoundTrip, verdict);
    if !sound.is_empty() {
        report.add(Check::Traits, traits::check(&suite, &sound));
        report.add(Check::SameBytes, state::check_same_bytes(&suite, &sound));
        report.add(Check::NoState, state::check_no_state(&suite, &sound));
        report.add(Check::Damage, damage::check(&suite, &sound));
        report.add(Check::Memory, memory::check(&suite, &sound));
    }
    if let Some(old) = &old {
        // The spec may have options that the old build lacks.
        let plain = || {
            Ok(cases::all(
                old,
                &settings::base(old.info(), &Setting::new(given.name()))?,
                &[],
                &samples,
            ))
        };
        let cases: Result<_> = cases_for(old).or_else(|_| plain());
        report.add(Check::Against, against::check(&suite, old, &cases?));
    }
    // Measuring drops the deadlines, so only a compressor that has behaved gets that far.
    if report.failures().is_empty() && replay.is_none() {
        let pipeline =
            spec.map_or_else(|| settings::base(probe.info(), &given).map(|it| it.spec()), Ok)?;
        let (verdict, measurements) = speed::check(&suite, runtime, &pipeline, samples, &sound)?;
        report.add(Check::Speed, verdict);
        report.measurements = measurements;
    }
    Ok(report)
}

/// The stage of `spec` that is this guest.
fn given_setting(spec: Option<&Spec>, stem: &str, info: &Info) -> Result<Setting> {
    let names = [stem, &info.name];
    let Some(spec) = spec else {
        return Ok(Setting::new(names[usize::from(!is_name(stem))]));
    };
    let found = Setting::all_of(spec).into_iter().find(|stage| names.contains(&stage.name()));
    found.ok_or_else(|| problem(format_args!("the spec \"{spec}\" has no stage `{stem}`")))
}
