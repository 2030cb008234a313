//! `componentize MODULE COMPONENT`, for `./dev demo`, which doesn't wait for the command to build.

use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [module, component] = &Vec::from_iter(env::args_os().skip(1).map(PathBuf::from))[..] else {
        return Err("usage: componentize MODULE COMPONENT".into());
    };
    Ok(fs::write(component, h5zwasm_component::wrap(module)?)?)
}
