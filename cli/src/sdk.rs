//! The SDKs, which the command carries so that a project needs no checkout and no registry.

use std::path::Path;

use h5zwasm::Result;

use crate::files;

/// Where a Rust project has its copy.
pub const RUST_FOLDER: &str = "h5zwasm-sdk";
/// Where C, C++ and CMake projects are built. Their copy is made anew with each build.
pub const BUILD_FOLDER: &str = "build-wasm";

type Files = &'static [(&'static str, &'static [u8])];

macro_rules! embed {
    ($($folder:expr => [$($name:literal),*]),*) => {
        &[$($(($name, include_bytes!(concat!($folder, "/", $name)))),*),*]
    };
}

const RUST: Files = embed!(
    "../../guests/sdk" => [
        "Cargo.toml", "derive/Cargo.toml", "derive/src/lib.rs", "src/block.rs", "src/derived.rs",
        "src/error.rs", "src/glue.rs", "src/info.rs", "src/layout.rs", "src/lib.rs",
        "src/options.rs", "src/child.rs", "src/threads.rs", "src/registered.rs", "src/group.rs",
        "src/cuda.rs", "src/metric.rs", "src/metrics.rs", "src/wit.rs"
    ],
    "../.." => [
        "wit/plugin.wit", "wit/threads/threads.wit", "wit/children/children.wit",
        "wit/compat/compat.wit", "wit/mpi/mpi.wit", "wit/cuda/cuda.wit", "wit/metric/metric.wit",
        "LICENSE-MIT"
    ]
);

const C: Files = embed!(
    "../../guests/sdk-c" => [
        "include/h5zwasm_common.h", "include/h5zwasm_compressor.h", "include/h5zwasm_filter.h",
        "include/h5zwasm_metric.h", "include/h5zwasm_parent.h", "include/fstream", "call.h", "call.c",
        "glue.c", "children.c", "filter.c", "group.c", "jobs.c", "metric.c", "scoring.c", "throw.cpp",
        "toolchain.cmake"
    ],
    "../.." => [
        "wit/plugin.wit", "wit/threads/threads.wit", "wit/children/children.wit", "wit/mpi/mpi.wit",
        "wit/compat/compat.wit", "wit/metric/metric.wit"
    ]
);

macro_rules! parts {
    ($($part:literal)*) => {
        /// The parts of the C library that have bindings of their own, so that a module imports and
        /// exports only what it uses. Each is `PART.c`, with `PART_wit.c` and the like.
        pub const C_PARTS: &[&str] = &[$($part),*];
        const C_PARTS_BINDINGS: Files = &[$(
            parts!(@ $part, "_wit.c"), parts!(@ $part, "_wit.h"), parts!(@ $part, "_wit_component_type.o")
        ),*];
    };
    (@ $part:literal, $end:literal) => {
        (concat!($part, $end), include_bytes!(concat!(env!("OUT_DIR"), "/parts/", $part, $end)))
    };
}
parts!("children" "filter" "group" "jobs" "metric" "scoring");

const C_BASIC: Files = embed!(
    concat!(env!("OUT_DIR"), "/basic") => ["h5zwasm_wit.c", "h5zwasm_wit.h", "h5zwasm_wit_component_type.o"]
);

const C_WITH_CUDA: Files = embed!(
    "../../guests/sdk-c" => ["include/h5zwasm_cuda.h", "include/h5zwasm_kernel.h", "glue_cuda.c"],
    concat!(env!("OUT_DIR"), "/offloading") => ["h5zwasm_wit.c", "h5zwasm_wit.h", "h5zwasm_wit_component_type.o"],
    "../.." => ["wit/cuda/cuda.wit"]
);

pub fn write_rust(project: &Path) -> Result<()> {
    write(RUST, &project.join(RUST_FOLDER)).map(drop)
}

/// Tells whether any file has changed.
pub fn write_c(project: &Path, has_kernels: bool) -> Result<bool> {
    files::write(&project.join(BUILD_FOLDER).join(".gitignore"), "*\n")?;
    let folder = project.join(BUILD_FOLDER).join("sdk");
    let basis = if has_kernels { C_WITH_CUDA } else { C_BASIC };
    Ok(write(C, &folder)? | write(C_PARTS_BINDINGS, &folder)? | write(basis, &folder)?)
}

fn write(all: Files, folder: &Path) -> Result<bool> {
    all.iter().try_fold(false, |changed, (name, contents)| {
        Ok(files::write(&folder.join(name), contents)? || changed)
    })
}
