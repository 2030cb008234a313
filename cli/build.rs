//! Makes what the command carries: the C bindings for guests, the template of a shim, and HDF5.

#[path = "../tools/link.rs"]
mod link;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    link::portable().iter().for_each(|flag| println!("cargo::rustc-link-arg-bins={flag}"));
    bindings(&folder)?;
    println!("cargo::rustc-link-lib=static:+whole-archive={}", env::var("DEP_HDF5_LIBRARY")?);
    link::export_hdf5()?.iter().for_each(|flag| println!("cargo::rustc-link-arg={flag}"));
    if link::system() == link::System::Windows {
        // As much stack as the main thread has elsewhere, where it would get a quarter of that.
        println!("cargo::rustc-link-arg-bins=-Wl,--stack,{}", 8 << 20);
    }
    shim(&folder)
}

fn shim(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../platform/shim");
    let (loader, flags): (_, &[&str]) = match link::system() {
        link::System::Linux => ("../platform/shim/unix.c", &["-s", "-ldl"]),
        link::System::Macos => ("../platform/shim/unix.c", &[]),
        link::System::Windows => ("../platform/shim/windows.c", &["-s"]),
    };
    let (mut build, name) = (cc::Build::new(), link::library_file("h5zwasm-ID"));
    build
        .warnings_into_errors(true)
        .define("LIBRARY", &*format!("{:?}", link::library_file("h5zwasm")));
    let mut compiler = build.get_compiler().to_command();
    compiler
        .args(["-shared", "-fvisibility=hidden", "../platform/shim/shim.c", loader])
        .args(flags);
    if link::system() == link::System::Macos {
        compiler.args(link::own_name("h5zwasm-shim"));
    }
    compiler.args(link::portable()).arg("-o").arg(folder.join(&name));
    println!("cargo::rustc-env=SHIM_TEMPLATE={}", folder.join(name).display());
    if compiler.status()?.success() { Ok(()) } else { Err("can't compile the shim".into()) }
}

/// With these, authors who write C or C++ need no Rust toolchain.
fn bindings(folder: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../wit");
    let basic = "include h5zwasm:plugin/basic@1.0.0;";
    let offloading = format!("{basic} include h5zwasm:cuda/offloading@1.0.0;");
    bind(&folder.join("basic"), "h5zwasm", basic)?;
    bind(&folder.join("offloading"), "h5zwasm", &offloading)?;
    for (part, world) in [
        ("children", "children/parent"),
        ("filter", "compat/stand-in"),
        ("group", "mpi/collective"),
        ("jobs", "threads/parallel"),
        ("metric", "metric/quality"),
        ("scoring", "metric/measuring"),
    ] {
        bind(&folder.join("parts"), part, &format!("include h5zwasm:{world}@1.0.0;"))?;
    }
    Ok(())
}

/// Writes `PREFIX_wit.c` and the like, for a world with these items.
fn bind(folder: &Path, prefix: &str, items: &str) -> Result<(), Box<dyn Error>> {
    let mut resolve = Resolve::default();
    for package in ["", "children", "compat", "cuda", "metric", "mpi", "threads"] {
        resolve.push_dir(Path::new("../wit").join(package))?;
    }
    let text = format!("package h5zwasm:c-{prefix}; world c {{ {items} }}");
    let package = resolve.push_str("c.wit", &text)?;
    let world = resolve.select_world(&[package], None)?;
    fs::create_dir_all(folder)?;
    // All sets of bindings are in one library, so each needs its own names for what they share.
    let shared = ["types", "log"].into_iter().filter(|_| prefix != "h5zwasm");
    let rename = shared.map(|it| (format!("h5zwasm:plugin/{it}@1.0.0"), format!("{prefix}_{it}")));
    let options = wit_bindgen_c::Opts {
        rename_world: Some(format!("{prefix}_wit")),
        rename: rename.collect(),
        ..Default::default()
    };
    let mut files = Files::default();
    options.build().generate(&mut resolve, world, &mut files)?;
    Ok(files.iter().try_for_each(|(name, contents)| fs::write(folder.join(name), contents))?)
}
