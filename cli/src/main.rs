//! The `h5zwasm` command.

mod cd_values;
mod list;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use h5zwasm::{Runtime, Settings, log};

/// Sandboxed WebAssembly compressors for HDF5
#[derive(Parser)]
#[command(name = "h5zwasm", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show the installed compressors, their options, and where each was found
    List,
    /// Check a spec, and print the filter parameters that stand for it
    #[command(after_help = cd_values::EXAMPLES)]
    CdValues(cd_values::Arguments),
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let runtime = Runtime::new(Settings::from_env(plugin_folder()));
    let report = match arguments.command {
        Command::List => Ok(list::report(&runtime)),
        Command::CdValues(arguments) => cd_values::report(&runtime, &arguments),
    };
    match report.map(|lines| writeln!(io::stdout(), "{}", lines.join("\n"))) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Ok(Err(error)) => log::error(format_args!("can't write the output: {error}")),
        Err(error) => log::error(error),
    }
    ExitCode::FAILURE
}

/// The filter's folder, which lies beside the folder of this program.
fn plugin_folder() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    Some(program.parent()?.parent()?.join("plugin")).filter(|folder| folder.is_dir())
}
