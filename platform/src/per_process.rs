//! State that is made anew in a process that has lost our threads.

use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::os::process::incarnation;

/// A value that each process builds for itself, on first use.
///
/// A forked child leaks its parent's value unread, since any lock inside may be held for ever. So
/// does a process that is exiting on Windows, which ends all other threads first.
///
/// Nothing is ever dropped, because HDF5 may still call the filter from its exit handler.
pub struct PerProcess<T> {
    current: AtomicPtr<(u64, T)>,
    shared: PhantomData<T>,
}

impl<T: Send + Sync> PerProcess<T> {
    /// A cell with no value yet.
    pub const fn empty() -> Self {
        Self { current: AtomicPtr::new(ptr::null_mut()), shared: PhantomData }
    }

    /// This process's value. Threads that race may each run `build`; one result is kept.
    pub fn get_or_init(&'static self, build: impl Fn() -> T) -> &'static T {
        let process = incarnation();
        loop {
            let seen = self.current.load(Ordering::Acquire);
            // SAFETY: a published pointer came from a box that is never freed or changed.
            if let Some((owner, value)) = unsafe { seen.as_ref() }
                && *owner == process
            {
                return value;
            }
            let fresh = Box::into_raw(Box::new((process, build())));
            let swap =
                self.current.compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
            if swap.is_err() {
                // SAFETY: `fresh` is the box from above, and no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
