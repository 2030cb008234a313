//! The files under a folder.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::iter;
use std::path::{Path, PathBuf};

use h5zwasm::Result;
use walkdir::{DirEntry, WalkDir};

use crate::files::failed;
use crate::netcdf3;

const EXTENSIONS: [&str; 9] = ["cdf", "h5", "hdf5", "he5", "nc", "nc3", "nc4", "nwb", "nxs"];
const HDF5_SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";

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
    /// It follows links, and leaves out what a repack is still writing.
    pub fn of(top: &Path) -> Result<Self> {
        top.read_dir().map_err(failed("read", top))?;
        let mut this = Self::default();
        let is_wanted = |entry: &DirEntry| {
            let name = entry.file_name().as_encoded_bytes();
            !(name.starts_with(b".h5zwasm-") && name.ends_with(b".partial"))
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
    let is_data = || {
        let mut file = fs::File::open(path)?;
        let len = file.metadata()?.len();
        let mut bytes_at = |place| {
            let mut bytes = Vec::new();
            file.seek(SeekFrom::Start(place))?;
            (&file).take(8).read_to_end(&mut bytes).map(|_| bytes)
        };
        let extension = path.extension().unwrap_or_default();
        match &bytes_at(0)?[..] {
            // macOS leaves such a companion beside each file on a foreign disk.
            [0, 5, 0x16, 7, ..] => return Ok(false),
            head if netcdf3::format_of(head).is_some() => return Ok(true),
            _ if EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it)) => return Ok(true),
            _ => {}
        }
        // A user block may come first.
        let later = iter::successors(Some(512_u64), |place| place.checked_mul(2));
        for place in iter::once(0).chain(later).take_while(|place| *place < len) {
            if bytes_at(place)? == HDF5_SIGNATURE {
                return Ok(true);
            }
        }
        Ok(false)
    };
    is_data().map_err(failed("read", path))
}
