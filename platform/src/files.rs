//! Files: their owners, their identity, the room that they have, and I/O at an offset.

use std::fs::{File, Metadata, TryLockError};
use std::io;
use std::path::Path;
use std::process::{Child, Stdio};

use crate::os::files as os;
pub use crate::os::files::{
    Descriptors, act_as_remover_if_asked, create_as_private_as, create_folder_as_private_as,
    create_private_folder, for_concurrent_reads, free_space, is_as_protected_as, is_in_use,
    is_private, is_private_folder, make_executable, preallocate, read_at, sync, write_at,
};

/// Opens a regular file for reading. Anything else is an error, even a pipe that has no writer.
pub fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let file = os::open_at_once(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file, metadata))
}

/// Whether an exclusive lock keeps other programs from locking this file.
pub fn is_locked(file: &File) -> bool {
    os::reopen(file).is_some_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Tells a file from all others that exist at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId([u64; 2]);

impl FileId {
    /// The identity of the file at `path`, if there is one.
    pub fn of(path: &Path) -> Option<Self> {
        os::facts_of_path(path).map(|(id, _)| Self(id))
    }

    /// That of an open file.
    pub fn of_open(file: &File) -> Option<Self> {
        os::facts_of_open(file).map(|(id, _)| Self(id))
    }
}

/// Changes whenever a file is rewritten or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp(os::Facts);

impl Stamp {
    /// The stamp of the file at `path`, if there is one.
    pub fn of(path: &Path) -> Option<Self> {
        os::facts_of_path(path).map(Self)
    }

    /// That of an open file.
    pub fn of_open(file: &File) -> Option<Self> {
        os::facts_of_open(file).map(Self)
    }
}

/// Removes a file when this is dropped or the process ends, even by `kill -9`.
///
/// Another process waits for the end of a pipe that only this one holds open. A program that uses
/// this must call [`act_as_remover_if_asked`] first thing.
pub struct RemovalOnExit(Child);

impl RemovalOnExit {
    /// Starts waiting to remove `path`.
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut remover = os::remover_of(path)?;
        remover.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for RemovalOnExit {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        _ = self.0.wait();
    }
}
