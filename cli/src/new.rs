//! `h5zwasm new`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use h5zwasm::{Result, Runtime, log, probe};
use h5zwasm_format::spec::is_name;

use crate::output::{print, problem, quoted, shown};
use crate::{files, sdk};

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm new mine
  h5zwasm new codecs/mine --lang c
  h5zwasm new rmse --kind metric";

#[derive(Args)]
pub struct Arguments {
    /// Its name, which is also the folder to make. It may be a path.
    name: PathBuf,
    /// The language
    #[arg(long, value_enum, default_value = "rust", ignore_case = true)]
    lang: Language,
    /// What to make
    #[arg(long, value_enum, default_value = "compressor", ignore_case = true)]
    kind: Kind,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    /// A stage for specs
    Compressor,
    /// A measure of quality, for opt(metric=[...])
    Metric,
    /// The sandboxed version of a filter that has an id of its own in HDF5's registry
    Filter,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Language {
    Rust,
    C,
    #[value(alias = "c++", alias = "cxx")]
    Cpp,
    /// C++, with kernels that run on a GPU and on the CPU
    Cuda,
}

macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../../guests/templates/", $name))
    };
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let folder = &arguments.name;
    let absolute = std::path::absolute(folder).map_err(files::failed("find", folder))?;
    let name = shown(absolute.file_name().unwrap_or_default().as_ref()).to_ascii_lowercase();
    if !is_name(&name) {
        return Err(problem(format_args!(
            "no spec could name `{name}`; use up to 64 letters, digits, - and _, and start with a \
             letter or digit"
        )));
    }
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        let folder = shown(folder);
        return Err(problem(format_args!(
            "{folder} exists and is no empty folder; choose another name"
        )));
    }

    if let Ok(taken) = probe::find(runtime, &name) {
        let message = format_args!(
            "{} has this name too, and data tells compressors apart by name alone",
            shown(&taken)
        );
        log::warn_once("name", message);
    }

    let (source, standard) = match arguments.lang {
        Language::Rust => ("src/lib.rs".into(), ""),
        Language::C => (format!("{name}.c"), "c17"),
        Language::Cpp | Language::Cuda => (format!("{name}.cpp"), "c++20"),
    };
    let code = match (arguments.kind, arguments.lang) {
        (Kind::Compressor, Language::Rust) => template!("rust/lib.rs"),
        (Kind::Compressor, Language::C) => template!("c/compressor.c"),
        (Kind::Compressor, Language::Cpp) => template!("cpp/compressor.cpp"),
        (Kind::Compressor, Language::Cuda) => template!("cuda/compressor.cpp"),
        (_, Language::Cuda) => return Err(problem("only a compressor can have CUDA kernels")),
        (Kind::Metric, Language::Rust) => template!("rust/metric.rs"),
        (Kind::Filter, Language::Rust) => template!("rust/filter.rs"),
        // These two are C++ as well.
        (Kind::Metric, _) => template!("c/metric.c"),
        (Kind::Filter, _) => template!("c/filter.c"),
    };
    let (readme, header, built) = match arguments.kind {
        Kind::Compressor => (template!("compressor.md"), "compressor", &*name),
        Kind::Metric => (template!("metric.md"), "metric", &*name),
        Kind::Filter => (template!("filter.md"), "filter", "filter-33000"),
    };
    let has_kernels = arguments.lang == Language::Cuda;
    let write =
        |file: &str, text: &str| files::write(&folder.join(file), text.replace("@NAME@", &name));
    write(&source, code)?;
    let hint = if arguments.lang == Language::Rust {
        write("Cargo.toml", template!("rust/Cargo.toml.in"))?;
        write(".gitignore", "/target/\n/*.wasm\n/*.failures/\n")?;
        sdk::write_rust(folder)?;
        "`cargo test` runs the code natively, and `cargo doc --open` shows the SDK's manual.".into()
    } else {
        let headers = format!("{}/sdk/include", sdk::BUILD_FOLDER);
        write("compile_flags.txt", &format!("-std={standard}\n-Wall\n-Wextra\n-I{headers}\n"))?;
        write(".gitignore", "/*.wasm\n/*.failures/\n")?;
        sdk::write_c(folder, has_kernels)?;
        let mut kernels = String::new();
        if has_kernels {
            write("kernels.cu", template!("cuda/kernels.cu"))?;
            kernels = format!(
                "\n`kernels.cu` is compiled to PTX as well, as `h5zwasm_cuda.h` there says. It runs \
                 on a GPU\nwhere the user sets `H5ZWASM_CUDA={name}`."
            );
        }
        format!(
            "Each C and C++ file here and under `src/` is compiled, with the flags in \
             `compile_flags.txt`.\n`{headers}/h5zwasm_{header}.h` describes the interface.{kernels}"
        )
    };
    write("README.md", &readme.replace("@SOURCE@", &source).replace("@HINT@", &hint))?;
    print([
        format!("Made {}. Next:\n", shown(&folder.join(source))),
        format!("    cd {}\n    h5zwasm build\n    h5zwasm validate {built}.wasm", quoted(folder)),
    ])
}
