//! `precompile TARGET FOLDER NAME...`, for `./dev`: compiles the stock compressors of a plugin folder.
//!
//! `TARGET` is a triple such as `aarch64-apple-darwin`, or `here`.

use std::env;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [target, folder, names @ ..] = &Vec::from_iter(env::args().skip(1))[..] else {
        return Err("usage: precompile TARGET|here FOLDER NAME...".into());
    };
    let target = Some(&**target).filter(|target| *target != "here");
    Ok(h5zwasm::precompile(target, Path::new(folder), names)?)
}
