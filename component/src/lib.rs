//! Makes a component of the core module that a compiler has produced. This crate is private.

mod javascript;

use std::fs;
use std::path::Path;

use h5zwasm_format::{Error, Result};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as WASI_P1,
    WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as ADAPTER,
};
use wasm_encoder::{Module, RawSection};
use wasmparser::{Parser, Payload};
use wit_component::ComponentEncoder;

pub use javascript::{Fit, fit_for_javascript};

/// Whether the file is a module that exports a compressor, a sandboxed filter or a metric.
pub fn is_compressor(path: &Path) -> bool {
    fs::read(path).is_ok_and(|module| exports_compressor(&module))
}

fn exports_compressor(module: &[u8]) -> bool {
    Parser::new(0).parse_all(module).map_while(|payload| payload.ok()).any(|payload| {
        let Payload::ExportSection(exports) = payload else { return false };
        let mut exports = exports.into_iter().map_while(|export| export.ok());
        let wanted = [
            "h5zwasm:plugin/compressor",
            "h5zwasm:compat/registered-filter",
            "h5zwasm:metric/metric",
        ];
        exports.any(|export| wanted.iter().any(|interface| export.name.contains(interface)))
    })
}

/// Wraps a module that wit-bindgen has annotated. The adapter goes in only if it uses WASI 0.1.
pub fn wrap(path: &Path) -> Result<Vec<u8>> {
    let module = fs::read(path).map_err(Error::invalid)?;
    if Parser::is_component(&module) {
        return Err(Error::invalid("it is a component already; check it with `h5zwasm validate`"));
    }
    if !Parser::is_core_wasm(&module) {
        return Err(Error::invalid(
            "it is no WebAssembly module; name the project's folder instead",
        ));
    }
    let module = without_debug_info(&module).map_err(Error::invalid)?;
    if !exports_compressor(&module) {
        return Err(Error::invalid(
            "it exports no compressor. In C and C++, include h5zwasm_compressor.h; in Rust, call \
             `export!`; in any other language, export the WIT world `basic`",
        ));
    }
    let encoder = ComponentEncoder::default().validate(true).module(&module);
    encoder
        .and_then(|encoder| encoder.adapter(WASI_P1, ADAPTER)?.encode())
        .map_err(|error| Error::invalid(format_args!("can't make a component of it: {error:#}")))
}

/// Drops DWARF, which is most of a file. The names of functions stay, for traps and for `perf`.
fn without_debug_info(module: &[u8]) -> wasmparser::Result<Vec<u8>> {
    let mut stripped = Module::new();
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::CustomSection(section) if section.name().starts_with(".debug_") => {}
            payload => {
                // The code section is announced before it is known to be whole.
                let section =
                    payload.as_section().and_then(|(id, range)| Some((id, module.get(range)?)));
                if let Some((id, data)) = section {
                    stripped.section(&RawSection { id, data });
                }
            }
        }
    }
    Ok(stripped.finish())
}
