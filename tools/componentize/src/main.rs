//! `componentize MODULE.wasm COMPONENT.wasm` wraps a module that wit-bindgen has annotated.

use std::error::Error;
use std::{env, fs};

use wit_component::ComponentEncoder;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [module, component] = &arguments[..] else {
        return Err("usage: componentize MODULE.wasm COMPONENT.wasm".into());
    };
    let wrapped =
        ComponentEncoder::default().validate(true).module(&fs::read(module)?)?.encode()?;
    Ok(fs::write(component, wrapped)?)
}
