//! The resources that the program has set, for the process and for each thread.
//!
//! The settings outlive a fork. The grants that are made of them don't, as they count threads.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError};

use h5zwasm::{Error, ErrorKind, Grant, Group, Resources, Result, Runtime, Spec};
use h5zwasm_platform::without_fork;

use crate::mpi;
use crate::state::State;

/// Only locked while no thread forks.
static PROCESS: Mutex<Option<Resources>> = Mutex::new(None);

struct Scope {
    /// The process that has made the grant.
    process: u32,
    grant: Grant,
    /// The groups that were joined in this scope, and are left with it.
    joined: Vec<Arc<Group>>,
}

thread_local! {
    /// The innermost last.
    static SCOPES: RefCell<Vec<Scope>> = const { RefCell::new(Vec::new()) };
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

pub fn in_force() -> Grant {
    with_grant(|| State::get().runtime.grant_in_force())
}

/// Starts a scope for this thread, with the settings that hold now.
pub fn push() {
    let grant = in_force();
    let scope = Scope { process: std::process::id(), grant, joined: Vec::new() };
    SCOPES.with_borrow_mut(|scopes| scopes.push(scope));
}

pub fn pop() -> Result<()> {
    let joined =
        SCOPES.with_borrow_mut(|scopes| Some(std::mem::take(&mut scopes.last_mut()?.joined)));
    let joined = joined.ok_or_else(|| {
        Error::new(ErrorKind::Invalid, "this thread has no scope of resources to end")
    })?;
    // A rank serves with the threads of this scope.
    let left = mpi::leave(&joined);
    SCOPES.with_borrow_mut(Vec::pop);
    left
}

/// Changes a setting of this thread's scope, or with none one of the process.
pub fn set(spec: Option<&Spec>, key: &str, value: Option<&str>) -> Result<()> {
    // Joining and leaving wait for other ranks, so they happen outside the lock.
    let (mut trial, mut group) = (in_force().resources().clone(), None);
    let join = |handle: &str| Ok(Arc::clone(group.insert(mpi::join(handle)?)));
    trial.set_with(spec, key, value, join)?;
    let edit = |resources: &mut Resources| {
        resources
            .set_with(spec, key, value, |_| Ok(group.clone().expect("the trial has joined it")))
    };
    match change(edit, group.clone()) {
        Ok(ousted) => mpi::leave(&ousted),
        Err(error) => mpi::leave(group.as_slice()).and(Err(error)),
    }
}

/// Returns the groups that are no longer set anywhere.
fn change(
    edit: impl FnOnce(&mut Resources) -> Result<()>,
    joined: Option<Arc<Group>>,
) -> Result<Vec<Arc<Group>>> {
    let state = State::get();
    let _alone = state.changing_resources.lock().unwrap_or_else(PoisonError::into_inner);
    let before = in_force();
    let mut resources = before.resources().clone();
    edit(&mut resources)?;
    let grant = state.runtime.grant(resources.clone())?;
    let is_gone = |old: &Arc<Group>| !resources.groups().any(|group| Arc::ptr_eq(group, old));
    Ok(SCOPES.with_borrow_mut(|scopes| match scopes.last_mut() {
        Some(scope) => {
            (scope.process, scope.grant) = (std::process::id(), grant);
            scope.joined.extend(joined);
            scope.joined.extract_if(.., |old| is_gone(old)).collect()
        }
        None => {
            let kept = Some(resources.clone());
            without_fork(|| *PROCESS.lock().unwrap_or_else(PoisonError::into_inner) = kept);
            state.runtime.set_grant(grant);
            before.resources().groups().filter(|old| is_gone(old)).cloned().collect()
        }
    }))
}
