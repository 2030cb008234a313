//! The plugin folders that programs on this machine use while HDF5_PLUGIN_PATH is not set.

use std::env::{self, consts::EXE_SUFFIX};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use h5zwasm_platform::names::{self, PLUGIN_FOLDERS};
use h5zwasm_platform::paths;

/// Keeps `python -c` from importing anything from the working folder.
pub const SAFE_PATH: &str = "import sys; sys.path[:] = filter(None, sys.path)\n";
/// It doesn't import netCDF4.
const FIND_NETCDF: &str = "import os; from importlib.util import find_spec
sys.stdout.buffer.write(os.fsencode(find_spec('netCDF4').submodule_search_locations[0]))";

/// The entries of a search path.
pub fn listed(variable: &str) -> Vec<PathBuf> {
    let value = env::var_os(variable).unwrap_or_default();
    env::split_paths(&value).filter(|folder| folder.as_os_str() != "").collect()
}

/// The program that a shell would run.
pub fn on_path(name: &str) -> Option<PathBuf> {
    let name = [name, EXE_SUFFIX].concat();
    listed("PATH").into_iter().map(|folder| folder.join(&name)).find(|path| path.is_file())
}

pub fn is_same(a: &Path, b: &Path) -> bool {
    a == b || paths::real(a).is_ok_and(|a| paths::real(b).is_ok_and(|b| a == b))
}

/// The one that has installed this command, or else the user's.
fn python() -> Option<PathBuf> {
    let named = env::var_os("H5ZWASM_PYTHON").filter(|path| !path.is_empty());
    named.map(PathBuf::from).or_else(|| on_path("python3")).or_else(|| on_path("python"))
}

/// The existing plugin folders of the user's tools and of the netCDF4 wheel.
pub fn implicit() -> Vec<PathBuf> {
    let programs = [on_path("h5dump"), on_path("ncdump"), python()].into_iter().flatten();
    let prefix = |program: PathBuf| Some(paths::real(&program).ok()?.ancestors().nth(2)?.into());
    let prefixes = listed("CONDA_PREFIX").into_iter().chain(programs.filter_map(prefix));
    let mut folders = Vec::new();
    let defaults = prefixes.flat_map(|prefix| PLUGIN_FOLDERS.map(|folder| prefix.join(folder)));
    for folder in defaults.chain(netcdf_wheel()).chain([paths::hdf5_plugin_folder()]) {
        if folder.is_dir() && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

fn netcdf_wheel() -> Option<PathBuf> {
    let code = [SAFE_PATH, FIND_NETCDF].concat();
    let answer = Command::new(python()?).args(["-c", &code]).stdin(Stdio::null()).output();
    let package = paths::from_bytes(&answer.ok().filter(|it| it.status.success())?.stdout);
    Some(package.join("plugins")).filter(|folder| has_libraries(folder))
}

/// Whether HDF5 would find anything to load there.
pub fn has_libraries(folder: &Path) -> bool {
    folder.read_dir().into_iter().flatten().flatten().any(|it| names::is_plugin(&it.file_name()))
}
