//! What macOS does in its own way.

use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use super::paths::from_bytes;

/// The signals by which guests trap, which must be those that wasmtime handles. A guard page raises
/// SIGBUS here, and Arm has no trap for a division by zero.
pub const TRAP_SIGNALS: &[c_int] = match cfg!(target_arch = "x86_64") {
    true => &[libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE],
    false => &[libc::SIGSEGV, libc::SIGBUS, libc::SIGILL],
};
pub const LAST_SIGNAL: c_int = 31;

/// The folder of a user's caches, beneath their home.
pub const CACHES: &str = "Library/Caches";

/// The kernel describes a trap's signal alike, whether it was sent or an instruction caused it.
pub fn is_sent(_: &libc::siginfo_t) -> Option<bool> {
    None
}

/// An address in the program itself: that of its header.
pub fn address_in_program() -> *const c_void {
    unsafe extern "C" {
        safe fn _NSGetMachExecuteHeader() -> *const c_void;
    }
    _NSGetMachExecuteHeader()
}

/// A number that no other thread on this machine has, not even the same one after a fork.
pub fn thread_id() -> u64 {
    let mut id = 0;
    // SAFETY: the pointer is to one number, and 0 stands for this thread.
    unsafe { libc::pthread_threadid_np(0, &raw mut id) };
    id
}

/// The lowest and highest address of this thread's stack.
pub fn thread_stack() -> (usize, usize) {
    // SAFETY: these calls only read the description of this thread.
    unsafe {
        let high = libc::pthread_get_stackaddr_np(libc::pthread_self()).addr();
        (high - libc::pthread_get_stacksize_np(libc::pthread_self()), high)
    }
}

/// A path by which an open file can be opened again. One in /dev/fd would share the descriptor.
pub fn path_of_open(file: &File) -> Option<PathBuf> {
    let mut path = [0_u8; libc::PATH_MAX as usize];
    // SAFETY: the descriptor is open, and there is room for the longest path.
    let is_known =
        unsafe { libc::fcntl(file.as_raw_fd(), libc::F_GETPATH, path.as_mut_ptr()) } == 0;
    CStr::from_bytes_until_nul(&path).ok().filter(|_| is_known).map(|it| from_bytes(it.to_bytes()))
}

// `fstatvfs` counts blocks in 32 bits here.
pub use libc::fstatfs as describe_file_system;

/// The unit in which a file system counts its blocks.
pub fn block_len(disk: &libc::statfs) -> u64 {
    disk.f_bsize.into()
}

/// Does nothing. APFS copies on write, so blocks that a file has already promise no room.
pub fn preallocate(_: &File, _: Range<u64>) -> io::Result<()> {
    Ok(())
}
