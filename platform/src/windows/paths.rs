//! Paths.

use std::env;
use std::path::{Path, PathBuf};

use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

use super::{path_from, wide};

/// The bytes by which HDF5 knows `path`, which are UTF-8.
pub fn to_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// The path that HDF5 or another program means by these bytes.
pub fn from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// The name by which HDF5's search for plugins can open a folder, if there is one.
///
/// That search goes by each program's own code page, and those agree only on ASCII. A short name,
/// such as `JOSMAR~1`, is in ASCII, but not every disk keeps them.
pub fn for_plugin_search(folder: &Path) -> Option<PathBuf> {
    let is_plain = |path: &PathBuf| path.as_os_str().is_ascii();
    // SAFETY: the name ends with a zero, and `path_from` passes a buffer with its size.
    let short =
        || path_from(|out, room| unsafe { GetShortPathNameW(wide(folder).as_ptr(), out, room) });
    Some(folder.to_owned()).filter(is_plain).or_else(short).filter(is_plain)
}

/// Where HDF5 looks for plugins if neither its builder nor the user has named a folder.
pub fn hdf5_plugin_folder() -> PathBuf {
    let shared = env::var_os("ALLUSERSPROFILE").unwrap_or(r"C:\ProgramData".into());
    Path::new(&shared).join(r"hdf5\lib\plugin")
}

/// Where the application `name` may keep this user's cache, best first. They need not exist.
pub fn cache_folders(name: &str) -> Vec<PathBuf> {
    let parents = env::var_os("LOCALAPPDATA").map(PathBuf::from).into_iter();
    parents.chain([env::temp_dir()]).filter(|it| it.is_absolute()).map(|it| it.join(name)).collect()
}
