//! Facts about this process, and its standard error.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::ptr::null;
use std::time::Duration;

use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_DISK, GetFileType};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};
use windows_sys::Win32::System::Threading::{
    GetCurrentThread, GetCurrentThreadId, GetCurrentThreadStackLimits, GetThreadTimes,
};

use super::files::{is_readable, reopen};

/// Whether the process is in its last steps, where HDF5's exit handler flushes open files. All other
/// threads have been ended by then, wherever they were.
pub(super) fn is_exiting() -> bool {
    #[link(name = "ntdll", kind = "raw-dylib")]
    unsafe extern "system" {
        safe fn RtlDllShutdownInProgress() -> u8;
    }
    RtlDllShutdownInProgress() != 0
}

/// A number that changes when the process has lost its other threads.
pub(crate) fn incarnation() -> u64 {
    is_exiting().into()
}

/// A thread that is made during the exit never runs.
pub(crate) fn may_start_threads() -> bool {
    !is_exiting()
}

/// The lowest and highest address of the stack that is in use, which may be a fiber's.
pub(crate) fn stack_bounds() -> (usize, usize) {
    let (mut low, mut high) = (0, 0);
    // SAFETY: each pointer is to one number.
    unsafe { GetCurrentThreadStackLimits(&raw mut low, &raw mut high) };
    (low, high)
}

/// The CPU time that this thread has used, in steps of about 16 ms.
pub fn thread_cpu_time() -> Duration {
    let mut times = [FILETIME::default(); 4];
    let [start, end, kernel, user] = &mut times;
    // SAFETY: each pointer is to one time.
    unsafe { GetThreadTimes(GetCurrentThread(), start, end, kernel, user) };
    let ticks = |it: &FILETIME| u64::from(it.dwHighDateTime) << 32 | u64::from(it.dwLowDateTime);
    Duration::from_nanos(100 * (ticks(kernel) + ticks(user)))
}

/// Whether `bytes` of address space are free.
pub fn can_reserve(bytes: usize) -> bool {
    can_map(bytes, MEM_RESERVE)
}

/// Whether the process may allocate `bytes` more, which a job's limit can prevent.
pub fn can_allocate(bytes: usize) -> bool {
    can_map(bytes, MEM_RESERVE | MEM_COMMIT)
}

fn can_map(bytes: usize, kind: u32) -> bool {
    // SAFETY: the mapping is new, never touched, and removed at once.
    unsafe {
        let start = VirtualAlloc(null(), bytes, kind, PAGE_READWRITE);
        !start.is_null() && VirtualFree(start, 0, MEM_RELEASE) != 0
    }
}

/// Writes to standard error in one piece.
pub fn write_stderr(text: &str) {
    if stderr_is_a_data_file() != Some(true) {
        // Nothing can be done about a failure.
        _ = io::stderr().write_all(text.as_bytes());
    }
}

/// In a C program that has closed its standard error, the next file opened takes its place. Such a
/// file is open for reading too, and HDF5 has locked it or stands somewhere within it.
fn stderr_is_a_data_file() -> Option<bool> {
    let mut file = File::from(io::stderr().as_handle().try_clone_to_owned().ok()?);
    // SAFETY: the handle is open.
    if unsafe { GetFileType(file.as_raw_handle()) } != FILE_TYPE_DISK || !is_readable(&file) {
        return Some(false);
    }
    let is_locked = reopen(&file).is_some_and(|again| again.try_lock_shared().is_err());
    Some(is_locked || file.stream_position().ok()? < file.metadata().ok()?.len())
}

/// The greatest length of a file, on which a process has no limit here.
pub fn max_file_len() -> u64 {
    u64::MAX
}

/// A number that no other thread on this machine has.
pub fn thread_id() -> u64 {
    // SAFETY: this call has no arguments and can't fail.
    unsafe { GetCurrentThreadId() }.into()
}
