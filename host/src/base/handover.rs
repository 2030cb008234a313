//! One result from another thread.
//!
//! A channel would park the waiting thread. On macOS that takes a semaphore which a forked child
//! lacks, and the child then aborts.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::Poll;
use std::time::Duration;

use super::lock;

type Slot<T> = Arc<(Mutex<Poll<Option<T>>>, Condvar)>;

pub struct Giver<T>(Slot<T>, Option<T>);
pub struct Taker<T>(Slot<T>);

pub fn handover<T>() -> (Giver<T>, Taker<T>) {
    let slot = Arc::new((Mutex::new(Poll::Pending), Condvar::new()));
    (Giver(Arc::clone(&slot), None), Taker(slot))
}

impl<T> Giver<T> {
    pub fn give(mut self, result: T) {
        self.1 = Some(result);
    }
}

impl<T> Drop for Giver<T> {
    fn drop(&mut self) {
        *lock(&self.0.0) = Poll::Ready(self.1.take());
        self.0.1.notify_one();
    }
}

impl<T> Taker<T> {
    /// The result, or none if the giver was dropped without one, as by a panic.
    pub fn take(self) -> Option<T> {
        loop {
            if let Poll::Ready(result) = self.take_within(Duration::from_secs(60)) {
                return result;
            }
        }
    }

    /// The same, if it comes in time.
    pub fn take_within(&self, limit: Duration) -> Poll<Option<T>> {
        let woken = self.0.1.wait_timeout_while(lock(&self.0.0), limit, |it| it.is_pending());
        std::mem::replace(&mut woken.unwrap_or_else(PoisonError::into_inner).0, Poll::Pending)
    }
}
