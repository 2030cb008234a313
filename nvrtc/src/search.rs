//! Where NVRTC may be.

use std::env;
use std::path::{Path, PathBuf};

use h5zwasm_platform::names::{LIBRARY_FOLDERS, NVRTC, NVRTC_BUILTINS};

pub const VARIABLE: &str = "H5ZWASM_NVRTC";

fn named() -> Option<PathBuf> {
    env::var_os(VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The file that is named, or else those beside the `PATH`'s folders, and then the loader's.
/// The oldest release comes first, since a driver runs the PTX of older releases only.
pub fn candidates() -> Vec<PathBuf> {
    if let Some(path) = named() {
        return vec![path];
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let prefixes = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let prefixes = prefixes.filter_map(|folder| Some(folder.parent()?.to_owned()));
    let folders = prefixes.flat_map(|prefix| LIBRARY_FOLDERS.map(|name| prefix.join(name)));
    let files = folders.flat_map(|folder| NVRTC.map(|name| folder.join(name)));
    files.filter(|file| file.is_file()).chain(NVRTC.map(PathBuf::from)).collect()
}

pub fn builtins_beside(library: &Path) -> Option<PathBuf> {
    let files = library.parent()?.read_dir().ok()?.flatten();
    let is_wanted = |name: &[u8]| name.starts_with(NVRTC_BUILTINS.as_bytes());
    files.filter(|file| is_wanted(file.file_name().as_encoded_bytes())).map(|it| it.path()).min()
}

pub fn remedy() -> String {
    match named() {
        Some(path) => format!("{VARIABLE} names {}, which doesn't load", path.display()),
        None => format!(
            "NVRTC is not installed. Run `conda install -c conda-forge cuda-nvrtc=12.0`, put a \
             CUDA toolkit's bin folder on the PATH, or set {VARIABLE} to the path of libnvrtc.so"
        ),
    }
}
