//! Files.

use std::ffi::c_int;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use super::kernel;
pub use super::kernel::preallocate;
use super::library::Library;

/// The number of the user whose rights this process has.
pub(super) fn user_id() -> u32 {
    // SAFETY: this call has no arguments and can't fail.
    unsafe { libc::geteuid() }
}

/// Whether this user owns the file, and nobody else may write to it.
pub fn is_private(file: &File) -> bool {
    file.metadata().is_ok_and(|it| is_owned_alone(&it))
}

/// The same for a folder.
pub fn is_private_folder(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| is_owned_alone(&it))
}

/// Whether only this user, root and those who may write to `model` may write to the file.
pub fn is_as_protected_as(file: &File, model: &Path) -> bool {
    let (Ok(own), Ok(model)) = (file.metadata(), model.metadata()) else { return false };
    let shared = if own.gid() == model.gid() { 0o022 } else { 0o002 };
    [user_id(), 0, model.uid()].contains(&own.uid())
        && (own.mode() & 0o022 & !(model.mode() & shared) == 0 || model.mode() & 0o002 != 0)
}

fn is_owned_alone(metadata: &Metadata) -> bool {
    metadata.uid() == user_id() && metadata.mode() & 0o022 == 0
}

/// Creates a folder and its missing parents, for this user alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Opens anything for reading, without waiting for a pipe's writer.
pub fn open_at_once(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Creates a file for reading and writing. Those who can't read `model` can't read it either.
pub fn create_as_private_as(path: &Path, model: &Metadata) -> io::Result<File> {
    let mode = model.mode() & 0o666 | 0o600;
    OpenOptions::new().read(true).write(true).create_new(true).mode(mode).open(path)
}

/// Makes a folder unless it is there. Those who can't enter `model` can't enter it either.
pub fn create_folder_as_private_as(path: &Path, model: &Metadata) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(model.mode() & 0o777 | 0o700).create(path)
}

/// Lets everyone run a script.
pub fn make_executable(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}

/// The way in which a C library's descriptors stand for files. All libraries share one here.
#[derive(Clone, Copy)]
pub struct Descriptors;

impl Descriptors {
    /// Those of a library, if they can be understood.
    pub fn of(_: &Library) -> Option<Self> {
        Some(Self)
    }

    /// A file of our own for one that the library has open. The two share their lock.
    ///
    /// # Safety
    ///
    /// `descriptor` must stay open during the call.
    pub unsafe fn duplicate(self, descriptor: c_int) -> io::Result<File> {
        // SAFETY: the caller promises this.
        unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned().map(Into::into)
    }
}

/// Makes a duplicate into a file that threads may read while its library goes on using it.
pub fn for_concurrent_reads(duplicate: File) -> Option<File> {
    Some(duplicate)
}

/// Fills `out` from `offset` on. The file's position stays.
pub fn read_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(out, offset)
}

/// Writes all of `bytes` at `offset`. The file's position stays.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Waits until the file is on its disk, as far as its file system can tell.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // On macOS that also asks the drive to empty its cache, which network shares refuse.
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::ENOTSUP | libc::ENOTTY | libc::EINVAL)
            ) =>
        {
            // SAFETY: the descriptor is open.
            let is_done = unsafe { libc::fsync(file.as_raw_fd()) } == 0;
            if is_done { Ok(()) } else { Err(io::Error::last_os_error()) }
        }
        result => result,
    }
}

/// The bytes that this user may still write to the file system of `file`, as far as that tells.
pub fn free_space(file: &File) -> u64 {
    let mut disk = MaybeUninit::uninit();
    // SAFETY: the descriptor is open, and `disk` is read only once it is filled.
    let disk = unsafe {
        (kernel::describe_file_system(file.as_raw_fd(), disk.as_mut_ptr()) == 0)
            .then(|| disk.assume_init())
    };
    // Some file systems report no size at all.
    disk.filter(|disk| disk.f_blocks > 0).map_or(u64::MAX, |disk| {
        let blocks = if user_id() == 0 { disk.f_bfree } else { disk.f_bavail };
        blocks.saturating_mul(kernel::block_len(&disk))
    })
}

/// Opens a file again for reading, with a position and a lock of its own.
pub fn reopen(file: &File) -> Option<File> {
    File::open(kernel::path_of_open(file)?).ok()
}

/// Whether a file can't be replaced because it is open, which is never so here.
pub fn is_in_use(_: &Path) -> bool {
    false
}

pub fn facts_of_path(path: &Path) -> Option<Facts> {
    path.metadata().ok().map(facts)
}

pub fn facts_of_open(file: &File) -> Option<Facts> {
    file.metadata().ok().map(facts)
}

/// What identifies a file, and what changes with its contents.
pub type Facts = ([u64; 2], [u64; 3]);

fn facts(file: Metadata) -> Facts {
    ([file.dev(), file.ino()], [file.size(), file.ctime() as u64, file.ctime_nsec() as u64])
}

/// A program that outlives this one, waits for the end of its input, and then removes `path`.
pub fn remover_of(path: &Path) -> io::Result<Command> {
    let script = r#"trap '' HUP INT TERM; read -r _; command -p rm -f -- "$0""#;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]).arg(path).process_group(0);
    Ok(shell)
}

/// Does nothing, since the shell is the remover here.
pub fn act_as_remover_if_asked() {}
