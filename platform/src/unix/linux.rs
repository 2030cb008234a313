//! What Linux does in its own way.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::ptr;

/// The signals by which guests trap, which must be those that wasmtime handles. Arm has no trap for
/// a division by zero.
pub const TRAP_SIGNALS: &[c_int] = match cfg!(target_arch = "x86_64") {
    true => &[libc::SIGSEGV, libc::SIGILL, libc::SIGFPE],
    false => &[libc::SIGSEGV, libc::SIGILL],
};
pub const LAST_SIGNAL: c_int = 64;

/// The folder of a user's caches, beneath their home.
pub const CACHES: &str = ".cache";

/// Whether a process has sent the signal. Otherwise an instruction has caused it.
pub fn is_sent(info: &libc::siginfo_t) -> Option<bool> {
    Some(info.si_code <= 0)
}

/// An address in the program itself: that of its headers.
pub fn address_in_program() -> *const c_void {
    // SAFETY: this call takes no pointer.
    ptr::without_provenance(unsafe { libc::getauxval(libc::AT_PHDR) } as usize)
}

/// A number that no other thread on this machine has, not even the same one after a fork.
pub fn thread_id() -> u64 {
    // SAFETY: this call has no arguments and can't fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u64 }
}

/// The lowest and highest address of this thread's stack, or an empty range if they are unknown.
pub fn thread_stack() -> (usize, usize) {
    let mut attributes = MaybeUninit::uninit();
    let (mut low, mut size) = (ptr::null_mut(), 0);
    // SAFETY: the attributes are read and destroyed only once the first call has initialised them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut low, &raw mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (low.addr(), low.addr() + size)
}

/// A path by which an open file can be opened again.
pub fn path_of_open(file: &File) -> Option<PathBuf> {
    Some(format!("/proc/self/fd/{}", file.as_raw_fd()).into())
}

pub use libc::fstatvfs as describe_file_system;

/// The unit in which a file system counts its blocks.
pub fn block_len(disk: &libc::statvfs) -> u64 {
    disk.f_frsize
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
