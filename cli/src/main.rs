//! The `h5zwasm` command.

mod bench;
mod build;
mod cd_values;
mod data;
mod embed;
mod env;
mod explain;
mod files;
mod folders;
mod grid;
mod hdf5;
mod install;
mod list;
mod measure;
mod new;
mod output;
mod sdk;
mod shim;
mod trust;
mod validate;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use h5zwasm::{Result, Settings, log};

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
    /// Print the variables by which other programs find the filter, for your shell
    #[command(after_help = env::EXAMPLES)]
    Env(env::Arguments),
    /// Check a spec, and print the filter parameters that stand for it
    #[command(after_help = cd_values::EXAMPLES)]
    CdValues(cd_values::Arguments),
    /// Print a spec's tree, with each node's share of the threads
    Explain(explain::Arguments),
    /// Measure the ratio and speed of pipelines on your data
    Bench(bench::Arguments),
    /// Store the compressors that a file needs inside it, so that readers need only the filter
    #[command(after_help = embed::EMBED_EXAMPLES)]
    Embed(embed::EmbedArguments),
    /// Write out the compressors that a file carries
    #[command(after_help = embed::EXTRACT_EXAMPLES)]
    Extract(embed::ExtractArguments),
    /// Start a compressor: write a small project that already works
    New(new::Arguments),
    /// Compile a project to NAME.wasm, and print that file's path last
    Build(build::Arguments),
    /// Check a compressor in the sandbox, and exit with 1 if it fails
    Validate(validate::Arguments),
    /// Validate a compressor, copy it into the plugin folder, and precompile it
    Install(install::Arguments),
    /// Spare a compressor its deadlines, and the reading back of what it writes
    Trust(trust::Arguments),
    /// Make the small library by which HDF5 finds the stand-in for a registered filter
    #[command(after_help = shim::EXAMPLES)]
    Shim(shim::Arguments),
}

fn main() -> ExitCode {
    run(Arguments::parse().command).map_or_else(
        |error| {
            log::error(error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run(command: Command) -> Result<()> {
    let mut settings = Settings::from_env(plugin_folder());
    if let Command::Bench(arguments) = &command {
        arguments.adjust(&mut settings);
    }
    let (runtime, filter_class) = h5zwasm_hdf5::embed(&settings);
    hdf5::use_filter(filter_class);
    match command {
        Command::List => output::print(list::report(runtime)),
        Command::Env(arguments) => env::run(plugin_folder().as_deref(), &arguments),
        Command::CdValues(arguments) => output::print(cd_values::report(runtime, &arguments)?),
        Command::Explain(arguments) => explain::run(runtime, &arguments),
        Command::Bench(arguments) => bench::run(runtime, &arguments),
        Command::Embed(arguments) => embed::embed(&arguments),
        Command::Extract(arguments) => embed::extract(&arguments),
        Command::New(arguments) => new::run(runtime, &arguments),
        Command::Build(arguments) => build::run(runtime, &arguments),
        Command::Validate(arguments) => validate::run(runtime, &arguments),
        Command::Install(arguments) => install::run(runtime, &arguments),
        Command::Trust(arguments) => trust::run(runtime, &arguments),
        Command::Shim(arguments) => shim::run(runtime, plugin_folder().as_deref(), &arguments),
    }
}

/// The filter's folder, which lies beside the folder of this program.
fn plugin_folder() -> Option<PathBuf> {
    let program = std::env::current_exe().ok()?;
    Some(program.parent()?.parent()?.join("plugin")).filter(|folder| folder.is_dir())
}
