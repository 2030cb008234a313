//! A plugin folder's list of compressors that need no deadline and no reading back.

use std::io::Read;
use std::path::{Path, PathBuf};

use h5zwasm_platform::files::open_regular;

/// The list for the folder of this `.wasm` file.
pub fn list_beside(wasm: &Path) -> PathBuf {
    wasm.with_file_name("trusted.sha256")
}

/// Whether a line starts with this hash, as the lines that `sha256sum` prints do.
pub fn is_listed(list: &Path, hash: &str) -> bool {
    let mut bytes = Vec::new();
    let read = open_regular(list).and_then(|(file, _)| file.take(1 << 20).read_to_end(&mut bytes));
    let text = String::from_utf8_lossy(&bytes);
    let mut hashes = text
        .trim_start_matches('\u{feff}')
        .split(['\n', '\r'])
        .filter_map(|line| line.split_whitespace().next());
    read.is_ok() && hashes.any(|listed| listed.eq_ignore_ascii_case(hash))
}
