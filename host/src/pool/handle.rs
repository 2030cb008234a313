//! A caller's way to the threads, for work of its own.

use std::sync::Arc;

use super::{Queue, Share};
use crate::Runtime;

/// A share of a runtime's threads. It stays with the resources that were in force when it was made.
pub struct PoolHandle {
    pub(crate) runtime: Runtime,
    pub(crate) share: Arc<Share>,
    /// Only the caller may call MPI, so a collective tree's jobs stay with it.
    pub(crate) is_collective: bool,
}

impl PoolHandle {
    /// Lends `body` a queue.
    pub fn with_queue<'a, J: Send + 'a, R: Send + 'a, T>(
        &self,
        work: impl Fn(J) -> R + Send + Sync + 'a,
        body: impl FnOnce(&mut Queue<'a, J, R>) -> T,
    ) -> T {
        Queue::scoped(&self.runtime.0.pool, &self.queues_share(), self.within_share(work), body)
    }

    /// A queue to keep.
    pub fn queue<J: Send + 'static, R: Send + 'static>(
        &self,
        work: impl Fn(J) -> R + Send + Sync + 'static,
    ) -> Queue<'static, J, R> {
        Queue::owned(&self.runtime.0.pool, &self.queues_share(), self.within_share(work))
    }

    fn queues_share(&self) -> Arc<Share> {
        if self.is_collective { self.share.without_workers() } else { Arc::clone(&self.share) }
    }

    fn within_share<J, R, F: Fn(J) -> R>(&self, work: F) -> impl Fn(J) -> R + use<J, R, F> {
        let share = Arc::clone(&self.share);
        move |job| share.apply(|| work(job))
    }
}
