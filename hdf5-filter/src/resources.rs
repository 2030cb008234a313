//! The resources that the program has set, for the process and for each thread.
//!
//! The settings outlive a fork. The grants that are made of them don't, as they count threads.

use std::cell::RefCell;
use std::sync::{Mutex, PoisonError};

use h5zwasm::{Error, ErrorKind, Grant, Resources, Result, Runtime};
use h5zwasm_platform::without_fork;

use crate::state::State;

/// Only locked while no thread forks.
static PROCESS: Mutex<Option<Resources>> = Mutex::new(None);

thread_local! {
    /// The innermost last, each with the process that has made it.
    static SCOPES: RefCell<Vec<(u32, Grant)>> = const { RefCell::new(Vec::new()) };
}

/// Gives a new runtime what was set for the parent process.
pub fn inherit(runtime: &Runtime) {
    let resources = without_fork(|| PROCESS.lock().unwrap_or_else(PoisonError::into_inner).clone());
    if let Some(grant) = resources.and_then(|resources| runtime.grant(resources).ok()) {
        runtime.set_grant(grant);
    }
}

/// Runs `work` under this thread's scope, if it has one.
pub fn with_grant<T>(work: impl FnOnce() -> T) -> T {
    let innermost = |scopes: &RefCell<Vec<(u32, Grant)>>| {
        let mut scopes = scopes.borrow_mut();
        let (process, grant) = scopes.last_mut()?;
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

pub fn in_force() -> Grant {
    with_grant(|| State::get().runtime.grant_in_force())
}

/// Starts a scope for this thread, with the settings that hold now.
pub fn push() {
    let grant = in_force();
    SCOPES.with_borrow_mut(|scopes| scopes.push((std::process::id(), grant)));
}

pub fn pop() -> Result<()> {
    let popped = SCOPES.with_borrow_mut(Vec::pop).map(drop);
    popped.ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "this thread has no scope of resources to end")
    })
}

/// Changes the settings of this thread's scope, or with none those of the process.
pub fn change(edit: impl FnOnce(&mut Resources) -> Result<()>) -> Result<()> {
    let state = State::get();
    let _alone = state.changing_resources.lock().unwrap_or_else(PoisonError::into_inner);
    let mut resources = in_force().resources().clone();
    edit(&mut resources)?;
    let grant = state.runtime.grant(resources.clone())?;
    SCOPES.with_borrow_mut(|scopes| match scopes.last_mut() {
        Some(scope) => *scope = (std::process::id(), grant),
        None => {
            without_fork(|| {
                *PROCESS.lock().unwrap_or_else(PoisonError::into_inner) = Some(resources)
            });
            state.runtime.set_grant(grant);
        }
    });
    Ok(())
}
