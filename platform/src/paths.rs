//! Paths as C libraries spell them, and the places for a user's caches.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::files::user_id;

/// The bytes by which a C library knows `path`.
pub fn to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The path that a C library or another program means by these bytes.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Whether `path` ends with a separator, and so can only name a folder.
pub fn ends_with_separator(path: &Path) -> bool {
    to_bytes(path).ends_with(b"/")
}

/// Where the application `name` may keep this user's cache, best first. They need not exist.
pub fn cache_folders(name: &str) -> Vec<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = || Some(absolute("HOME").filter(|home| home.is_dir())?.join(".cache"));
    let own = absolute("XDG_CACHE_HOME").or_else(in_home).map(|caches| caches.join(name));
    let temporary = env::temp_dir().join(format!("{name}-{}", user_id()));
    own.into_iter().chain(std::path::absolute(temporary)).collect()
}
