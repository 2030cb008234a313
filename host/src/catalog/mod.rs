//! From a compressor's name to its loaded file.

mod embedded;
mod search;
mod tree;
pub mod trust;

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use h5zwasm_format::embedded::hash_of;
use h5zwasm_format::{Error, Result};
use h5zwasm_platform::files::{Stamp, open_regular};

use crate::base::{lock, log};
use crate::sandbox::{Compressor, Guest, Info, Metric, Sandbox, SandboxedFilter};
pub(crate) use search::SearchPath;
use search::Sought;

/// The most bytes that a `.wasm` file may have.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// A `.wasm` file in one of the searched folders.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Installed {
    /// The name in specs.
    pub name: String,
    /// Where it was found.
    pub path: PathBuf,
    /// Files of the same name in later folders, which are not used.
    pub shadows: Vec<PathBuf>,
    /// Whether its folder lists its hash as trusted.
    pub trusted: bool,
    /// The id of the registered filter that it implements, if it is no compressor.
    pub filter_id: Option<u16>,
    /// Whether it is a metric, and no compressor.
    pub is_metric: bool,
    /// Its description, or why it can't be used.
    pub info: Result<Info>,
}

impl Installed {
    /// Whether a spec can have it as a stage, if it loads.
    #[doc(hidden)]
    pub fn is_compressor(&self) -> bool {
        self.filter_id.is_none() && !self.is_metric
    }
}

pub(crate) struct Catalog {
    search_path: SearchPath,
    sandbox: Sandbox,
    /// By file, and by whether deadlines are forced on it.
    loaded: Mutex<HashMap<(PathBuf, bool), (Stamps, Guest)>>,
    /// Held while a file loads, so that it is compiled once, and only one compiler takes memory.
    loading: Mutex<()>,
    /// These go before any file.
    pinned: Mutex<HashMap<String, Guest>>,
    embedded: embedded::Compiled,
}

/// The stamps of a compressor's file and of its folder's list of trusted hashes.
type Stamps = [Option<Stamp>; 2];

impl Catalog {
    pub fn new(search_path: SearchPath, sandbox: Sandbox) -> Self {
        let (loaded, loading, pinned, embedded) = Default::default();
        Self { search_path, sandbox, loaded, loading, pinned, embedded }
    }

    pub fn folders(&self) -> Vec<PathBuf> {
        search::distinct(&self.search_path.folders())
    }

    /// The names of all files, none of which is loaded for this.
    pub fn names(&self) -> Vec<String> {
        search::list(&self.folders()).into_keys().collect()
    }

    /// The file that a name stands for.
    pub fn find(&self, name: &str) -> Result<PathBuf> {
        search::find(name, Sought::Compressor, &self.search_path.folders())
    }

    /// Makes a name stand for this compressor, whatever is on disk.
    pub fn pin(&self, name: &str, guest: Guest) {
        lock(&self.pinned).insert(name.into(), guest);
    }

    pub fn provoke_traps(&self) -> Result<()> {
        self.sandbox.provoke_traps()
    }

    pub fn loader(&self, threads: usize) -> Loader<'_> {
        Loader { catalog: self, threads }
    }
}

/// A catalog, and how many threads may compile what it hasn't loaded yet.
#[derive(Clone, Copy)]
pub(crate) struct Loader<'a> {
    catalog: &'a Catalog,
    threads: usize,
}

impl Loader<'_> {
    /// The compressor as it is on disk now. It is loaded again if its file has changed.
    pub fn get(&self, name: &str) -> Result<Arc<Compressor>> {
        self.guest(name, Sought::Compressor, false)?.compressor()
    }

    /// The same for a metric.
    pub fn metric(&self, name: &str) -> Result<Arc<Metric>> {
        self.guest(name, Sought::Metric, false)?.metric()
    }

    /// The same for a sandboxed filter. With `deadlines`, it has them even if it is trusted.
    pub fn sandboxed_filter(&self, id: u16, deadlines: bool) -> Result<Arc<SandboxedFilter>> {
        self.guest(&SandboxedFilter::name_of(id), Sought::Compressor, deadlines)?
            .sandboxed_filter(id)
    }

    fn guest(&self, name: &str, sought: Sought, deadlines: bool) -> Result<Guest> {
        if let Some(pinned) = lock(&self.catalog.pinned).get(name) {
            return Ok(pinned.clone());
        }
        self.load(
            name,
            &search::find(name, sought, &self.catalog.search_path.folders())?,
            deadlines,
        )
    }

    /// Loads a component that need not be in any folder.
    pub fn load_bytes(&self, name: &str, wasm: &[u8], trusted: bool) -> Result<Guest> {
        self.catalog.sandbox.load(name, wasm, &hash_of(wasm), trusted, self.threads)
    }

    pub fn installed(&self) -> Vec<Installed> {
        let describe = |(name, mut paths): (String, Vec<PathBuf>)| {
            let path = paths.remove(0);
            let guest = search::check_name(&name).and_then(|()| self.load(&name, &path, false));
            let guest = guest.and_then(|guest| match &guest {
                Guest::Filter(it) if it.info.name != name => Err(Error::unavailable(format_args!(
                    "it implements filter {}, so its file must be {}.wasm",
                    it.id, it.info.name
                ))),
                _ => Ok(guest),
            });
            Installed {
                trusted: guest.as_ref().is_ok_and(Guest::is_trusted),
                filter_id: SandboxedFilter::id_of(&name)
                    .filter(|_| matches!(guest, Ok(Guest::Filter(_)))),
                is_metric: matches!(guest, Ok(Guest::Metric(_))),
                info: guest.map(|guest| guest.info().clone()),
                name,
                path,
                shadows: paths,
            }
        };
        search::list(&self.catalog.folders()).into_iter().map(describe).collect()
    }

    fn load(&self, name: &str, path: &Path, deadlines: bool) -> Result<Guest> {
        let trust_list = trust::list_beside(path);
        let stamps = [Stamp::of(path), Stamp::of(&trust_list)];
        let key = (path.to_owned(), deadlines);
        let current = || {
            lock(&self.catalog.loaded).get(&key).filter(|it| it.0 == stamps).map(|it| it.1.clone())
        };
        if let Some(guest) = current() {
            return Ok(guest);
        }
        let _loading = lock(&self.catalog.loading);
        if let Some(guest) = current() {
            return Ok(guest);
        }
        let guest = read(path)
            .and_then(|wasm| {
                let hash = hash_of(&wasm);
                let trusted = !deadlines && trust::is_listed(&trust_list, &hash);
                self.catalog.sandbox.load(name, &wasm, &hash, trusted, self.threads)
            })
            .map_err(|error| {
                error.within(format_args!("can't load `{name}` from {}", path.display()))
            })?;
        let trust = if guest.is_trusted() {
            "trusted"
        } else if deadlines {
            "with deadlines"
        } else {
            "untrusted"
        };
        log::info(format_args!("loaded `{name}` from {path:?}, {trust}"));
        lock(&self.catalog.loaded).insert(key, (stamps, guest.clone()));
        Ok(guest)
    }
}

/// The bytes of a `.wasm` file, unless it is no regular file or too large.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let (mut file, metadata) = open_regular(path).map_err(Error::unavailable)?;
    if metadata.len() > MAX_FILE_BYTES {
        return Err(Error::unavailable("the file is larger than 64 MiB"));
    }
    let mut wasm = Vec::new();
    file.read_to_end(&mut wasm).map_err(Error::unavailable)?;
    Ok(wasm)
}
