//! The `h5zwasm` command.

mod batch;
mod bench;
mod build;
mod cd_values;
mod conventions;
mod data;
mod difference;
mod doctor;
mod embed;
mod env;
mod explain;
mod files;
mod filtering;
mod folders;
mod hdf5;
mod in_place;
mod inspect;
mod install;
mod leads;
mod linked;
mod list;
mod measure;
mod netcdf3;
mod new;
mod output;
mod progress;
mod promises;
mod repack;
mod sdk;
mod shim;
mod standing;
mod tiling;
mod trust;
mod tune;
mod validate;
mod verify;
mod wheel;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use h5zwasm::{Result, Settings, log};

const EXAMPLES: &str = "\
Commands exit with 0 on success, with 1 after an error, and with 2 if they are called wrongly. `verify`
and `doctor` exit with 3 if they find a fault.

Examples:
  h5zwasm tune run.h5
  h5zwasm repack run.h5 small.h5 --spec auto
  h5zwasm verify small.h5 --against run.h5";

/// Sandboxed WebAssembly compressors for HDF5
#[derive(Parser)]
#[command(name = "h5zwasm", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show each dataset's filters, bound and ratio, and what is missing to read it
    #[command(after_help = inspect::EXAMPLES)]
    Inspect(inspect::Arguments),
    /// Copy a file with other filters or chunks, and keep everything else
    #[command(after_help = repack::EXAMPLES)]
    Repack(repack::Arguments),
    /// Decode every chunk, name the damaged ones, and measure the error against an original
    #[command(after_help = verify::EXAMPLES)]
    Verify(verify::Arguments),
    /// Try the installed compressors on samples of a file, and show the best trade-offs
    #[command(after_help = tune::EXAMPLES)]
    Tune(tune::Arguments),
    /// Show the installed compressors, their options, and where each was found
    #[command(after_help = list::EXAMPLES)]
    List(list::Arguments),
    /// Print the variables by which other programs find the filter, for your shell
    #[command(after_help = env::EXAMPLES)]
    Env(env::Arguments),
    /// Say why a program can't find the filter, a compressor, MPI or CUDA
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(doctor::Arguments),
    /// Check a spec, and print the filter parameters that stand for it
    #[command(after_help = cd_values::EXAMPLES)]
    CdValues(cd_values::Arguments),
    /// Print a spec's tree, with each node's share of the threads
    #[command(after_help = explain::EXAMPLES)]
    Explain(explain::Arguments),
    /// Measure the ratio and speed of pipelines on your data
    #[command(after_help = bench::EXAMPLES)]
    Bench(bench::Arguments),
    /// Store the compressors that a file needs inside it, so that readers need only the filter
    #[command(after_help = embed::EMBED_EXAMPLES)]
    Embed(embed::EmbedArguments),
    /// Write out the compressors that a file carries
    #[command(after_help = embed::EXTRACT_EXAMPLES)]
    Extract(embed::ExtractArguments),
    /// Start a compressor, a metric or a sandboxed filter: write a small project that already works
    #[command(after_help = new::EXAMPLES)]
    New(new::Arguments),
    /// Compile a project to NAME.wasm, and print that file's path last
    #[command(after_help = build::EXAMPLES)]
    Build(build::Arguments),
    /// Check a compressor or a metric in the sandbox, and exit with 1 if it fails
    #[command(after_help = validate::EXAMPLES)]
    Validate(validate::Arguments),
    /// Validate a compressor, copy it into the plugin folder, and precompile it
    #[command(after_help = install::EXAMPLES)]
    Install(install::Arguments),
    /// Spare a compressor its deadlines, and the reading back of what it writes
    #[command(after_help = trust::EXAMPLES)]
    Trust(trust::Arguments),
    /// Make the small library by which HDF5 finds the sandboxed version of a registered filter
    #[command(after_help = shim::EXAMPLES)]
    Shim(shim::Arguments),
}

fn main() -> ExitCode {
    h5zwasm_platform::files::act_as_remover_if_asked();
    run(Arguments::parse().command).unwrap_or_else(|error| {
        log::error(error);
        ExitCode::FAILURE
    })
}

fn run(command: Command) -> Result<ExitCode> {
    let mut settings = Settings::of_install(plugin_folder());
    if let Command::Bench(arguments) = &command {
        arguments.adjust(&mut settings);
    }
    let (runtime, filter_class) = h5zwasm_hdf5::embed(&settings);
    hdf5::use_filter(filter_class);
    let done = match command {
        Command::Inspect(arguments) => inspect::run(runtime, &arguments),
        Command::Repack(arguments) => repack::run(runtime, &arguments),
        Command::Verify(arguments) => return verify::run(runtime, &arguments),
        Command::Tune(arguments) => tune::run(runtime, &arguments),
        Command::List(arguments) => list::run(runtime, &arguments),
        Command::Env(arguments) => env::run(plugin_folder().as_deref(), &arguments),
        Command::Doctor(arguments) => {
            return doctor::run(runtime, plugin_folder().as_deref(), &arguments);
        }
        Command::CdValues(arguments) => cd_values::run(runtime, &arguments),
        Command::Explain(arguments) => explain::run(runtime, &arguments),
        Command::Bench(arguments) => bench::run(runtime, &arguments),
        Command::Embed(arguments) => embed::embed(&arguments),
        Command::Extract(arguments) => embed::extract(&arguments),
        Command::New(arguments) => new::run(runtime, &arguments),
        Command::Build(arguments) => build::run(runtime, &arguments),
        Command::Validate(arguments) => validate::run(runtime, &arguments),
        Command::Install(arguments) => install::run(runtime, &arguments),
        Command::Trust(arguments) => trust::run(runtime, &arguments),
        Command::Shim(arguments) => shim::run(runtime, &arguments),
    };
    done.map(|()| ExitCode::SUCCESS)
}

/// The filter's folder, which lies beside the folder of this program.
fn plugin_folder() -> Option<PathBuf> {
    // Only Linux resolves a link to the program by itself.
    let program = h5zwasm_platform::paths::real(&std::env::current_exe().ok()?).ok()?;
    Some(program.parent()?.parent()?.join("plugin")).filter(|folder| folder.is_dir())
}
