//! The resources of one call, as they pass down a tree of pipelines.

use std::num::NonZero;
use std::sync::{Arc, Mutex};

use h5zwasm_format::{Error, Spec};

use super::cuda::Named;
use super::mpi::Ranks;
use super::resources::{Grant, Resources};
use crate::base::lock;
use crate::base::pool::{Pool, ThreadShare};

/// A runtime's threads, and the grant that holds for threads which apply none of their own.
pub struct Grants {
    pool: Pool,
    /// How many threads work on a call unless a grant says.
    pub default_threads: NonZero<usize>,
    /// The compressors to which the environment grants devices.
    named: Arc<Named>,
    general: Mutex<Grant>,
}

impl Grants {
    pub fn new(default_threads: NonZero<usize>, named: Named) -> Self {
        let named = Arc::new(named);
        let general = Mutex::new(Grant::new(Resources::default(), (default_threads, &named), None));
        Self { pool: Pool::default(), default_threads, named, general }
    }

    pub fn make(&self, resources: Resources) -> Grant {
        Grant::new(resources, (self.default_threads, &self.named), Some(&self.in_force()))
    }

    pub fn set(&self, grant: Grant) {
        *lock(&self.general) = grant;
    }

    /// The grant that holds for this thread.
    pub fn in_force(&self) -> Grant {
        Grant::current().unwrap_or_else(|| lock(&self.general).clone())
    }

    /// The context for a call of the pipeline at the root of a tree. `root` is the spec as text.
    pub fn context(&self, root: &Arc<str>, spec: &Spec) -> Arc<Context> {
        let grant = self.in_force();
        let threads = grant.root_share(&self.pool, root, spec);
        Context::new(grant, Arc::clone(root), threads)
    }

    /// The context for a stage that runs with nothing above it, on a rank that serves.
    pub fn context_at(&self, spec: &Spec, path: &str) -> Arc<Context> {
        let grant = self.in_force();
        let threads = grant.share_at(&self.pool, spec, path);
        Context::new(grant, spec.to_string().into(), threads)
    }
}

/// What one pipeline of a tree may use during one call.
#[derive(Clone)]
pub struct Context {
    pub grant: Grant,
    /// The spec at the root of the tree.
    pub root: Arc<str>,
    pub threads: ThreadShare,
    /// The worker group that a collective parent has handed down, in place of the grant's ranks.
    pub ranks: Option<Ranks>,
    /// Where a child that has stored a block raw leaves the cause, for the root to report.
    pub failure: Arc<Mutex<Option<Error>>>,
}

impl Context {
    fn new(grant: Grant, root: Arc<str>, threads: ThreadShare) -> Arc<Self> {
        Arc::new(Self { grant, root, threads, ranks: None, failure: Arc::default() })
    }

    /// Whether this thread could lead a group of ranks somewhere in this tree.
    pub fn can_lead(&self) -> bool {
        self.ranks
            .as_ref()
            .map_or_else(|| self.grant.can_lead(&self.root), |it| it.group.can_lead())
    }

    /// Runs `work` in the context of the nested pipeline at `path`, once that has room for this
    /// thread.
    pub fn within_child<T>(
        self: &Arc<Self>,
        path: &str,
        spec: &Spec,
        work: impl FnOnce(&Arc<Self>) -> T,
    ) -> T {
        let width = self.grant.chain_width(&self.root, path, spec, self.threads.width());
        if width == self.threads.width() {
            return work(self);
        }
        let gate = self.grant.gate(&self.root, path, width);
        self.threads
            .narrowed(gate, width, |threads| work(&Arc::new(Self { threads, ..Self::clone(self) })))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn nested_work_stays_within_every_share() {
        for (total, part) in [(1, 1), (2, 1), (3, 2), (8, 3), (8, 8)] {
            let grants = Grants::new(NonZero::new(total).unwrap(), Named::default());
            let mut resources = Resources::default();
            resources.set(None, "/x/a:pressio:nthreads", Some(&part.to_string())).unwrap();
            grants.set(grants.make(resources));
            let top = grants.context(&"x(a=[y])".into(), &"x(a=[y])".parse().unwrap());

            let (threads, inside, most) =
                (Mutex::new(HashSet::new()), AtomicUsize::new(0), AtomicUsize::new(0));
            let leaf = |()| {
                lock(&threads).insert(thread::current().id());
                most.fetch_max(inside.fetch_add(1, SeqCst) + 1, SeqCst);
                thread::sleep(Duration::from_micros(200));
                inside.fetch_sub(1, SeqCst);
            };
            let child = |()| {
                top.within_child("/x/a", &"y".parse().unwrap(), |it| {
                    it.threads.map(vec![(); 4], leaf)
                })
            };
            top.threads.map(vec![(); 6], |()| top.threads.map(vec![(); 5], child));
            assert!(lock(&threads).len() <= total, "{total} {part}");
            assert!(most.into_inner() <= part, "{total} {part}");
        }
    }
}
