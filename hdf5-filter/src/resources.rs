//! Changing the resources of the process, or of one thread's scope.

use std::sync::{Arc, PoisonError};

use h5zwasm::{Error, ErrorKind, Group, Resources, Result, Spec};

use crate::mpi;
use crate::scopes::{SCOPES, Scope, in_force};
use crate::state::State;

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
            state.set_process_grant(resources.clone(), grant);
            before.resources().groups().filter(|old| is_gone(old)).cloned().collect()
        }
    }))
}
