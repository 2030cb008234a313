//! How many of a pool's threads may work on one thing at once.

use std::sync::{Arc, PoisonError};

use super::{Queue, Scheduler, map_here};
use crate::base::lock;
use crate::base::sync::{Condvar, Mutex, with_guest_environment};

/// A semaphore that counts the threads in one place.
pub struct Gate {
    room: Mutex<usize>,
    left: Condvar,
}

impl Gate {
    pub fn new(room: usize) -> Self {
        Self { room: Mutex::new(room), left: Condvar::new() }
    }

    pub(super) fn room(&self) -> usize {
        *lock(&self.room)
    }

    /// Enters all gates, or none.
    pub(super) fn try_all(gates: &[Arc<Self>]) -> bool {
        let enter = |gate: &&Arc<Self>| {
            let mut room = lock(&gate.room);
            room.checked_sub(1).map(|less| *room = less).is_some()
        };
        let entered = gates.iter().take_while(enter).count();
        if entered < gates.len() {
            Self::leave_all(&gates[..entered]);
        }
        entered == gates.len()
    }

    pub(super) fn leave_all(gates: &[Arc<Self>]) {
        for gate in gates {
            *lock(&gate.room) += 1;
            gate.left.notify_one();
        }
    }
}

/// A part of a pool's threads.
#[derive(Clone)]
pub struct ThreadShare {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) width: usize,
    /// The gates that a worker must pass, the outermost first. Those of the whole share don't count
    /// the program's own threads, which never wait.
    pub(super) gates: Arc<[Arc<Gate>]>,
}

impl ThreadShare {
    /// The most threads that work here at once, counting the caller's.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Applies `work` to each job, in the environment for guests, and returns the results in order.
    pub fn map<J: Send, R: Send>(
        &self,
        jobs: Vec<J>,
        work: impl Fn(J) -> R + Send + Sync,
    ) -> Vec<R> {
        if jobs.len() <= 1 || self.width == 1 {
            return map_here(jobs, work);
        }
        with_guest_environment(|| {
            Queue::scoped(self, work, |queue| {
                queue.extend(jobs);
                std::iter::from_fn(|| queue.pop()).collect()
            })
        })
    }

    /// A share that no worker can join.
    pub fn without_workers(&self) -> Self {
        Self { width: 1, gates: [Arc::new(Gate::new(0))].into(), ..self.clone() }
    }

    /// Runs `work` with a part of this share, of `width` threads, once its `gate` has room. Threads
    /// only ever wait on their way to a smaller share, so those inside always get on.
    pub fn narrowed<T>(&self, gate: Arc<Gate>, width: usize, work: impl FnOnce(Self) -> T) -> T {
        struct Leave<'a>(&'a [Arc<Gate>]);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                Gate::leave_all(self.0);
            }
        }

        let entered = gate.left.wait_while(lock(&gate.room), |room| *room == 0);
        *entered.unwrap_or_else(PoisonError::into_inner) -= 1;
        let _leave = Leave(std::slice::from_ref(&gate));
        let gates = self.gates.iter().chain([&gate]).cloned().collect();
        work(Self { scheduler: Arc::clone(&self.scheduler), width, gates })
    }
}
