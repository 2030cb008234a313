//! Compressors that come with a data file. They are untrusted, and they only decode.
//!
//! Two files may mean different code by one name, so none of these enters the catalog. A pipeline
//! gets them through a runtime of its own.

use std::collections::HashMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use h5zwasm_format::embedded::{Identity, check_size, hash_of};
use h5zwasm_format::{Error, ErrorKind, Result, Spec};
use h5zwasm_platform::{THREAD_STACK, ignore_process_signals};

use super::read;
use crate::Runtime;
use crate::base::{lock, log};
use crate::sandbox::Compressor;

/// Unless `H5ZWASM_TIMEOUT` says otherwise.
const MAX_COMPILE_TIME: Duration = Duration::from_secs(60);
/// Time is counted in these, so that it stands still while the job is suspended.
const TICK: Duration = Duration::from_millis(50);
/// Beyond this many, the compiled ones are forgotten.
const MAX_KNOWN: usize = 64;

/// The compressors of a spec that are not installed, each once.
pub fn missing<'a>(runtime: &Runtime, spec: &'a Spec) -> Vec<&'a str> {
    let mut names = spec.names();
    names.sort_unstable();
    names.dedup();
    names.retain(|name| runtime.0.catalog.find(name).is_err());
    names
}

/// An installed compressor, if it is fit to be embedded.
pub fn installed(runtime: &Runtime, name: &str) -> Result<(Identity, Vec<u8>)> {
    let catalog = &runtime.0.catalog;
    let wasm = read(&catalog.find(name)?)?;
    check_size(wasm.len() as u64)?;
    catalog.get(name)?;
    Ok((Identity { name: name.into(), hash: hash_of(&wasm) }, wasm))
}

/// What compiling has led to. A failure is kept too, or each chunk would start another try.
#[derive(Default)]
pub(crate) struct Compiled(Mutex<HashMap<Identity, Result<Arc<Compressor>>>>);

/// What one file's missing compressors stand for.
#[derive(Default)]
pub struct Decoders(HashMap<String, Result<Arc<Compressor>>>);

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
        let loaded = load(runtime, identity, fetch).map_err(|error| error.within(context));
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
        Runtime(Arc::clone(&runtime.0), Some(Arc::new(self)))
    }
}

impl Runtime {
    /// The compressor that decodes for a name.
    pub(crate) fn decoder(&self, name: &str) -> Result<Arc<Compressor>> {
        let embedded = self.1.as_ref().and_then(|decoders| decoders.0.get(name));
        embedded.cloned().unwrap_or_else(|| self.0.catalog.get(name))
    }
}

fn load(
    runtime: &Runtime,
    identity: &Identity,
    fetch: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Arc<Compressor>> {
    let known = || lock(&runtime.0.catalog.embedded.0);
    if let Some(result) = known().get(identity) {
        return result.clone();
    }
    // This calls HDF5, so no lock of ours may be held.
    let wasm = fetch()?;
    identity.check(&wasm)?;
    let mut known = known();
    if known.len() >= MAX_KNOWN {
        known.clear();
    }
    known.entry(identity.clone()).or_insert_with(|| compile(runtime, identity, wasm)).clone()
}

/// The compiler can't be interrupted, so one that takes too long is left behind.
fn compile(runtime: &Runtime, identity: &Identity, wasm: Vec<u8>) -> Result<Arc<Compressor>> {
    let (sender, receiver) = mpsc::channel();
    let (shared, Identity { name, hash }) = (Arc::clone(&runtime.0), identity.clone());
    let work = move || {
        ignore_process_signals();
        drop(sender.send(shared.catalog.sandbox.load(&name, &wasm, &hash, false)));
    };
    let thread = thread::Builder::new().name("h5zwasm-compile".into()).stack_size(THREAD_STACK);
    thread.spawn(work).map_err(|error| {
        Error::unavailable(format_args!("can't start a thread to compile it: {error}"))
    })?;
    let limit = runtime.0.catalog.sandbox.timeout.unwrap_or(MAX_COMPILE_TIME);
    for _ in 0..limit.as_nanos().div_ceil(TICK.as_nanos()) {
        match receiver.recv_timeout(TICK) {
            Ok(guest) => {
                let mut compressor = Arc::unwrap_or_clone(guest?.compressor()?);
                compressor.is_embedded = true;
                log::info(format_args!("loaded `{}` from a data file, untrusted", identity.name));
                return Ok(Arc::new(compressor));
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(_) => return Err(Error::unavailable("the compiler has crashed")),
        }
    }
    let message = format_args!(
        "compiling it takes longer than {limit:?}. Raise H5ZWASM_TIMEOUT, or install it with \
         `h5zwasm extract`"
    );
    Err(Error::new(ErrorKind::Timeout, message))
}
