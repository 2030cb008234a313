//! Starting our own threads.

use std::io;
use std::thread::{Builder, JoinHandle};

use crate::os::process::may_start_threads;
use crate::os::traps::ignore_process_signals;

/// Starts a thread with `stack` bytes, which leaves the application's signals to other threads.
pub fn spawn<T: Send + 'static>(
    name: &str,
    stack: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    if !may_start_threads() {
        return Err(io::Error::other("the process is exiting"));
    }
    Builder::new().name(name.into()).stack_size(stack).spawn(|| {
        ignore_process_signals();
        work()
    })
}
