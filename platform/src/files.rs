//! Files: their owners, their identity, the room that they have, and I/O at an offset.

use std::ffi::c_int;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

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

/// Creates a file for reading and writing. Those who can't read `model` can't read it either.
pub fn create_as_private_as(path: &Path, model: &Metadata) -> io::Result<File> {
    let mode = model.mode() & 0o666 | 0o600;
    OpenOptions::new().read(true).write(true).create_new(true).mode(mode).open(path)
}

/// The text of a script that runs `command`, a line for the shell, with its own arguments added.
pub fn wrapper_script(command: &str) -> String {
    format!("#!/bin/sh\nexec {command} \"$@\"\n")
}

/// Lets everyone run a script.
pub fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// A file of our own for one that a C library has open.
///
/// # Safety
///
/// `descriptor` must stay open during the call.
pub unsafe fn duplicate(descriptor: c_int) -> io::Result<File> {
    // SAFETY: the caller promises this.
    unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(Into::into)
}

/// Fills `out` from `offset` on. The file's position stays, so threads can share the file.
pub fn read_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(out, offset)
}

/// Writes all of `bytes` at `offset`. The file's position stays.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// The bytes that this user may still write to the file system of `file`, as far as that tells.
pub fn free_space(file: &File) -> u64 {
    let mut disk = MaybeUninit::uninit();
    // SAFETY: the descriptor is open, and `disk` is read only once it is filled.
    let disk = unsafe {
        (libc::fstatvfs(file.as_raw_fd(), disk.as_mut_ptr()) == 0).then(|| disk.assume_init())
    };
    // Some file systems report no size at all.
    disk.filter(|disk| disk.f_blocks > 0).map_or(u64::MAX, |disk| {
        let blocks = if user_id() == 0 { disk.f_bfree } else { disk.f_bavail };
        blocks.saturating_mul(disk.f_frsize)
    })
}

/// Gives a range of the file its disk blocks now, and changes neither its length nor its contents.
///
/// It fails only if the disk or a quota is full. Where the file system has no such service, it does
/// nothing.
pub fn preallocate(file: &File, range: Range<u64>) -> io::Result<()> {
    let (start, len) = (range.start as i64, (range.end - range.start) as i64);
    // SAFETY: the descriptor is open, and the call takes no pointer.
    while unsafe { libc::fallocate(file.as_raw_fd(), libc::FALLOC_FL_KEEP_SIZE, start, len) } != 0 {
        let error = io::Error::last_os_error();
        match error.kind() {
            io::ErrorKind::Interrupted => {}
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => return Err(error),
            _ => break,
        }
    }
    Ok(())
}

/// Whether an exclusive `flock` keeps other programs from locking this file.
pub fn is_locked(file: &File) -> bool {
    // A duplicate of the descriptor would share its lock.
    let again = File::open(format!("/proc/self/fd/{}", file.as_raw_fd()));
    again.is_ok_and(|again| matches!(again.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Tells a file from all others that exist at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId([u64; 2]);

impl FileId {
    /// The identity of the file at `path`, if there is one.
    pub fn of(path: &Path) -> Option<Self> {
        path.metadata().ok().as_ref().map(Self::from)
    }
}

impl From<&Metadata> for FileId {
    fn from(file: &Metadata) -> Self {
        Self([file.dev(), file.ino()])
    }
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

/// Removes a file when this is dropped or the process ends, even by `kill -9`.
///
/// A shell waits for the end of a pipe that only this process holds open.
pub struct RemovalOnExit(Child);

impl RemovalOnExit {
    /// Starts waiting to remove `path`.
    pub fn of(path: &Path) -> io::Result<Self> {
        let script = r#"trap '' HUP INT TERM; read -r _; command -p rm -f -- "$0""#;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]).arg(path).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for RemovalOnExit {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        _ = self.0.wait();
    }
}
