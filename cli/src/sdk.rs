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
        "src/cuda.rs", "src/wit.rs"
    ],
    "../.." => [
        "wit/plugin.wit", "wit/threads/threads.wit", "wit/children/children.wit",
        "wit/compat/compat.wit", "wit/mpi/mpi.wit", "wit/cuda/cuda.wit", "LICENSE-MIT"
    ]
);

const C: Files = embed!(
    "../../guests/sdk-c" => [
        "include/h5zwasm_compressor.h", "include/fstream", "glue.c", "throw.cpp", "toolchain.cmake"
    ],
    "../.." => ["wit/plugin.wit", "wit/threads/threads.wit", "wit/children/children.wit", "wit/mpi/mpi.wit"]
);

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
    Ok(write(C, &folder)? | write(if has_kernels { C_WITH_CUDA } else { C_BASIC }, &folder)?)
}

fn write(all: Files, folder: &Path) -> Result<bool> {
    all.iter().try_fold(false, |changed, (name, contents)| {
        Ok(files::write(&folder.join(name), contents)? || changed)
    })
}
