//! Running the programs of a toolchain.

use std::ffi::OsStr;
use std::io;
use std::process::{Command, Stdio};

use h5zwasm::Result;

use crate::output::problem;

/// These are meant for native code, and conda sets most of them.
const NATIVE_FLAGS: [&str; 9] = [
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "RUSTFLAGS",
    "CARGO_ENCODED_RUSTFLAGS",
];

/// A command whose output goes to standard error, so that ours holds only the result.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    NATIVE_FLAGS.iter().for_each(|name| _ = command.env_remove(name));
    command.stdin(Stdio::null()).stdout(io::stderr()).stderr(Stdio::inherit());
    command
}

/// Runs a command, and returns what it has printed, if that is piped.
pub fn run(command: &mut Command, what: &str) -> Result<Vec<u8>> {
    let program = command.get_program().to_string_lossy().into_owned();
    match command.output() {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(_) => Err(problem(format_args!("{what} failed; the messages above say why"))),
        Err(error) => Err(problem(format_args!("can't run {program}: {error}"))),
    }
}

/// What a quick question to a program prints, if it is installed and answers.
pub fn ask(command: &mut Command) -> Option<String> {
    let output = command.stdout(Stdio::piped()).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

pub fn is_installed(program: &str) -> bool {
    ask(command(program).arg("--version")).is_some()
}
