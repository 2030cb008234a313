//! The bottom layer: locks, the log, counters, reused memory and the thread pool. It imports no
//! other module.

pub mod buffer;
pub mod counters;
pub mod handover;
pub mod hints;
pub mod idle;
#[doc(hidden)]
pub mod log;
pub mod pool;
mod sync;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Which way data goes. As a `usize` it picks one of a pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From values to what is stored, as for a write.
    Encode,
    /// From what is stored to values, as for a read.
    Decode,
}

/// Locks a mutex even after a panic. Ours guard caches and queues, which stay valid.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
