//! The filter finds HDF5's functions by name, so a static HDF5 must be linked whole and exported.

#[path = "../tools/link.rs"]
mod link;

use std::{env, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // hdf5-metno-sys names a root only if it has built HDF5 itself.
    if let (Ok(root), Ok(library)) = (env::var("DEP_HDF5_ROOT"), env::var("DEP_HDF5_LIBRARY")) {
        println!("cargo::rustc-link-search=native={root}/lib");
        println!("cargo::rustc-link-lib=static:+whole-archive={library}");
        // This reaches only our own example and tests. A program needs the same.
        link::export_hdf5()?.iter().for_each(|flag| println!("cargo::rustc-link-arg={flag}"));
    }
    Ok(())
}
