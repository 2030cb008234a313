//! The owner of everything that pipelines share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use h5zwasm_platform::process::can_reserve;
use h5zwasm_platform::without_fork;

use crate::catalog::Catalog;
use crate::pipeline::{self, Backoff};
use crate::pool::Pool;
use crate::sandbox::Sandbox;
use crate::wire::crc32c;
use crate::{Contents, Installed, Pipeline, Result, Settings, Spec};

/// The address space that a thread comes to need: stack, `malloc` arena and a few instances.
const THREAD_ADDRESS_SPACE: usize = 256 << 20;

/// Compiled compressors, their instances, and a thread pool. Clones share all of it.
///
/// A process needs one. A forked child must make its own, and neither use nor drop its parent's.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub catalog: Catalog,
    pub pool: Pool,
    threads: usize,
    backoffs: Mutex<HashMap<String, Arc<Backoff>>>,
}

impl Runtime {
    /// Starts no thread and loads nothing until there is work.
    pub fn new(settings: Settings) -> Self {
        // The first checksum picks its code under a lock, which a fork must not leave held.
        without_fork(|| crc32c(&[&[0; 512]]));
        let mut threads = settings.threads.get();
        while threads > 1 && !can_reserve(threads.saturating_mul(THREAD_ADDRESS_SPACE)) {
            threads = threads * 3 / 4;
        }
        let sandbox = Sandbox::new(&settings, threads);
        Self(Arc::new(Shared {
            catalog: Catalog::new(settings.plugin_folder, sandbox),
            pool: Pool::new(threads),
            threads,
            backoffs: Mutex::default(),
        }))
    }

    /// How many threads work on a chunk. Under `ulimit -v` it can be fewer than were asked for.
    pub fn threads(&self) -> usize {
        self.0.threads
    }

    /// The folders in which compressors are looked for, in order.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.0.catalog.folders()
    }

    /// Loads every compressor in those folders. They come sorted by name.
    pub fn installed(&self) -> Vec<Installed> {
        self.0.catalog.installed()
    }

    /// Checks that the spec's compressors are installed and take its options.
    pub fn check(&self, spec: &Spec) -> Result<()> {
        pipeline::bind(self, spec, None).map(drop)
    }

    /// A pipeline for chunks with these contents. Compressors are loaded when it needs them.
    pub fn pipeline(&self, spec: Spec, contents: Contents) -> Pipeline {
        let backoff = Arc::clone(lock(&self.0.backoffs).entry(spec.to_string()).or_default());
        Pipeline::new(self.clone(), spec, contents, backoff)
    }
}

/// Locks a mutex even after a panic. Ours guard caches and queues, which stay valid.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
