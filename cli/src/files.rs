//! Reading and writing files, with errors that name them.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use h5zwasm::{Error, Result, probe};
use h5zwasm_platform::files::{is_in_use, sync};

use crate::output::{problem, shown};

/// Turns a failure to `verb` a file into an error.
pub fn failed<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |error| problem(format_args!("can't {verb} {}: {error}", shown(path)))
}

/// A parser for the name of a file to write, so that a slip can't replace a data file.
pub fn ending_in(suffix: &'static str) -> impl Fn(&str) -> Result<PathBuf, String> + Clone {
    move |text| match text.to_ascii_lowercase().ends_with(suffix) {
        true => Ok(text.into()),
        false => Err(format!("the name must end in {suffix}")),
    }
}

pub fn read_wasm(path: &Path) -> Result<Vec<u8>> {
    if path.is_dir() {
        let path = shown(path);
        return Err(problem(format_args!(
            "{path} is a folder; name the .wasm file that `h5zwasm build` makes"
        )));
    }
    probe::read(path).map_err(|error| error.within(format_args!("can't read {}", shown(path))))
}

/// The name by which specs know a `.wasm` file.
pub fn stem(path: &Path) -> String {
    shown(path.file_stem().unwrap_or_default().as_ref()).to_ascii_lowercase()
}

/// Puts a file in place in one step, as a running program may be reading it. One that is already
/// right is left alone, so that build tools see no change. Tells whether it has changed.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<bool> {
    let contents = contents.as_ref();
    if path.is_file() && fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(false);
    }
    let replace = || {
        let path = std::path::absolute(path)?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        // Unlike the usual temporary file, this one gets the permissions that the umask allows.
        let mut file =
            tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        file.write_all(contents)?;
        sync(file.as_file())?;
        file.persist(&path)?;
        Ok(true)
    };
    let explained = |error| match is_in_use(path) {
        true => io::Error::other("another program has it open; close it there"),
        false => error,
    };
    replace().map_err(explained).map_err(failed("write", path))
}
