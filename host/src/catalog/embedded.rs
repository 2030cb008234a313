//! Compressors that come with a data file. They are untrusted, and they only decode.
//!
//! Two files may mean different code by one name, so these are kept by their hash, apart from
//! the installed ones.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use h5zwasm_format::embedded::Identity;
use h5zwasm_format::{Error, ErrorKind, Result};
use h5zwasm_platform::THREAD_STACK;
use h5zwasm_platform::thread::spawn;

use super::Catalog;
use crate::base::handover::handover;
use crate::base::{lock, log};
use crate::sandbox::Compressor;

/// Unless `H5ZWASM_TIMEOUT` says otherwise.
const MAX_COMPILE_TIME: Duration = Duration::from_secs(60);
/// Time is counted in these, so that it stands still while the job is suspended.
const TICK: Duration = Duration::from_millis(50);
/// Beyond this many, the compiled ones are forgotten.
const MAX_KNOWN: usize = 64;

/// What compiling has led to. A failure is kept too, or each chunk would start another try.
#[derive(Default)]
pub(crate) struct Compiled(Mutex<HashMap<Identity, Result<Arc<Compressor>>>>);

impl Catalog {
    /// Loads one, whose bytes `fetch` is asked for unless the process has met them before.
    pub fn load_embedded(
        self: &Arc<Self>,
        identity: &Identity,
        threads: usize,
        fetch: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Arc<Compressor>> {
        let known = || lock(&self.embedded.0);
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
        known
            .entry(identity.clone())
            .or_insert_with(|| compile(self, identity, wasm, threads))
            .clone()
    }
}

/// The compiler can't be interrupted, so one that takes too long is left behind.
fn compile(
    catalog: &Arc<Catalog>,
    identity: &Identity,
    wasm: Vec<u8>,
    threads: usize,
) -> Result<Arc<Compressor>> {
    let (giver, taker) = handover();
    let (shared, Identity { name, hash }) = (Arc::clone(catalog), identity.clone());
    let work = move || giver.give(shared.sandbox.load(&name, &wasm, &hash, false, threads));
    spawn("h5zwasm-compile", THREAD_STACK, work).map_err(|error| {
        Error::unavailable(format_args!("can't start a thread to compile it: {error}"))
    })?;
    let limit = catalog.sandbox.timeout.unwrap_or(MAX_COMPILE_TIME);
    for _ in 0..limit.as_nanos().div_ceil(TICK.as_nanos()) {
        match taker.take_within(TICK) {
            Poll::Ready(Some(guest)) => {
                let mut compressor = Arc::unwrap_or_clone(guest?.compressor()?);
                compressor.is_embedded = true;
                log::info(format_args!("loaded `{}` from a data file, untrusted", identity.name));
                return Ok(Arc::new(compressor));
            }
            Poll::Pending => {}
            Poll::Ready(None) => return Err(Error::unavailable("the compiler has crashed")),
        }
    }
    let message = format_args!(
        "compiling it takes longer than {limit:?}. Raise H5ZWASM_TIMEOUT, or install it with \
         `h5zwasm extract`"
    );
    Err(Error::new(ErrorKind::Timeout, message))
}
