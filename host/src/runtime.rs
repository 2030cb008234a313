//! The owner of everything that pipelines share.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use h5zwasm_format::wire::crc32c;
use h5zwasm_format::{Contents, Result, Spec};
use h5zwasm_platform::process::can_reserve;
use h5zwasm_platform::without_fork;

use crate::base::counters::{Counter, Traffic};
use crate::base::lock;
use crate::catalog::Catalog;
use crate::catalog::embedded::Decoders;
use crate::cuda::Named;
use crate::pipeline::{self, Backoffs, Place};
use crate::pool::{Pool, PoolHandle};
use crate::sandbox::Sandbox;
use crate::{Grant, Installed, Pipeline, Resources, Settings};

/// The address space that a thread comes to need: stack, `malloc` arena and a few instances.
const THREAD_ADDRESS_SPACE: usize = 512 << 20;

/// Compiled compressors, their instances, and a thread pool. Clones share all of it.
///
/// A process needs one. A forked child must make its own, and neither use nor drop its parent's.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>, pub(crate) Option<Arc<Decoders>>);

pub(crate) struct Shared {
    pub catalog: Catalog,
    pub pool: Pool,
    pub totals: Totals,
    pub backoffs: Backoffs,
    threads: NonZero<usize>,
    named: Arc<Named>,
    grant: Mutex<Grant>,
}

pub(crate) struct Totals {
    pub traffic: [Traffic; 2],
    pub raw_blocks: Counter,
    pub fallbacks: Counter,
}

impl Runtime {
    /// Starts no thread and loads nothing until there is work.
    pub fn new(settings: Settings) -> Self {
        // The first checksum picks its code under a lock, which a fork must not leave held.
        without_fork(|| crc32c(&[&[0; 512]]));
        let threads = NonZero::new(affordable(settings.threads.get())).unwrap_or(settings.threads);
        let sandbox = Sandbox::new(&settings, threads.get());
        let totals = Totals {
            traffic: Traffic::pair("", "chunks"),
            raw_blocks: Counter::named("encode.raw_blocks"),
            fallbacks: Counter::named("encode.fallbacks"),
        };
        let named = Arc::new(settings.cuda);
        let shared = Arc::new(Shared {
            catalog: Catalog::new(settings.plugin_folder, sandbox),
            pool: Pool::default(),
            totals,
            threads,
            grant: Mutex::new(Grant::new(Resources::default(), (threads, &named), None)),
            named,
            backoffs: Backoffs::default(),
        });
        Self(shared, None)
    }

    /// How many threads work on a call by default. Under `ulimit -v` it can be fewer than were
    /// asked for.
    pub fn threads(&self) -> usize {
        self.0.threads.get()
    }

    /// Makes resources ready for [`Grant::apply`] or [`Self::set_grant`]. It fails if a path names
    /// a compressor that isn't installed.
    pub fn grant(&self, resources: Resources) -> Result<Grant> {
        for name in resources.stages() {
            self.0
                .catalog
                .find(name)
                .map_err(|error| error.within("a resource's path is unknown"))?;
        }
        Ok(Grant::new(resources, (self.0.threads, &self.0.named), Some(&self.grant_in_force())))
    }

    /// Sets the grant for all threads that apply none of their own.
    pub fn set_grant(&self, grant: Grant) {
        *lock(&self.0.grant) = grant;
    }

    /// The grant that holds for this thread.
    pub fn grant_in_force(&self) -> Grant {
        Grant::current().unwrap_or_else(|| lock(&self.0.grant).clone())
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
        pipeline::bind(self, &self.complete(spec)?, None).map(drop)
    }

    /// The spec with its compressors' default children written out. Store this form, so that a
    /// changed default can't affect old data.
    pub fn complete(&self, spec: &Spec) -> Result<Spec> {
        pipeline::tree::complete(self, spec)
    }

    /// A pipeline for chunks with these contents. Compressors are loaded when it needs them.
    pub fn pipeline(&self, spec: Spec, contents: Contents) -> Pipeline {
        let place = Place { path: String::new(), label: spec.to_string().into() };
        Pipeline::new(self, spec, contents, place)
    }

    /// The threads for work that belongs to no spec.
    #[doc(hidden)]
    pub fn pool_handle(&self) -> PoolHandle {
        let share = self.grant_in_force().share(&"".into(), &Spec { stages: Vec::new() });
        PoolHandle { runtime: self.clone(), share, is_collective: false }
    }
}

/// As many of `threads` as the address space has room for.
pub(crate) fn affordable(mut threads: usize) -> usize {
    while threads > 1 && !can_reserve(threads.saturating_mul(THREAD_ADDRESS_SPACE)) {
        threads = threads * 3 / 4;
    }
    threads
}
