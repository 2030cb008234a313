//! `h5zwasm install`.

use std::env;
use std::path::{Path, PathBuf};

use clap::Args;
use h5zwasm::probe::{self, SandboxedFilter};
use h5zwasm::{Result, Runtime, log};
use h5zwasm_format::embedded::hash_of;
use h5zwasm_platform::names;

use crate::folders::is_same;
use crate::hdf5::Filter;
use crate::output::{print, problem, shown};
use crate::{files, trust, validate, wheel};

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm install mine/mine.wasm
  h5zwasm install numcodecs_wasm_zfp-0.6.0-py3-none-any.whl
  h5zwasm install mine.wasm --to ~/plugins --trust";

#[derive(Args)]
pub struct Arguments {
    #[arg(value_name = "FILE.wasm", help = validate::FILE_HELP)]
    file: PathBuf,
    /// The folder [default: the first of HDF5_PLUGIN_PATH that holds the filter, or else the
    /// filter's own]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// The options to validate it with, if it needs some
    #[arg(long)]
    spec: Option<String>,
    #[arg(long, value_name = "N,...", help = validate::CD_VALUES_HELP, conflicts_with = "spec")]
    cd_values: Vec<validate::CdValues>,
    /// Also list it as trusted, as `h5zwasm trust` does
    #[arg(long)]
    trust: bool,
    /// Install it even if it can't read what the installed compressor of its name wrote
    #[arg(long)]
    replace: bool,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let folder = arguments.to.clone().or_else(default_folder).ok_or_else(|| {
        problem("can't find the plugin folder; set HDF5_PLUGIN_PATH, or name it with --to")
    })?;
    // What is validated is what gets installed, even if the file changes meanwhile.
    let (file, wasm) = wheel::component_in(&arguments.file)?;
    let name = files::stem(&file);
    let destination = folder.join(format!("{name}.wasm"));

    // Data may have been written by the file that this one replaces, or by one that it will hide.
    let earlier =
        Some(destination.clone()).filter(|path| path.exists()).or(probe::find(runtime, &name).ok());
    let differs = |path: &PathBuf| {
        probe::read(path).is_ok_and(|old| {
            old != wasm && probe::describe(runtime, &name, &old).is_ok()
                // No data needs a metric.
                && probe::metric(runtime, &name, &old).is_none()
        })
    };
    let request = validate::Arguments {
        file,
        spec: arguments.spec.clone(),
        cd_values: arguments.cd_values.clone(),
        against: earlier.filter(|path| !arguments.replace && differs(path)),
        ..Default::default()
    };
    let report = validate::examine(runtime, &request, &wasm)?;
    print(report.to_text())?;
    match report.failures()[..] {
        [] => {}
        [validate::Check::Against] => {
            return Err(problem(format_args!(
                "not installed, as it can't take over the data of the present `{name}`. If this is \
                 another compressor, give it another name. If there is no such data, add --replace"
            )));
        }
        _ => return Err(problem("not installed, as it fails validation")),
    }

    // The old build may be the only decoder of some data.
    if let Some(old) = probe::read(&destination).ok().filter(|old| *old != wasm) {
        let backup = folder.join(format!("{name}.wasm.{}.old", &hash_of(&old)[..12]));
        files::write(&backup, &old)?;
        trust::set(&destination, &old, false)?;
    }
    if arguments.trust {
        trust::set(&destination, &wasm, true)?;
    }
    files::write(&destination, &wasm)?;
    let trusted = probe::is_listed(&probe::list_beside(&destination), &hash_of(&wasm));
    trust::precompile(runtime, &destination, &wasm, trusted)?;
    warn_if_unused(runtime, &name, &destination);
    print([format!(
        "\nInstalled {}, {}.",
        shown(&destination),
        if trusted { "trusted" } else { "untrusted" }
    )])?;
    let id = SandboxedFilter::id_of(&name).filter(|id| *id >= Filter::FIRST_PLUGIN_ID);
    print(id.map(|id| format!("For programs that don't call h5zwasm, run `h5zwasm shim {id}`.")))
}

pub fn default_folder() -> Option<PathBuf> {
    let listed = env::var_os("HDF5_PLUGIN_PATH").unwrap_or_default();
    let has_filter =
        |folder: &PathBuf| folder.as_os_str() != "" && folder.join(names::FILTER).is_file();
    env::split_paths(&listed).find(has_filter).or_else(crate::plugin_folder)
}

fn warn_if_unused(runtime: &Runtime, name: &str, installed: &Path) {
    let message = match probe::find(runtime, name) {
        Ok(used) if is_same(&used, installed) => return,
        Ok(used) => format!("{} comes first in the search, and hides it", shown(&used)),
        Err(_) => "its folder is not searched; add that to H5ZWASM_PATH".into(),
    };
    log::warn_once("install", message);
}
