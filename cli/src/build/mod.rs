//! `h5zwasm build`.

mod c;
mod cuda;
mod rust;
mod tool;

use std::path::{Path, PathBuf};

use clap::Args;
use h5zwasm::probe;
use h5zwasm::{Result, Runtime};
use h5zwasm_component as component;
use h5zwasm_format::spec::is_name;
use h5zwasm_platform::paths;

use crate::files;
use crate::output::{print, problem, shown};

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm build mine
  h5zwasm build mine --output plugins/mine.wasm -- -DNDEBUG";

#[derive(Args)]
pub struct Arguments {
    /// A folder with a Cargo.toml, a CMakeLists.txt, or C and C++ files. Or else a core
    /// WebAssembly module from any toolchain, which is only wrapped.
    #[arg(default_value = ".", value_name = "DIR")]
    project: PathBuf,
    /// Where to put the component [default: NAME.wasm in the project's folder]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// For CMake: build only this target
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Passed on to cargo, to CMake's configure step, or to the compiler
    #[arg(last = true, value_name = "ARGS")]
    more: Vec<String>,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let project =
        paths::real(&arguments.project).map_err(files::failed("find", &arguments.project))?;
    let (folder, module) = match project.parent() {
        Some(folder) if !project.is_dir() => (folder, project.clone()),
        _ => (&*project, compile(&project, arguments)?),
    };
    let wasm = component::wrap(&module).map_err(|error| error.within(shown(&module)))?;
    let (info, _) = probe::describe(runtime, &files::stem(&module), &wasm)
        .map_err(|error| error.within("the compressor is built, but doesn't load"))?;
    let name = &info.name;
    if !is_name(name) {
        return Err(problem(format_args!(
            "the compressor calls itself `{name}`; use lower-case letters, digits, - and _"
        )));
    }
    let file = format!("{name}.wasm");
    let output = match &arguments.output {
        Some(path) if path.is_dir() => path.join(file),
        Some(path) => path.clone(),
        None => folder.join(file),
    };
    files::write(&output, wasm)?;
    print([shown(&output)])
}

/// Returns the path of the core module.
fn compile(project: &Path, arguments: &Arguments) -> Result<PathBuf> {
    let Arguments { target, more, .. } = arguments;
    if project.join("Cargo.toml").is_file() && target.is_none() {
        the_compressor(
            rust::build(project, more)?,
            "a crate of type cdylib that calls `export!`",
            "-- -p NAME",
        )
    } else if project.join("CMakeLists.txt").is_file() {
        let wanted = "an add_executable with a file that includes h5zwasm_compressor.h";
        the_compressor(
            c::build_with_cmake(project, target.as_deref(), more)?,
            wanted,
            "--target NAME",
        )
    } else if target.is_some() {
        Err(problem("--target is for CMake projects, and there is no CMakeLists.txt"))
    } else {
        c::build(project, more)
    }
}

fn the_compressor(mut modules: Vec<PathBuf>, wanted: &str, chooser: &str) -> Result<PathBuf> {
    modules.retain(|module| component::is_compressor(module));
    match &modules[..] {
        [only] => Ok(only.clone()),
        [] => Err(problem(format_args!("the project builds no compressor; it needs {wanted}"))),
        several => Err(problem(format_args!(
            "the project builds several compressors ({}); choose one with `{chooser}`",
            several.iter().map(|path| files::stem(path)).collect::<Vec<_>>().join(", ")
        ))),
    }
}
