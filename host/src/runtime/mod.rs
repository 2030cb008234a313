//! The top layer, which puts the others together and is the crate's public face.

pub mod embedded;
pub mod probe;
mod registered;
mod settings;
mod thread_ranks;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use h5zwasm_format::wire::crc32c;
use h5zwasm_format::{Contents, Element, Result, Spec};
use h5zwasm_platform::without_fork;

use crate::capabilities::Grants;
use crate::capabilities::mpi::{Group, Server};
use crate::capabilities::resources::{Grant, Resources};
use crate::capabilities::threads::{PoolHandle, affordable};
use crate::catalog::{Catalog, Installed, SearchPath};
use crate::pipeline::{self, Environment, Pipeline, TreePosition};
use crate::sandbox::Sandbox;
pub use registered::Registered;
pub use settings::Settings;

/// Compiled compressors, their instances, and a thread pool. Clones share all of it.
///
/// One is enough for a process. Several keep their folders, compiled code and threads apart, and
/// share only the [log](crate::set_log_sink) and the [counters](crate::counters). A forked child
/// must make its own, and neither use nor drop its parent's.
#[derive(Clone)]
pub struct Runtime {
    environment: Environment,
}

impl Runtime {
    /// Starts no thread and loads nothing until there is work.
    pub fn new(settings: Settings) -> Self {
        // The first checksum picks its code under a lock, which a fork must not leave held.
        without_fork(|| crc32c(&[&[0; 512]]));
        let threads = NonZero::new(affordable(settings.threads.get())).unwrap_or(settings.threads);
        let sandbox = Sandbox::new(
            settings.library_folder,
            settings.cache_folders,
            settings.timeout,
            settings.perf_map,
        );
        let catalog = Catalog::new(
            SearchPath { plugin_folder: settings.plugin_folder, named: settings.folders },
            sandbox,
        );
        Self { environment: Environment::new(catalog, Grants::new(threads, settings.cuda)) }
    }

    /// How many threads work on a call by default. Under `ulimit -v` it can be fewer than were
    /// asked for.
    pub fn threads(&self) -> usize {
        self.environment.grants.default_threads.get()
    }

    /// Makes resources ready for [`Grant::apply`] or [`Self::set_grant`]. It fails if a path names
    /// a compressor that isn't installed.
    pub fn grant(&self, resources: Resources) -> Result<Grant> {
        for name in resources.stages() {
            self.environment
                .catalog
                .find(name)
                .map_err(|error| error.within("a resource's path is unknown"))?;
        }
        Ok(self.environment.grants.make(resources))
    }

    /// Sets the grant for all threads that apply none of their own.
    pub fn set_grant(&self, grant: Grant) {
        self.environment.grants.set(grant);
    }

    /// The grant that holds for this thread.
    pub fn grant_in_force(&self) -> Grant {
        self.environment.grants.in_force()
    }

    /// The folders in which compressors are looked for, in order.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.environment.catalog.folders()
    }

    /// Loads every compressor in those folders. They come sorted by name.
    pub fn installed(&self) -> Vec<Installed> {
        self.environment.loader().installed()
    }

    /// Checks that the spec's compressors and metrics are installed and take its options.
    pub fn check(&self, spec: &Spec) -> Result<()> {
        let (loader, spec) = (self.environment.loader(), &self.complete(spec)?);
        pipeline::bind(loader, spec, None)?;
        pipeline::metrics::check(loader, spec, None)
    }

    /// The spec with its compressors' default children written out. Store this form, so that a
    /// changed default can't affect old data.
    pub fn complete(&self, spec: &Spec) -> Result<Spec> {
        self.environment.loader().complete(spec)
    }

    /// The spec for values of this type: the default one where `only=floats` rules them out.
    #[doc(hidden)]
    pub fn spec_for(&self, spec: Spec, element: Element) -> Spec {
        let is_ours = || !self.declares(&spec.stages[0].name, "only");
        let is_limited = spec.option("only").is_some_and(|it| it.eq_ignore_ascii_case("floats"));
        // A spec that is wrong stays, so that its fault is reported whatever the type.
        match is_limited && !element.is_float() && is_ours() && self.check(&spec).is_ok() {
            true => Spec::default(),
            false => spec,
        }
    }

    /// As much of a dataset's `actual` contents as a spec needs to be told. What is said of the
    /// members of a type keeps older versions from reading, so it is said only where it is of use.
    #[doc(hidden)]
    pub fn contents_for(&self, spec: &Spec, actual: Contents) -> Contents {
        let plain = actual.without_members();
        let Contents::Array(array) = &actual else { return actual };
        if plain == actual {
            return actual;
        }
        let whole = self.pipeline(spec.clone(), array.of_whole_elements().into());
        match whole.takes_members() {
            true => whole.contents().clone(),
            // A compressor that needs numbers gets the parts.
            false if array.is_complex && whole.is_lossy().is_err() => actual,
            false => plain,
        }
    }

    /// Whether a compressor is installed, and has an option of this name itself.
    #[doc(hidden)]
    pub fn declares(&self, compressor: &str, option: &str) -> bool {
        let compressor = self.environment.loader().get(compressor);
        compressor.is_ok_and(|it| it.info().options.iter().any(|it| it.name == option))
    }

    /// A pipeline for chunks with these contents. Compressors are loaded when it needs them.
    pub fn pipeline(&self, spec: Spec, contents: Contents) -> Pipeline {
        let element = match &contents {
            Contents::Array(array) => array.layout.element(),
            _ => Element::U8,
        };
        let spec = self.spec_for(spec, element);
        let position = TreePosition { path: String::new(), label: spec.to_string().into() };
        Pipeline::new(&self.environment, spec, contents, position)
    }

    /// The threads for work that belongs to no spec.
    #[doc(hidden)]
    pub fn pool_handle(&self) -> PoolHandle {
        PoolHandle::new(
            &self.environment.grants.context(&"".into(), &Spec { stages: Vec::new() }),
            false,
        )
    }
}

impl Group {
    /// The leader dismisses the others, and they serve it until then. Where the group is not
    /// [usable](Self::is_usable), this does nothing.
    pub fn leave(self: &Arc<Self>, runtime: &Runtime) -> Result<()> {
        self.leave_with(&(Arc::new(runtime.environment.clone()) as Arc<dyn Server>))
    }
}
