//! Whether the user's Python has the package.

use std::process::Command;

use super::Level::{self, Fault, Note};
use super::loading::output_of;
use super::{Finding, Situation};
use crate::folders::{SAFE_PATH, on_path};
use crate::output::{quoted, shown};

const IMPORT: &str = "import h5zwasm; print(h5zwasm._library.PLUGIN_FOLDER, end='')";

pub fn check(_: &Situation) -> Vec<Finding> {
    let Some(python) = on_path("python").or_else(|| on_path("python3")) else { return Vec::new() };
    let name = shown(&python);
    vec![match output_of(Command::new(&python).args(["-c", &[SAFE_PATH, IMPORT].concat()])) {
        Ok(folder) => {
            Level::Ok.says(format!("{name} imports h5zwasm, with the filter in {folder}"))
        }
        Err(cause) if cause.ends_with("No module named 'h5zwasm'") => Note
            .says(format!("{name} doesn't have the package, so it depends on HDF5_PLUGIN_PATH"))
            .remedy(format!("To add it: {} -m pip install h5zwasm-*.whl", quoted(&python))),
        Err(cause) => {
            // A checkout puts the package within reach of any Python, even of one without numpy.
            let level = if cause.starts_with("ModuleNotFoundError") { Note } else { Fault };
            level.says(format!("{name} can't import h5zwasm: {cause}"))
        }
    }]
}
