//! Paths as C libraries spell them, and the places for a user's caches.

use std::io;
use std::path::{Path, PathBuf, is_separator};

pub use crate::os::paths::{
    cache_folders, for_plugin_search, from_bytes, hdf5_plugin_folder, to_bytes,
};

/// The absolute path with all links resolved, in the form that people and other programs use.
pub fn real(path: &Path) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
}

/// Whether `path` ends with a separator, and so can only name a folder.
pub fn ends_with_separator(path: &Path) -> bool {
    to_bytes(path).last().is_some_and(|last| is_separator(char::from(*last)))
}
