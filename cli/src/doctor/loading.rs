//! Trying other programs and libraries. That happens in a child, since a damaged library can crash.

use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use h5zwasm::Result;
use h5zwasm_platform::library::Library;
use h5zwasm_platform::names::LIBRARY_PATH_VARIABLE;
use h5zwasm_platform::paths;

use crate::folders::listed;
use crate::output::print;

/// What a program prints, or else the last line of its complaint.
pub fn output_of(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(complaint.lines().last().map_or(format!("it ends with {}", output.status), Into::into))
}

/// Which of the symbols a library has, or links. What it needs is looked for in `near` first.
pub fn try_library<const N: usize>(
    library: &Path,
    near: &[PathBuf],
    symbols: [&str; N],
) -> Result<[bool; N], String> {
    let mut command = Command::new(std::env::current_exe().map_err(|error| error.to_string())?);
    if let Ok(search) = std::env::join_paths([near, &listed(LIBRARY_PATH_VARIABLE)].concat()) {
        command.env(LIBRARY_PATH_VARIABLE, search);
    }
    let found = output_of(command.args(["doctor", "--load"]).arg(library).args(symbols))?;
    Ok(symbols.map(|symbol| found.lines().any(|line| line == symbol)))
}

/// The child's side of [`try_library`].
pub fn answer(library: &Path, symbols: &[PathBuf]) -> Result<ExitCode> {
    let library = match Library::load(library) {
        Ok(library) => library,
        Err(cause) => {
            eprintln!("{cause}");
            return Ok(ExitCode::FAILURE);
        }
    };
    let has = |symbol: &&PathBuf| {
        let name = CString::new(paths::to_bytes(symbol));
        name.is_ok_and(|name| library.linked_symbol(&name).is_some())
    };
    print(symbols.iter().filter(has).map(|it| it.display())).map(|()| ExitCode::SUCCESS)
}
