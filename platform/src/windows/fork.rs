//! There is no `fork` here, which leaves only a lock.

use std::sync::{Mutex, PoisonError};

use super::process::is_exiting;

/// Runs `work` while no other thread is in this function. Calls must not nest.
pub fn without_fork<T>(work: impl FnOnce() -> T) -> T {
    static GATE: Mutex<()> = Mutex::new(());
    // The only thread that is left must not wait for one that was ended inside.
    let _closed = (!is_exiting()).then(|| GATE.lock().unwrap_or_else(PoisonError::into_inner));
    work()
}
