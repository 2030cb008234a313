//! Ownership and identity of files, and the room that they have.

use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

/// The number of the user whose rights this process has.
pub fn user_id() -> u32 {
    // SAFETY: this call has no arguments and can't fail.
    unsafe { libc::geteuid() }
}

/// Whether this user owns the file or folder, and nobody else may write to it.
pub fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == user_id() && metadata.mode() & 0o022 == 0
}

/// Creates a folder and its missing parents, for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens a regular file for reading. Anything else is an error, even a pipe that has no writer.
pub fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok((file, metadata))
}

/// By how many bytes a file can grow, as far as its file system and `ulimit -f` tell.
pub fn room_to_grow(file: &File) -> u64 {
    let mut disk = MaybeUninit::uninit();
    // SAFETY: the descriptor is open, and `disk` is read only once it is filled.
    let disk = unsafe {
        (libc::fstatvfs(file.as_raw_fd(), disk.as_mut_ptr()) == 0).then(|| disk.assume_init())
    };
    // Some file systems report no size at all.
    let free = disk.filter(|disk| disk.f_blocks > 0).map_or(u64::MAX, |disk| {
        let blocks = if user_id() == 0 { disk.f_bfree } else { disk.f_bavail };
        blocks.saturating_mul(disk.f_frsize)
    });
    let len = file.metadata().map_or(0, |metadata| metadata.len());
    free.min(crate::process::max_file_len().saturating_sub(len))
}

/// Changes whenever a file is rewritten or replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp([u64; 5]);

impl Stamp {
    /// The stamp of the file at `path`, if there is one.
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::from)
    }
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self([file.dev(), file.ino(), file.size(), file.ctime() as u64, file.ctime_nsec() as u64])
    }
}
