//! Where `NAME.wasm` is looked for.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use h5zwasm_format::spec::is_name;
use h5zwasm_format::text::printable;
use h5zwasm_format::{Error, Result};
use h5zwasm_platform::paths;

use crate::base::hints::did_you_mean;
use crate::sandbox::SandboxedFilter;

/// Where a runtime looks for compressors.
pub struct SearchPath {
    pub plugin_folder: Option<PathBuf>,
    /// The folders that take the place of those in the environment's variables.
    pub named: Option<Vec<PathBuf>>,
}

impl SearchPath {
    /// The folders in order, as they were given. An empty entry doesn't stand for the working
    /// folder.
    pub fn folders(&self) -> Vec<PathBuf> {
        let listed = |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect();
        let (before, after) = match &self.named {
            Some(named) => (named.clone(), Vec::new()),
            None => (listed("H5ZWASM_PATH"), listed("HDF5_PLUGIN_PATH")),
        };
        let all = before.into_iter().chain(self.plugin_folder.clone()).chain(after);
        all.filter_map(|folder| std::path::absolute(folder).ok()).collect()
    }
}

/// The same folders for people: with links resolved, and each once.
pub fn distinct(given: &[PathBuf]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for folder in given {
        let folder = paths::real(folder).unwrap_or_else(|_| folder.clone());
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

pub fn check_name(name: &str) -> Result<()> {
    if is_name(name) {
        return Ok(());
    }
    Err(Error::unavailable("no spec can name this file; rename it, using letters, digits, - and _"))
}

/// What a name should stand for, for the sake of messages.
#[derive(Clone, Copy)]
pub enum Sought {
    Compressor,
    Metric,
}

/// The first file for `name`. It runs for each new dataset, so the usual case takes one look.
pub fn find(name: &str, sought: Sought, given: &[PathBuf]) -> Result<PathBuf> {
    // This keeps a name from leading out of the folders.
    check_name(name)?;
    for folder in given {
        let exact = Some(folder.join(format!("{name}.wasm"))).filter(|path| path.exists());
        let any_case = || Some(files_in(folder).into_iter().find(|file| file.0 == name)?.1);
        if let Some(path) = exact.or_else(any_case) {
            return Ok(path);
        }
    }
    let folders = &distinct(given);
    let is_akin = |other: &str| {
        SandboxedFilter::id_of(other).is_some() == SandboxedFilter::id_of(name).is_some()
    };
    let installed: Vec<String> =
        list(folders).into_keys().filter(|other| is_name(other) && is_akin(other)).collect();
    // HDF5's users know deflate by these names.
    let meant = if matches!(name, "gzip" | "zlib") { "deflate" } else { name };
    let hint = did_you_mean(
        meant,
        installed.iter().map(String::as_str).filter(|_| SandboxedFilter::id_of(name).is_none()),
    );
    let or_none =
        |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
    let searched = or_none(folders.iter().map(|folder| folder.display().to_string()).collect());
    let noun = ["compressor", "metric"][sought as usize];
    Err(Error::unavailable(format_args!(
        "the {noun} `{name}` is not installed.{hint} Put {name}.wasm into a folder that is \
         searched, or add its folder to H5ZWASM_PATH. Searched: {searched}. Found: {}",
        or_none(installed)
    )))
}

/// Every name, with its files in the order of the search.
pub fn list(folders: &[PathBuf]) -> BTreeMap<String, Vec<PathBuf>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (name, path) in folders.iter().flat_map(|folder| files_in(folder)) {
        all.entry(name).or_default().push(path);
    }
    all
}

/// The folder's `.wasm` files with their names in lower case. Lower-case files come first.
fn files_in(folder: &Path) -> Vec<(String, PathBuf)> {
    let named = |entry: std::fs::DirEntry| {
        let file = entry.file_name().to_string_lossy().to_ascii_lowercase();
        let name = file.strip_suffix(".wasm").filter(|name| !name.starts_with('.'))?;
        Some((printable(name), entry.path()))
    };
    let mut files: Vec<_> =
        folder.read_dir().into_iter().flatten().flatten().filter_map(named).collect();
    files.sort_by(|a, b| b.cmp(a));
    files
}
