//! Facts about this process, and its standard error.

use std::cell::OnceCell;
use std::mem::MaybeUninit;
use std::time::Duration;

use super::kernel;
pub use super::kernel::thread_id;

/// A number that changes when the process has lost its other threads, as a forked child has.
pub(crate) fn incarnation() -> u64 {
    std::process::id().into()
}

pub(crate) fn may_start_threads() -> bool {
    true
}

/// The lowest and highest address of this thread's own stack.
pub(crate) fn stack_bounds() -> (usize, usize) {
    thread_local! {
        static BOUNDS: OnceCell<(usize, usize)> = const { OnceCell::new() };
    }
    BOUNDS.with(|bounds| *bounds.get_or_init(kernel::thread_stack))
}

/// The CPU time that this thread has used. It stands still while the job is suspended.
pub fn thread_cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: this writes to `time` and nothing else.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Whether `bytes` of address space are free, which `ulimit -v` can prevent.
pub fn can_reserve(bytes: usize) -> bool {
    can_map(bytes, libc::PROT_NONE)
}

/// Whether the process may allocate `bytes` more, which `ulimit -d` can prevent too.
pub fn can_allocate(bytes: usize) -> bool {
    can_map(bytes, libc::PROT_READ | libc::PROT_WRITE)
}

fn can_map(bytes: usize, protection: libc::c_int) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the mapping is new, never touched, and removed at once.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), bytes, protection, flags, -1, 0);
        start != libc::MAP_FAILED && libc::munmap(start, bytes) == 0
    }
}

/// Writes to standard error in one piece, and without a lock that a fork could leave held.
pub fn write_stderr(text: &str) {
    if !stderr_is_a_data_file() {
        // SAFETY: the pointer and length describe `text`. Nothing can be done about a failure.
        unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
    }
}

/// In a process that has closed its standard error, the next file opened takes its number. Such a
/// file is open for reading too, and a write would land on what it already holds.
fn stderr_is_a_data_file() -> bool {
    let mut status = MaybeUninit::uninit();
    // SAFETY: these calls change nothing but `status`, which is read only once it is filled.
    unsafe {
        let flags = libc::fcntl(libc::STDERR_FILENO, libc::F_GETFL);
        let position = libc::lseek(libc::STDERR_FILENO, 0, libc::SEEK_CUR);
        flags & (libc::O_ACCMODE | libc::O_APPEND) == libc::O_RDWR
            && libc::fstat(libc::STDERR_FILENO, status.as_mut_ptr()) == 0
            && (0..status.assume_init().st_size).contains(&position)
    }
}

/// The greatest length of a file under `ulimit -f`.
pub fn max_file_len() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: this writes to `limit` and nothing else.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &raw mut limit) };
    limit.rlim_cur
}
