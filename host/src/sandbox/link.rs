//! What a component may import and must export, and what to say of a file that isn't one.

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Result};
use wasmtime::component::{Component, ComponentExportIndex, HasSelf, InstancePre, Linker};
use wasmtime::wasmparser::{Validator, WasmFeatures};

use super::instance::StoreState;
use super::wit::{numcodecs, v1 as wit};
use super::{explain, wasi};

const COMPRESSOR: &str = "h5zwasm:plugin/compressor";
const FILTER: &str = "h5zwasm:compat/registered-filter";
const METRIC: &str = "h5zwasm:metric/metric";
const NUMCODEC: &str = "numcodecs:abc/codec";
const WORKER: &str = "h5zwasm:threads/worker@1.0.0";
const POOL: &str = "h5zwasm:threads/pool";
const CHILDREN: &str = "h5zwasm:children/children";
const GROUP: &str = "h5zwasm:mpi/group";
const SCORING: &str = "h5zwasm:metric/scoring";
const DEVICE: &str = "h5zwasm:cuda/device";
const BATCHES: &str = "h5zwasm:cuda/device-compressor@1.0.0";
/// The interfaces whose host functions need a call's context.
const LENT: [&str; 5] = [POOL, CHILDREN, SCORING, GROUP, DEVICE];
/// The major and minor version of the WIT packages that this host implements.
const VERSION: (u64, u64) = (1, 0);

/// The interface that a component exports.
#[derive(Clone, Copy, PartialEq)]
pub enum Export {
    Compressor,
    Filter,
    Metric,
    /// That of the project numcodecs-wasm.
    Numcodec,
}

const EXPORTS: [(Export, &str); 4] = [
    (Export::Compressor, COMPRESSOR),
    (Export::Filter, FILTER),
    (Export::Metric, METRIC),
    (Export::Numcodec, NUMCODEC),
];

/// A component that is ready to start.
#[derive(Clone)]
pub struct Linked {
    pub component: InstancePre<StoreState>,
    pub export: Export,
    /// The version of the interface that it exports.
    pub version: String,
    pub imports: Vec<String>,
    /// Whether it imports threads, children, metrics, ranks or devices.
    pub borrows: bool,
    pub uses_ranks: bool,
    /// Its `worker.run`.
    pub worker: Option<ComponentExportIndex>,
    /// Its `encode` and `decode` for blocks on a device.
    pub batches: Option<[ComponentExportIndex; 2]>,
}

pub fn check_header(wasm: &[u8]) -> Result<()> {
    let is_text = || str::from_utf8(&wasm[..wasm.len().min(64)]).is_ok_and(|s| !s.contains('\0'));
    let problem = match wasm {
        [] => "the file is empty; build or copy it again",
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            "it is a core WebAssembly module, not a component; wrap it with `h5zwasm build FILE`"
        }
        [0, b'a', b's', b'm', ..] => return Ok(()),
        [0x7f, b'E', b'L', b'F', ..] => {
            "it is native code, not a WebAssembly file; compile the source with `h5zwasm build`"
        }
        _ if wasm.starts_with(b"version https://git-lfs") => {
            "it is a Git LFS pointer, not a WebAssembly file; fetch it with `git lfs pull`"
        }
        _ if is_text() => {
            "it is a text file, not a WebAssembly file; download it again as a raw file, or \
             compile the source with `h5zwasm build`"
        }
        _ => "it is not a WebAssembly file; download or build it again",
    };
    Err(Error::unavailable(problem))
}

/// Says why wasmtime has refused a file that has the header of a component.
pub fn refusal(wasm: &[u8], error: &wasmtime::Error) -> Error {
    let is_valid = Validator::new_with_features(WasmFeatures::all()).validate_all(wasm).is_ok();
    let problem = match is_valid {
        true => {
            "it needs a feature of WebAssembly that this h5zwasm lacks; build it without that \
             feature, or upgrade h5zwasm"
        }
        false => {
            "it is cut short, damaged or otherwise not a valid component; copy or build it again"
        }
    };
    Error::unavailable(format_args!("{problem} ({})", explain(error)))
}

/// Whether it may import ranks. That decides how it is compiled, so it is told from the bytes.
pub fn may_use_ranks(wasm: &[u8]) -> bool {
    memchr::memmem::find(wasm, GROUP.as_bytes()).is_some()
}

pub fn link(component: &Component) -> Result<Linked> {
    let (engine, ty) = (component.engine(), component.component_type());
    let exported = |(export, interface): (Export, &'static str)| {
        let mut names = ty.exports(engine).map(|(name, _)| name);
        let version = names.find_map(|name| name.strip_prefix(interface)?.strip_prefix('@'))?;
        Some((export, interface, version))
    };
    let (export, interface, version) = EXPORTS.into_iter().find_map(exported).ok_or_else(|| {
        Error::unavailable(format_args!(
            "it is a component, but no compressor: it doesn't export {COMPRESSOR}. \
             `h5zwasm new` writes a project that does"
        ))
    })?;
    match export {
        Export::Numcodec if version.starts_with("0.1.") => {}
        Export::Numcodec => {
            return Err(Error::unavailable(format_args!(
                "it is a component for version {} of {interface}, and this h5zwasm knows only \
                 version 0.1",
                excerpt(version, 40)
            )));
        }
        _ => check_version(interface, version)?,
    }

    let unfit = |error: wasmtime::Error| {
        let cause = explain(&error);
        Error::unavailable(format_args!("it doesn't fit {interface}@{version}: {cause}"))
    };
    let mut linker = Linker::new(engine);
    wit::Basic::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state).map_err(unfit)?;
    let mut imports = Vec::new();
    for (name, import) in ty.imports(engine) {
        match name.split_once('@').unwrap_or((name, "")) {
            (ours, version)
                if LENT.contains(&ours)
                    || ["h5zwasm:plugin/types", "h5zwasm:plugin/log"].contains(&ours) =>
            {
                check_version(ours, version)?;
            }
            (interface, version)
                if interface.starts_with("wasi:") && version.starts_with("0.2.")
                    || interface == wasi::LOGGING =>
            {
                wasi::close(&mut linker, name, &import.ty).map_err(unfit)?;
            }
            _ => {
                let name = excerpt(name, 100);
                return Err(Error::unavailable(format_args!(
                    "it imports `{name}`, which this h5zwasm doesn't provide; upgrade h5zwasm, or \
                     build the compressor without it"
                )));
            }
        }
        imports.push(excerpt(name, 100));
    }
    let has = |interface: &str| imports.iter().any(|name| name.starts_with(interface));
    let (borrows, uses_ranks) = (LENT.into_iter().any(has), has(GROUP));
    let function = |interface: &str, name: &str| {
        component.get_export_index(Some(&component.get_export_index(None, interface)?), name)
    };
    let worker = function(WORKER, "run");
    let batches = function(BATCHES, "encode").zip(function(BATCHES, "decode")).map(Into::into);
    let component = linker.instantiate_pre(component).map_err(unfit)?;
    match export {
        Export::Compressor => wit::BasicIndices::new(&component).map(drop),
        Export::Filter => wit::FilterIndices::new(&component).map(drop),
        Export::Metric => wit::MetricIndices::new(&component).map(drop),
        Export::Numcodec => numcodecs::NumcodecIndices::new(&component).map(drop),
    }
    .map_err(unfit)?;
    Ok(Linked {
        component,
        export,
        version: excerpt(version, 40),
        imports,
        borrows,
        uses_ranks,
        worker,
        batches,
    })
}

fn check_version(interface: &str, version: &str) -> Result<()> {
    let mut numbers = version.split('.').map_while(|number| number.parse().ok());
    let (major, minor) = VERSION;
    let remedy = match numbers.next().zip(numbers.next()) {
        Some(found) if found > VERSION => "upgrade h5zwasm, or ask for a build for this version",
        Some((found, _)) if found == major => return Ok(()),
        _ => "build it again with `h5zwasm build`",
    };
    Err(Error::unavailable(format_args!(
        "it is a component for version {} of {interface}, and this h5zwasm has version \
         {major}.{minor}; {remedy}",
        excerpt(version, 40)
    )))
}

impl wit::TypesHost for StoreState {}

impl wit::LogHost for StoreState {
    fn write(&mut self, line: String) {
        self.print(line.as_bytes());
        self.print(b"\n");
    }
}
