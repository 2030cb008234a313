//! A program's way to the threads, for work of its own such as whole chunks.

use crate::base::pool::{Queue, ThreadShare};
use crate::capabilities::Context;
use crate::capabilities::resources::Grant;

/// A share of a runtime's threads. Its jobs run under the grant that was in force when it was made.
pub struct PoolHandle {
    grant: Grant,
    threads: ThreadShare,
}

impl PoolHandle {
    /// Only the caller may call MPI, so the jobs of a tree that `is_collective` stay on its thread.
    pub(crate) fn new(context: &Context, is_collective: bool) -> Self {
        let threads =
            if is_collective { context.threads.without_workers() } else { context.threads.clone() };
        Self { grant: context.grant.clone(), threads }
    }

    /// Lends `body` a queue.
    pub fn with_queue<'a, J: Send + 'a, R: Send + 'a, T>(
        &self,
        work: impl Fn(J) -> R + Send + Sync + 'a,
        body: impl FnOnce(&mut Queue<'a, J, R>) -> T,
    ) -> T {
        Queue::scoped(&self.threads, self.under_grant(work), body)
    }

    /// A queue to keep.
    pub fn queue<J: Send + 'static, R: Send + 'static>(
        &self,
        work: impl Fn(J) -> R + Send + Sync + 'static,
    ) -> Queue<'static, J, R> {
        Queue::owned(&self.threads, self.under_grant(work))
    }

    /// The most threads that may work at once.
    pub fn width(&self) -> usize {
        self.threads.width()
    }

    /// Makes `work` fit to run on any thread.
    pub fn under_grant<J, R, F: Fn(J) -> R>(&self, work: F) -> impl Fn(J) -> R + use<J, R, F> {
        let grant = self.grant.clone();
        move |job| grant.apply(|| work(job))
    }
}
