//! A guest's traps need no help to reach wasmtime here.
//!
//! Windows keeps a list of exception handlers, so no program replaces or blocks wasmtime's, and
//! that one passes on whatever is no trap.

/// Runs `start_engine`.
pub fn adopt_trap_handlers<T, E>(start_engine: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    start_engine()
}

pub(crate) struct TrapRoute;

impl TrapRoute {
    pub(crate) fn open() -> Self {
        Self
    }
}

/// Ctrl-C gets a new thread of its own, so it never interrupts one of ours.
pub fn ignore_process_signals() {}
