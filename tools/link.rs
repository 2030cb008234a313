//! For build scripts: the linker's flags on each system.
#![allow(dead_code, reason = "each build script uses a part")]

use std::path::Path;
use std::{env, fs, io};

/// The system that is built for.
#[derive(PartialEq)]
pub enum System {
    Linux,
    Macos,
    Windows,
}

pub fn system() -> System {
    match env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => System::Macos,
        Ok("windows") => System::Windows,
        _ => System::Linux,
    }
}

/// The file name of the shared library `name`.
pub fn library_file(name: &str) -> String {
    match system() {
        System::Linux => format!("lib{name}.so"),
        System::Macos => format!("lib{name}.dylib"),
        System::Windows => format!("{name}.dll"),
    }
}

/// For the shared library `name`, so that those who link it record no folder.
pub fn own_name(name: &str) -> Vec<String> {
    match system() {
        System::Linux => vec![format!("-Wl,-soname,{}", library_file(name))],
        System::Macos => vec![format!("-Wl,-install_name,@rpath/{}", library_file(name))],
        // The name of its file counts.
        System::Windows => Vec::new(),
    }
}

/// For a program with a static HDF5. The filter and other plugins find their caller's HDF5 by the
/// names of its functions.
pub fn export_hdf5() -> io::Result<Vec<String>> {
    let script = Path::new(&env::var("OUT_DIR").map_err(io::Error::other)?).join("exports.map");
    fs::write(&script, "{ global: H5*; local: *; };\n")?;
    let only_hdf5 = format!("-Wl,--version-script={}", script.display());
    Ok(match system() {
        System::Linux => vec!["-rdynamic".into(), only_hdf5],
        System::Macos => vec!["-Wl,-exported_symbol,_H5*".into()],
        System::Windows => vec!["-Wl,--export-all-symbols".into(), only_hdf5, "-lshlwapi".into()],
    })
}

/// For all that ships, so that it runs on other and older machines than this one.
pub fn portable() -> Vec<String> {
    match system() {
        System::Linux => old_glibc(),
        System::Macos => vec!["-Wl,-dead_strip_dylibs,-adhoc_codesign".into()],
        System::Windows => Vec::new(),
    }
}

/// Links against the environment's old glibc. There is none until `./dev` has set up.
fn old_glibc() -> Vec<String> {
    println!("cargo::rerun-if-env-changed=H5ZWASM_SYSROOT");
    let Some(root) = env::var("H5ZWASM_SYSROOT").ok().filter(|it| Path::new(it).is_dir()) else {
        return Vec::new();
    };
    vec![
        format!("--sysroot={root}"),
        format!("-B{root}/usr/lib64"),
        format!("-L{root}/usr/lib64"),
        // This system's libgcc_s needs this system's glibc, as each has its own at run time.
        "-Wl,--allow-shlib-undefined".into(),
    ]
}
