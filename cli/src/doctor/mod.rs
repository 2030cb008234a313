//! `h5zwasm doctor`: what a program that starts in this environment would find.

mod compressors;
mod cuda;
mod filter;
mod loading;
mod mpi;
mod python;
mod self_test;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use h5zwasm::{Result, Runtime};
use h5zwasm_platform::shell::IS_POWERSHELL;
use serde::Serialize;

use crate::hdf5::File;
use crate::output::{print, print_json, table};

pub const EXAMPLES: &str = "\
Run it where the failing program runs: in the same shell, or in the same batch job. It exits with 3 if
it finds a fault.

Examples:
  h5zwasm doctor
  h5zwasm doctor run.h5
  h5zwasm doctor --self-test
  srun -n 1 h5zwasm doctor --json";

const FAULTS_FOUND: u8 = 3;
/// The remedy for most faults.
const SET_UP: &str = match IS_POWERSHELL {
    true => "Run: h5zwasm env | Invoke-Expression",
    false => "Run: eval \"$(h5zwasm env)\"",
};

type Check = fn(&Situation) -> Vec<Finding>;

const CHECKS: &[(&str, Check)] = &[
    ("filter", filter::check),
    ("python", python::check),
    ("compressors", compressors::check),
    ("file", compressors::check_file),
    ("mpi", mpi::check),
    ("cuda", cuda::check),
];
const SELF_TEST: &[(&str, Check)] = &[("chunks", self_test::chunks), ("traps", self_test::traps)];

#[derive(Args)]
pub struct Arguments {
    /// Also say what is missing to read this HDF5 or netCDF-4 file
    file: Option<PathBuf>,
    /// Instead, test that the filter gives the right bytes on this machine, and survives traps
    #[arg(long, conflicts_with = "file")]
    self_test: bool,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    /// For the command's own use: load a library, and print the names among these that it has
    #[arg(long, hide = true, num_args = 1..)]
    load: Vec<PathBuf>,
    /// Likewise: run a step of the self-test on that library
    #[arg(long, hide = true, requires = "load")]
    step: Option<self_test::Step>,
}

/// What the checks look at.
struct Situation<'a> {
    runtime: &'a Runtime,
    /// The plugin folder of this command's own install.
    own: Option<&'a Path>,
    /// The folder of the filter that HDF5 would load, or else `own`.
    plugins: Option<PathBuf>,
    file: Option<File>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// It stands in the way of something that not everyone needs.
    Note,
    Fault,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    text: String,
    remedy: Option<String>,
}

#[derive(Serialize)]
struct Report<'a> {
    ok: bool,
    findings: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    check: &'a str,
    #[serde(flatten)]
    finding: &'a Finding,
}

impl Level {
    fn says(self, text: impl Into<String>) -> Finding {
        Finding { level: self, text: text.into(), remedy: None }
    }
}

impl Finding {
    fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

pub fn run(runtime: &Runtime, own: Option<&Path>, arguments: &Arguments) -> Result<ExitCode> {
    if let [library, symbols @ ..] = &arguments.load[..] {
        return match arguments.step {
            Some(step) => self_test::run(step, library),
            None => loading::answer(library, symbols),
        };
    }
    let file = arguments.file.as_deref().map(File::open).transpose()?;
    let plugins = filter::on_search_path().or(own.map(Into::into));
    let situation = Situation { runtime, own, plugins, file };
    let examine = |(name, check): &(&'static str, Check)| {
        check(&situation).into_iter().map(|finding| (*name, finding)).collect::<Vec<_>>()
    };
    let checks = if arguments.self_test { SELF_TEST } else { CHECKS };
    let findings: Vec<_> = checks.iter().flat_map(examine).collect();
    let is_sound = findings.iter().all(|(_, finding)| finding.level != Level::Fault);
    if arguments.json {
        let findings = findings.iter().map(|(check, finding)| Entry { check, finding }).collect();
        print_json(&Report { ok: is_sound, findings })?;
    } else {
        print(table(&findings.iter().flat_map(to_rows).collect::<Vec<_>>(), 3))?;
    }
    Ok(if is_sound { ExitCode::SUCCESS } else { FAULTS_FOUND.into() })
}

fn to_rows((check, Finding { level, text, remedy }): &(&str, Finding)) -> Vec<Vec<String>> {
    let level = match level {
        Level::Ok => "ok",
        Level::Note => "note",
        Level::Fault => "FAULT",
    };
    let remedy = remedy.iter().map(|it| vec![String::new(), String::new(), format!("  {it}")]);
    [vec![(*check).into(), level.into(), text.clone()]].into_iter().chain(remedy).collect()
}
