//! A caller's way to the threads, for work of its own.

use std::sync::Arc;

use super::{Queue, Share};
use crate::Runtime;

/// A share of a runtime's threads. It stays with the resources that were in force when it was made.
pub struct Crew {
    pub(crate) runtime: Runtime,
    pub(crate) share: Arc<Share>,
}

impl Crew {
    /// Lends `body` a queue.
    pub fn with_queue<'a, J: Send + 'a, R: Send + 'a, T>(
        &self,
        work: impl Fn(J) -> R + Send + Sync + 'a,
        body: impl FnOnce(&mut Queue<'a, J, R>) -> T,
    ) -> T {
        Queue::scoped(&self.runtime.0.pool, &self.share, work, body)
    }

    /// A queue to keep.
    pub fn queue<J: Send + 'static, R: Send + 'static>(
        &self,
        work: impl Fn(J) -> R + Send + Sync + 'static,
    ) -> Queue<'static, J, R> {
        Queue::owned(&self.runtime.0.pool, &self.share, work)
    }
}
