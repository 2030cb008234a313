//! `h5zwasm env`.

use std::collections::BTreeMap;
use std::env::{self, consts::EXE_SUFFIX};
use std::path::{Path, PathBuf};

use clap::Args;
use h5zwasm::Result;
use h5zwasm_platform::names::{FILTER, LIBRARY_PATH_VARIABLE};
use h5zwasm_platform::paths::{for_plugin_search, hdf5_plugin_folder};
use h5zwasm_platform::shell::{IS_POWERSHELL, posix_word, powershell_word};

use crate::folders::{self, is_same, listed};
use crate::output::{print, print_json, problem, shown};

pub const EXAMPLES: &str = "Examples:
  eval \"$(h5zwasm env)\"
  eval \"$(h5zwasm env --compat)\"
  eval \"`h5zwasm env --csh`\"
  h5zwasm env --powershell | Invoke-Expression";

#[derive(Args)]
pub struct Arguments {
    /// Also serve the registered filters, such as Blosc, for which there is no other plugin
    #[arg(long)]
    compat: bool,
    /// Print them for csh and tcsh
    #[arg(long)]
    csh: bool,
    /// Print them for PowerShell, which is the default on Windows
    #[arg(long, conflicts_with = "csh")]
    powershell: bool,
    /// Print them as a JSON object
    #[arg(long, conflicts_with_all = ["csh", "powershell"])]
    json: bool,
}

pub fn run(plugins: Option<&Path>, arguments: &Arguments) -> Result<()> {
    let plugins = plugins.filter(|folder| folder.join(FILTER).is_file()).ok_or_else(|| {
        problem(format_args!(
            "there is no plugin/{FILTER} beside this command's folder. Keep the two together, and \
             link to the command instead of copying it"
        ))
    })?;
    let join = |(name, folders)| Ok((name, joined(folders)?));
    let variables: Vec<(&str, String)> =
        variables(plugins, arguments.compat).into_iter().map(join).collect::<Result<_>>()?;
    if arguments.json {
        return print_json(&BTreeMap::from_iter(variables));
    }
    print(variables.iter().map(|(name, value)| match arguments.csh {
        // Its `eval` joins the lines.
        true => format!("setenv {name} {};", posix_word(value).replace('!', r"\!")),
        false if arguments.powershell || IS_POWERSHELL => {
            format!("$env:{name} = {}", powershell_word(value))
        }
        false => format!("export {name}={}", posix_word(value)),
    }))
}

fn variables(plugins: &Path, compat: bool) -> Vec<(&'static str, Vec<PathBuf>)> {
    let dist = plugins.parent().unwrap_or(plugins);
    let in_front = |name, folder: PathBuf| (name, [vec![folder], listed(name)].concat());

    let (name, mut search) = in_front("HDF5_PLUGIN_PATH", plugins.into());
    // Old versions of HDF5 give up at a folder that doesn't exist, so that one stays last.
    search.retain(|folder| *folder != hdf5_plugin_folder() || folder.is_dir());
    search.extend(folders::implicit());
    search.extend(compat.then(|| dist.join("plugin-compat")));
    search.push(hdf5_plugin_folder());
    let search = search.into_iter().map(|it| for_plugin_search(&it).unwrap_or(it)).collect();

    let mut all = vec![(name, search), ("H5ZWASM_PATH", listed("H5ZWASM_PATH"))];
    all.push(in_front("PKG_CONFIG_PATH", dist.join("lib").join("pkgconfig")));
    all.push(in_front("CMAKE_PREFIX_PATH", dist.into()));
    // With a wheel, Python's own command is the one to use.
    let is_served = env::var_os("H5ZWASM_PYTHON").is_some();
    let command = folders::on_path("h5zwasm");
    let own = dist.join(["bin/h5zwasm", EXE_SUFFIX].concat());
    let is_found = command.is_some_and(|it| is_served || is_same(&it, &own));
    let mut path = Vec::from_iter((!is_found).then(|| dist.join("bin")));
    // On Windows, that is how a program which links the filter finds it.
    path.extend((LIBRARY_PATH_VARIABLE == "PATH").then(|| plugins.into()));
    if !path.is_empty() {
        all.push(("PATH", [path, listed("PATH")].concat()));
    }
    let checkout = dist.with_file_name("python");
    if checkout.join("h5zwasm").is_dir() {
        all.push(in_front("PYTHONPATH", checkout));
    }
    all.retain(|(_, folders)| !folders.is_empty());
    all
}

/// A search path that has each folder once.
fn joined(folders: Vec<PathBuf>) -> Result<String> {
    let mut texts = Vec::new();
    for folder in &folders {
        let text = folder
            .to_str()
            .filter(|it| !it.contains(char::is_control) && env::join_paths([it]).is_ok());
        let text = text.ok_or_else(|| {
            let folder = shown(folder);
            problem(format_args!(
                "{folder} can't be on a search path; rename it with plain characters"
            ))
        })?;
        if !texts.contains(&text) {
            texts.push(text);
        }
    }
    Ok(env::join_paths(texts).map_err(problem)?.to_string_lossy().into())
}
