//! The files under a folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use h5zwasm::Result;
use h5zwasm_platform::files::FileId;
use walkdir::{DirEntry, WalkDir};

use crate::files::failed;

const EXTENSIONS: [&str; 9] = ["cdf", "h5", "hdf5", "he5", "nc", "nc3", "nc4", "nwb", "nxs"];
const HDF5_SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// Where the signature is looked for. A user block comes before it.
const SIGNATURE_PLACES: [usize; 5] = [0, 512, 1024, 2048, 4096];

pub struct Item {
    /// From the top folder.
    pub path: PathBuf,
    pub len: u64,
}

#[derive(Default)]
pub struct Listing {
    pub files: Vec<Item>,
    /// From the top folder, which comes first. Each comes before those in it.
    pub folders: Vec<PathBuf>,
    /// What can't be read, or is no regular file, with the cause.
    pub failures: BTreeMap<PathBuf, String>,
}

impl Listing {
    /// It follows links. The folder `without` is left out, and so is what a repack is still writing.
    pub fn of(top: &Path, without: Option<&Path>) -> Result<Self> {
        top.read_dir().map_err(failed("read", top))?;
        let (mut this, without) = (Self::default(), without.and_then(FileId::of));
        let is_wanted = |entry: &DirEntry| match entry.file_type().is_dir() {
            true => without.is_none() || entry.depth() == 0 || FileId::of(entry.path()) != without,
            false => !entry.file_name().as_encoded_bytes().starts_with(b".h5zwasm-"),
        };
        let relative = |path: &Path| path.strip_prefix(top).unwrap_or(path).to_owned();
        for entry in WalkDir::new(top).follow_links(true).into_iter().filter_entry(is_wanted) {
            match entry.and_then(|it| Ok((relative(it.path()), it.metadata()?))) {
                Ok((path, it)) if it.is_dir() => this.folders.push(path),
                Ok((path, it)) if it.is_file() => this.files.push(Item { path, len: it.len() }),
                Ok((path, _)) => _ = this.failures.insert(path, "it is not a regular file".into()),
                Err(error) => {
                    let cause = error.io_error().map(io::Error::to_string);
                    let cause = cause.unwrap_or("it leads back to a folder above it".into());
                    this.failures.insert(relative(error.path().unwrap_or(top)), cause);
                }
            }
        }
        Ok(this)
    }

    /// Adds what only `other` has.
    pub fn merge(&mut self, other: Self) {
        self.files.extend(other.files);
        self.files.sort_by(|a, b| a.path.cmp(&b.path));
        self.files.dedup_by(|a, b| a.path == b.path);
        self.failures.extend(other.failures);
    }
}

/// Whether a file is meant to be HDF5 or netCDF. Its name counts too, so that a damaged one is noticed.
pub fn is_data(path: &Path) -> Result<bool> {
    let mut head = Vec::new();
    let file = fs::File::open(path).and_then(|file| file.take(8192).read_to_end(&mut head));
    file.map_err(failed("read", path))?;
    let has_signature = |at| head.get(at..).is_some_and(|it: &[u8]| it.starts_with(HDF5_SIGNATURE));
    let extension = path.extension().unwrap_or_default();
    // macOS leaves such a companion beside each file on a foreign disk.
    let is_companion = head.starts_with(b"\0\x05\x16\x07");
    Ok(SIGNATURE_PLACES.into_iter().any(has_signature)
        || matches!(head[..], [b'C', b'D', b'F', 1 | 2 | 5, ..])
        || EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) && !is_companion)
}
