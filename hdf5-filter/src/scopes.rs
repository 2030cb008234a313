//! The scopes within which a thread has resources of its own.

use std::cell::RefCell;
use std::sync::Arc;

use h5zwasm::{Grant, Group};

use crate::state::State;

pub struct Scope {
    /// The process that has made the grant.
    pub process: u32,
    pub grant: Grant,
    /// The groups that were joined in this scope, and are left with it.
    pub joined: Vec<Arc<Group>>,
}

thread_local! {
    /// The innermost last.
    pub static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` under this thread's scope, if it has one.
pub fn with_grant<T>(work: impl FnOnce() -> T) -> T {
    let innermost = |scopes: &RefCell<Vec<Scope>>| {
        let mut scopes = scopes.borrow_mut();
        let Scope { process, grant, .. } = scopes.last_mut()?;
        if *process != std::process::id() {
            let own = State::get().runtime.grant(grant.resources().clone()).ok()?;
            (*process, *grant) = (std::process::id(), own);
        }
        Some(grant.clone())
    };
    // The thread-local is gone if an exit handler calls.
    match SCOPES.try_with(innermost).ok().flatten() {
        Some(grant) => grant.apply(work),
        None => work(),
    }
}

/// The grant that holds for this thread.
pub fn in_force() -> Grant {
    with_grant(|| State::get().runtime.grant_in_force())
}
