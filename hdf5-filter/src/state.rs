//! The process's one runtime, and the codecs of the datasets that it has met.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use h5zwasm::{Grant, Resources, Result, Runtime, Settings};
use h5zwasm_platform::library::{self, Library};
use h5zwasm_platform::{PerProcess, paths, without_fork};

use crate::codec::OurCodec;
use crate::hdf5::lock;

/// Beyond this many the codecs are forgotten. Each is cheap to make again.
const MAX_CODECS: usize = 1024;

/// What the program has set for all threads. That outlives a fork, where the grant doesn't, as it
/// counts threads. It is only locked while no thread forks.
static PROCESS_RESOURCES: Mutex<Option<Resources>> = Mutex::new(None);

type Codecs = HashMap<Vec<u32>, Arc<OurCodec>>;

pub struct State {
    pub runtime: Runtime,
    pub changing_resources: Mutex<()>,
    /// By their `cd_values`, which is all that a filter call tells about its dataset.
    codecs: Mutex<Codecs>,
}

/// The folder of this library. Ask early: its path may be relative, and programs change folder.
///
/// From then on the library stays loaded, since HDF5 closes plugins while our threads live.
pub fn library_folder() -> Option<PathBuf> {
    static FOLDER: OnceLock<Option<PathBuf>> = OnceLock::new();
    let find = || {
        let here = (&raw const FOLDER).cast();
        Library::containing(here);
        Some(paths::real(&library::path_of(here)?).ok()?.parent()?.into())
    };
    FOLDER.get_or_init(find).clone()
}

impl State {
    pub fn get() -> &'static Self {
        Self::get_or_start(|| Settings::of_install(library_folder()))
    }

    pub fn get_or_start(settings: impl Fn() -> Settings) -> &'static Self {
        static STATE: PerProcess<State> = PerProcess::empty();
        STATE.get_or_init(|| {
            let runtime = Runtime::new(settings());
            let inherited = without_fork(|| lock(&PROCESS_RESOURCES).clone());
            if let Some(grant) = inherited.and_then(|resources| runtime.grant(resources).ok()) {
                runtime.set_grant(grant);
            }
            Self { runtime, changing_resources: Mutex::default(), codecs: Mutex::default() }
        })
    }

    /// Sets the resources for all threads that have no scope, and the grant that is made of them.
    pub fn set_process_grant(&self, resources: Resources, grant: Grant) {
        without_fork(|| *lock(&PROCESS_RESOURCES) = Some(resources));
        self.runtime.set_grant(grant);
    }

    pub fn codec(&self, words: &[u32]) -> Arc<OurCodec> {
        let known = self.codecs().get(words).cloned();
        known.unwrap_or_else(|| self.keep(words, OurCodec::new(&self.runtime, words)))
    }

    /// A codec for new data, checked against the compressors as they are on disk now.
    pub fn checked_codec(&self, words: &[u32]) -> Result<Arc<OurCodec>> {
        let mut codec = OurCodec::new(&self.runtime, words);
        codec.pipeline()?.check()?;
        codec.is_made_here = true;
        Ok(self.keep(words, codec))
    }

    fn keep(&self, words: &[u32], codec: OurCodec) -> Arc<OurCodec> {
        let codec = Arc::new(codec);
        let mut codecs = self.codecs();
        if codecs.len() >= MAX_CODECS {
            codecs.clear();
        }
        codecs.insert(words.into(), Arc::clone(&codec));
        codec
    }

    fn codecs(&self) -> MutexGuard<'_, Codecs> {
        lock(&self.codecs)
    }
}
