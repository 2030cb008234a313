//! Runs wit-bindgen's C generator, so that authors who write C or C++ need no Rust toolchain.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../wit");
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_dir("../wit")?;
    let world = resolve.select_world(&[package], Some("basic"))?;
    let options =
        wit_bindgen_c::Opts { rename_world: Some("h5zwasm_wit".into()), ..Default::default() };
    let mut files = Files::default();
    options.build().generate(&mut resolve, world, &mut files)?;
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    Ok(files.iter().try_for_each(|(name, contents)| fs::write(folder.join(name), contents))?)
}
