//! Windows.

mod access;
pub(crate) mod files;
pub(crate) mod fork;
pub mod library;
pub(crate) mod paths;
pub mod process;
pub(crate) mod traps;

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The most UTF-16 units in a path.
const MAX_PATH_LEN: usize = 32_768;

/// A path as Windows takes it, with a zero at its end.
fn wide(path: &Path) -> Vec<u16> {
    path.as_os_str().encode_wide().chain([0]).collect()
}

/// The path from a function that fills a buffer of a given size, and returns the length or else 0.
fn path_from(fill: impl FnOnce(*mut u16, u32) -> u32) -> Option<PathBuf> {
    let mut buffer = vec![0; MAX_PATH_LEN];
    let len = fill(buffer.as_mut_ptr(), MAX_PATH_LEN as u32) as usize;
    (1..MAX_PATH_LEN).contains(&len).then(|| OsString::from_wide(&buffer[..len]).into())
}

/// The error of a function that has returned 0.
fn checked(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
