//! Code that is compiled when h5zwasm is built, so that no user waits for the stock compressors.
//!
//! It lies in a folder beside the filter's library, as [entries](super::entry) for the platform's
//! usual CPUs. It is native code, so it is looked for nowhere else, and used only if it is as hard to
//! change as that library.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use h5zwasm_format::embedded::hash_of;
use h5zwasm_format::{Error, Result};
use h5zwasm_platform::files::is_as_protected_as;
use h5zwasm_platform::names;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::config::{Checks, TARGET};
use super::entry::Entry;
use super::{SandboxedFilter, explain, link};
use crate::base::log;

const FOLDER: &str = "precompiled";

/// What x86-64 has had since Haswell and Zen, by Cranelift's names. AVX-512 gains the stock
/// compressors nothing, and neither do the later features of Arm.
const X86_FEATURES: &str = "sse3 ssse3 sse41 sse42 popcnt cmpxchg16b avx avx2 bmi1 bmi2 fma lzcnt";

/// An engine that compiles for a platform's usual CPUs, whichever this one is.
fn compiler(target: &str, checks: Checks) -> Result<Engine> {
    let mut config = checks.config(target);
    config.target(target).map_err(|error| Error::invalid(explain(&error)))?;
    for feature in X86_FEATURES.split(' ').filter(|_| target.starts_with("x86_64")) {
        #[expect(unsafe_code, reason = "wasmtime can't tell which of Cranelift's flags are sound")]
        // SAFETY: these only name instructions, and wasmtime loads no code that the CPU can't run.
        unsafe {
            config.cranelift_flag_enable(&format!("has_{feature}"))
        };
    }
    Engine::new(&config).map_err(|error| Error::unavailable(explain(&error)))
}

/// The precompiled code that comes with one copy of the filter.
pub struct Precompiled {
    /// The folder of the filter's library.
    pub beside: PathBuf,
}

impl Precompiled {
    /// The component with this hash, unless there is no code for it that this CPU can run.
    pub fn load(&self, engine: &Engine, checks: Checks, hash: &str) -> Option<Component> {
        let (folder, library) = (self.beside.join(FOLDER), self.beside.join(names::FILTER));
        let is_protected = |file: &fs::File| {
            let is_protected = is_as_protected_as(file, &library);
            if !is_protected {
                let message = format_args!(
                    "not using the code in {}, as more users can write to it than to {}",
                    folder.display(),
                    names::FILTER
                );
                log::warn_once(FOLDER, message);
            }
            is_protected
        };
        let entry = Entry::new(&compiler(TARGET, checks).ok()?, hash);
        let code = entry.read(&folder, is_protected)?;
        #[expect(unsafe_code, reason = "wasmtime can't check machine code")]
        // SAFETY: whoever could have changed the code could have changed this library too.
        unsafe {
            super::entry::load(engine, &code).ok()
        }
    }
}

/// Compiles the trusted components with these names in a plugin folder, and removes all other code.
/// With no `target` it is for this platform.
pub fn precompile(target: Option<&str>, plugin_folder: &Path, names: &[String]) -> Result<()> {
    let (triple, folder) = (target.unwrap_or(TARGET), plugin_folder.join(FOLDER));
    // Batch jobs often run under `ulimit -v`, and then need bounds checks.
    let variants: &[bool] = if triple.contains("linux") { &[false, true] } else { &[false] };
    fs::create_dir_all(&folder).map_err(Error::failed)?;
    let mut wanted = HashSet::new();
    for name in names {
        let wasm = fs::read(plugin_folder.join(format!("{name}.wasm"))).map_err(Error::failed)?;
        for &bounds in variants {
            // A sandboxed filter has deadlines while it reads. All four kinds of its code would make
            // the wheel too large, so only HDF5's own filters have the rarest.
            let deadlines: &[bool] = match SandboxedFilter::id_of(name) {
                Some(256..) if bounds => &[true],
                Some(_) => &[false, true],
                None => &[link::may_use_ranks(&wasm)],
            };
            for &deadlines in deadlines {
                let engine = compiler(triple, Checks { bounds, ..Checks::of(&wasm, deadlines) })?;
                let entry = Entry::new(&engine, &hash_of(&wasm));
                if entry.read(&folder, |_| true).is_none() {
                    let code = engine.precompile_component(&wasm);
                    let code = code.map_err(|error| Error::failed(explain(&error)).within(name))?;
                    fs::write(folder.join(&entry.name), entry.sealed(&code))
                        .map_err(Error::failed)?;
                }
                wanted.insert(folder.join(entry.name));
            }
        }
    }
    let found = folder.read_dir().map_err(Error::failed)?.flatten().map(|entry| entry.path());
    found.filter(|path| !wanted.contains(path)).try_for_each(fs::remove_file).map_err(Error::failed)
}
