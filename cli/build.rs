//! Makes what the command carries: the C bindings for guests, the template of a shim, and HDF5.

#[path = "../tools/glibc.rs"]
mod glibc;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    glibc::flags().iter().for_each(|flag| println!("cargo::rustc-link-arg-bins={flag}"));
    bindings(&folder)?;
    export_hdf5(&folder)?;
    shim(&folder)
}

/// The filter and other plugins find their caller's HDF5 by the names of its functions.
fn export_hdf5(folder: &Path) -> Result<(), Box<dyn Error>> {
    let script = folder.join("exports.map");
    fs::write(&script, "{ global: H5*; local: *; };\n")?;
    println!("cargo::rustc-link-lib=static:+whole-archive={}", env::var("DEP_HDF5_LIBRARY")?);
    println!("cargo::rustc-link-arg=-rdynamic");
    println!("cargo::rustc-link-arg=-Wl,--version-script={}", script.display());
    Ok(())
}

fn shim(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../platform/shim.c");
    let mut compiler = cc::Build::new().warnings_into_errors(true).get_compiler().to_command();
    compiler.args(glibc::flags());
    compiler
        .args(["-shared", "-s", "../platform/shim.c", "-ldl", "-o"])
        .arg(folder.join("shim.so"));
    if compiler.status()?.success() { Ok(()) } else { Err("can't compile the shim".into()) }
}

/// With these, authors who write C or C++ need no Rust toolchain.
fn bindings(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../wit");
    bind(&folder.join("basic"), "")?;
    bind(&folder.join("offloading"), "include h5zwasm:cuda/offloading@1.0.0;")
}

/// Writes the bindings for the basic world, with `more` in it.
fn bind(folder: &Path, more: &str) -> Result<(), Box<dyn Error>> {
    let mut resolve = Resolve::default();
    resolve.push_dir("../wit")?;
    resolve.push_dir("../wit/cuda")?;
    let text =
        format!("package h5zwasm:c; world c {{ include h5zwasm:plugin/basic@1.0.0; {more} }}");
    let package = resolve.push_str("c.wit", &text)?;
    let world = resolve.select_world(&[package], None)?;
    fs::create_dir_all(folder)?;
    let options =
        wit_bindgen_c::Opts { rename_world: Some("h5zwasm_wit".into()), ..Default::default() };
    let mut files = Files::default();
    options.build().generate(&mut resolve, world, &mut files)?;
    Ok(files.iter().try_for_each(|(name, contents)| fs::write(folder.join(name), contents))?)
}
