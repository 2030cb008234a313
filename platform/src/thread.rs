//! Starting our own threads, which leave the application's signals to other threads.

use std::io;
use std::thread::{Builder, JoinHandle, Scope};

use crate::os::process::may_start_threads;
use crate::os::traps::ignore_process_signals;

/// Starts a thread with `stack` bytes.
pub fn spawn<T: Send + 'static>(
    name: &str,
    stack: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    builder(name)?.stack_size(stack).spawn(without_signals(work))
}

/// Starts a thread that ends before its scope does.
pub fn spawn_in<'scope>(
    scope: &'scope Scope<'scope, '_>,
    name: &str,
    work: impl FnOnce() + Send + 'scope,
) -> io::Result<()> {
    builder(name)?.spawn_scoped(scope, without_signals(work)).map(drop)
}

fn builder(name: &str) -> io::Result<Builder> {
    match may_start_threads() {
        true => Ok(Builder::new().name(name.into())),
        false => Err(io::Error::other("the process is exiting")),
    }
}

fn without_signals<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    || {
        ignore_process_signals();
        work()
    }
}
