//! Decoding with the compressors that a data file carries, and choosing those to embed.

use h5zwasm_format::embedded::{Identity, check_size, hash_of};
use h5zwasm_format::{Error, Result, Spec};

use super::Runtime;
use crate::catalog::read;
use crate::pipeline::{EmbeddedDecoders, Environment};

/// The compressors of a spec that are not installed, each once.
pub fn missing<'a>(runtime: &Runtime, spec: &'a Spec) -> Vec<&'a str> {
    let mut names = spec.names();
    names.sort_unstable();
    names.dedup();
    names.retain(|name| runtime.environment.catalog.find(name).is_err());
    names
}

/// An installed compressor, if it is fit to be embedded.
pub fn installed(runtime: &Runtime, name: &str) -> Result<(Identity, Vec<u8>)> {
    let catalog = &runtime.environment.catalog;
    let wasm = read(&catalog.find(name)?)?;
    check_size(wasm.len() as u64)?;
    runtime.environment.loader().get(name)?;
    Ok((Identity { name: name.into(), hash: hash_of(&wasm) }, wasm))
}

/// What one file's missing compressors stand for.
#[derive(Default)]
pub struct Decoders(EmbeddedDecoders);

impl Decoders {
    /// Adds one, whose bytes `fetch` is asked for unless the process has met them before. If it
    /// can't be used, decoding fails with the reason, after `context`.
    pub fn add(
        &mut self,
        runtime: &Runtime,
        identity: &Identity,
        context: &str,
        fetch: impl FnOnce() -> Result<Vec<u8>>,
    ) {
        let Environment { catalog, grants, .. } = &runtime.environment;
        let loaded = catalog.load_embedded(identity, grants.default_threads.get(), fetch);
        let loaded = loaded.map_err(|error| error.within(context));
        self.0.insert(identity.name.clone(), loaded);
    }

    /// Makes decoding with this compressor fail for a reason.
    pub fn refuse(&mut self, name: &str, reason: Error) {
        self.0.insert(name.into(), Err(reason));
    }

    /// Whether there are none of either kind.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same runtime, but its pipelines decode with these.
    pub fn into_runtime(self, runtime: &Runtime) -> Runtime {
        Runtime { environment: runtime.environment.with_embedded(self.0) }
    }
}
