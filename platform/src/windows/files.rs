//! Files.
//!
//! Two things differ from Unix. A lock keeps every other handle from the file's bytes, but for
//! duplicates of the one that holds it. And all I/O moves the position that those duplicates share,
//! while HDF5 skips its seek if it believes that it is at the right place.

use std::ffi::{c_int, c_void};
use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::{AsRawHandle, BorrowedHandle, FromRawHandle, RawHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::null_mut;
use std::time::Duration;
use std::{env, mem, thread};

use windows_sys::Win32::Foundation::{ERROR_SHARING_VIOLATION, GENERIC_READ, INVALID_HANDLE_VALUE};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, DELETE, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_SHARE_WRITE, FileBasicInfo,
    GetDiskFreeSpaceExW, GetFileInformationByHandle, GetFileInformationByHandleEx,
    GetFinalPathNameByHandleW, READ_CONTROL, ReOpenFile,
};
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS};

pub use super::access::{create_private_folder, is_as_protected_as, is_private};
use super::library::Library;
use super::{checked, path_from, wide};

/// The variable that makes a program the remover of the file that it names.
const REMOVE: &str = "H5ZWASM_REMOVE_AT_END_OF_INPUT";

/// Opens a file or a folder with just these rights.
fn open_with(rights: u32, path: &Path) -> io::Result<File> {
    OpenOptions::new().access_mode(rights).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

/// Whether this user owns the folder, and no other ordinary user may write to it.
pub fn is_private_folder(path: &Path) -> bool {
    open_with(READ_CONTROL | FILE_READ_ATTRIBUTES, path).is_ok_and(|folder| is_private(&folder))
}

pub fn open_at_once(path: &Path) -> io::Result<File> {
    open_with(GENERIC_READ, path)
}

/// Creates a file for reading and writing. As with any copy here, its folder says who may read it.
pub fn create_as_private_as(path: &Path, _model: &Metadata) -> io::Result<File> {
    File::create_new(path)
}

/// Makes a folder unless it is there. The one above it says who may enter.
pub fn create_folder_as_private_as(path: &Path, _model: &Metadata) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// Does nothing, since its extension makes a script executable.
pub fn make_executable(_: &Path) -> io::Result<()> {
    Ok(())
}

/// The way in which a C library's descriptors stand for files. Each C runtime has its own table.
#[derive(Clone, Copy)]
pub struct Descriptors(Lookup);

type Lookup = unsafe extern "C" fn(c_int) -> RawHandle;

impl Descriptors {
    /// Those of a library, unless it has a C runtime built in.
    pub fn of(library: &Library) -> Option<Self> {
        let address = library.linked_symbol(c"_get_osfhandle")?.as_ptr();
        // SAFETY: every C runtime gives the function this signature.
        Some(Self(unsafe { mem::transmute::<*mut c_void, Lookup>(address) }))
    }

    /// A file of our own for one that the library has open. The two share their lock and position.
    ///
    /// # Safety
    ///
    /// `descriptor` must stay open during the call.
    pub unsafe fn duplicate(self, descriptor: c_int) -> io::Result<File> {
        // SAFETY: the caller promises this.
        let handle = unsafe { BorrowedHandle::borrow_raw(self.0(descriptor)) };
        handle.try_clone_to_owned().map(Into::into)
    }
}

/// Makes a duplicate into a file that threads may read while its library goes on using it. That
/// takes another position, and so it can't be done while the library holds an exclusive lock.
pub fn for_concurrent_reads(duplicate: File) -> Option<File> {
    // A lock that stays ends with the file.
    reopen(&duplicate).filter(|own| own.try_lock_shared().is_ok()).inspect(|own| _ = own.unlock())
}

/// A place in a file, from which reads and writes go on.
struct At<'a>(&'a File, u64);

impl Read for At<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.seek_read(out, self.1).inspect(|len| self.1 += *len as u64)
    }
}

impl Write for At<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.seek_write(bytes, self.1).inspect(|len| self.1 += *len as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn keeping_position(mut file: &File, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let position = file.stream_position()?;
    let result = work();
    file.seek(SeekFrom::Start(position)).and(result)
}

/// Fills `out` from `offset` on. The file's position is elsewhere during the call.
pub fn read_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    keeping_position(file, || At(file, offset).read_exact(out))
}

/// Writes all of `bytes` at `offset`. The file's position is elsewhere during the call.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    keeping_position(file, || At(file, offset).write_all(bytes))
}

/// Waits until the file is on its disk.
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all()
}

/// Whether it was opened for reading.
pub(super) fn is_readable(mut file: &File) -> bool {
    file.read(&mut []).is_ok()
}

/// The bytes that this user may still write to the disk of `file`, within any quota.
pub fn free_space(file: &File) -> u64 {
    // SAFETY: the handle is open, and `path_from` passes a buffer with its size.
    let path = path_from(|out, room| unsafe {
        GetFinalPathNameByHandleW(file.as_raw_handle(), out, room, 0)
    });
    let mut free = u64::MAX;
    if let Some(folder) = path.as_deref().and_then(Path::parent) {
        // A share is only known by a name that ends with a separator.
        let folder = wide(&folder.join(""));
        // SAFETY: the name ends with a zero, and the null results are optional.
        unsafe { GetDiskFreeSpaceExW(folder.as_ptr(), &raw mut free, null_mut(), null_mut()) };
    }
    free
}

/// Does nothing. The call for this would cut off what another thread has just added to the file.
pub fn preallocate(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}

/// Opens a file again for reading, with a position and a lock of its own.
pub fn reopen(file: &File) -> Option<File> {
    let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    // SAFETY: the handle is open, and the new one belongs to nobody else.
    unsafe {
        let again = ReOpenFile(file.as_raw_handle(), GENERIC_READ, sharing, 0);
        (again != INVALID_HANDLE_VALUE).then(|| File::from_raw_handle(again))
    }
}

/// Whether a file can't be replaced because it is open, as HDF5 and most other programs open files.
pub fn is_in_use(path: &Path) -> bool {
    let refusal = open_with(DELETE, path).err().and_then(|error| error.raw_os_error());
    refusal == Some(ERROR_SHARING_VIOLATION as i32)
}

/// What identifies a file, and what changes with its contents.
pub type Facts = ([u64; 2], [u64; 3]);

pub fn facts_of_path(path: &Path) -> Option<Facts> {
    facts_of_open(&open_with(FILE_READ_ATTRIBUTES, path).ok()?)
}

pub fn facts_of_open(file: &File) -> Option<Facts> {
    let (mut it, mut times) = (BY_HANDLE_FILE_INFORMATION::default(), FILE_BASIC_INFO::default());
    let (handle, room) = (file.as_raw_handle(), size_of_val(&times) as u32);
    // SAFETY: the handle is open, and each pointer is to the structure that its call fills.
    unsafe {
        checked(GetFileInformationByHandle(handle, &raw mut it)).ok()?;
        checked(GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut times).cast(), room))
            .ok()?;
    }
    let joined = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let id = [it.dwVolumeSerialNumber.into(), joined(it.nFileIndexHigh, it.nFileIndexLow)];
    let len = joined(it.nFileSizeHigh, it.nFileSizeLow);
    Some((id, [len, times.ChangeTime as u64, times.LastWriteTime as u64]))
}

/// A program that outlives this one, waits for the end of its input, and then removes `path`. It is
/// this program once more, since no shell here takes every path as it is.
pub fn remover_of(path: &Path) -> io::Result<Command> {
    let mut remover = Command::new(env::current_exe()?);
    remover.env(REMOVE, path).creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP);
    Ok(remover)
}

/// If this process was started as a remover, does that work and exits.
pub fn act_as_remover_if_asked() {
    let Some(path) = env::var_os(REMOVE) else { return };
    _ = io::copy(&mut io::stdin(), &mut io::sink());
    // A process that is killed may close its pipe a moment before its files.
    for _ in 0..50 {
        match fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                thread::sleep(Duration::from_millis(100));
            }
            _ => break,
        }
    }
    std::process::exit(0);
}
