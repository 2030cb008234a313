//! Paths.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files::user_id;
use super::kernel::CACHES;

/// The bytes by which a C library knows `path`.
pub fn to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The path that a C library or another program means by these bytes.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The name by which HDF5's search for plugins can open a folder, if there is one.
pub fn for_plugin_search(folder: &Path) -> Option<PathBuf> {
    Some(folder.into())
}

/// Where HDF5 looks for plugins if neither its builder nor the user has named a folder.
pub fn hdf5_plugin_folder() -> PathBuf {
    "/usr/local/hdf5/lib/plugin".into()
}

/// Where the application `name` may keep this user's cache, best first. They need not exist.
pub fn cache_folders(name: &str) -> Vec<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = || Some(absolute("HOME").filter(|home| home.is_dir())?.join(CACHES));
    let own = absolute("XDG_CACHE_HOME").or_else(in_home).map(|caches| caches.join(name));
    let temporary = env::temp_dir().join(format!("{name}-{}", user_id()));
    own.into_iter().chain(std::path::absolute(temporary)).collect()
}
