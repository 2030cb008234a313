//! Whether programs under the user's `mpiexec` can lend ranks to compressors.

use std::path::{Path, PathBuf};
use std::process::Command;

use h5zwasm_hdf5::{MPI_SYMBOL, mpi_library};
use h5zwasm_platform::names::{FILTER, SYSTEM, SYSTEM_PREFIX};
use h5zwasm_platform::{HAS_MPI_AND_CUDA, paths};

use super::Level::{self, Fault, Note};
use super::loading::{output_of, try_library};
use super::{Finding, Situation};
use crate::folders::on_path;
use crate::output::shown;

const NAMED: &str = "H5ZWASM_MPI_LIBRARY";
const OPEN_MPI_SYMBOL: &str = "ompi_mpi_comm_world";

pub fn check(situation: &Situation) -> Vec<Finding> {
    if !HAS_MPI_AND_CUDA {
        return vec![
            Note.says(format!("h5zwasm has no groups of MPI ranks on {SYSTEM}, only on Linux")),
        ];
    }
    let launcher = on_path("mpiexec").or_else(|| on_path("mpirun"));
    let is_named = std::env::var_os(NAMED).is_some_and(|path| !path.is_empty());
    let version =
        launcher.as_ref().and_then(|it| output_of(Command::new(it).arg("--version")).ok());
    let is_open = version.as_ref().map(|it| it.contains("Open MPI") || it.contains("OpenRTE"));

    let filter = situation.plugins.as_ref().and_then(|it| paths::real(&it.join(FILTER)).ok());
    let library = mpi_library(filter.as_deref().and_then(Path::parent), is_open == Some(true));
    // A program has loaded its own MPI by the time that it needs ours.
    let near = launcher.as_deref().map_or(Vec::new(), library_folders);
    let symbols = [MPI_SYMBOL.to_str().unwrap_or_default(), OPEN_MPI_SYMBOL];
    let family = |is_open| if is_open { "Open MPI" } else { "MPICH" };
    let name = shown(&library);
    let trouble = match (try_library(&library, &near, symbols), &launcher) {
        (Err(_), None) if !is_named => {
            return vec![Note.says("there is no mpiexec on PATH; if you use MPI, load it first")];
        }
        (Err(cause), _) => format!("{name} can't be loaded: {cause}"),
        (Ok([false, _]), _) => format!("{name} is not the MPI library of this version"),
        (Ok([_, ours]), Some(launcher)) if is_open == Some(!ours) => {
            format!("{name} is for {}, and {} is not", family(ours), shown(launcher))
        }
        (Ok([_, ours]), _) => {
            return vec![Level::Ok.says(format!("{name} serves programs on {}", family(ours)))];
        }
    };
    let remedy = format!(
        "Only groups of ranks need it. Build it for your MPI as docs/mpi.md says, and name it in {NAMED}"
    );
    vec![if is_named { Fault } else { Note }.says(trouble).remedy(remedy)]
}

/// Where the MPI of this launcher keeps its libraries, unless the loader knows that.
fn library_folders(launcher: &Path) -> Vec<PathBuf> {
    let launcher = paths::real(launcher).unwrap_or_default();
    let prefix = launcher.ancestors().nth(2).filter(|prefix| *prefix != Path::new(SYSTEM_PREFIX));
    prefix.iter().flat_map(|it| ["lib", "lib64", "lib/release"].map(|lib| it.join(lib))).collect()
}
