//! The threads that one pipeline of a tree may use.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use h5zwasm_format::{Error, Spec};

use crate::base::lock;
use crate::ranks::Ranks;
use crate::resources::Grant;

scoped_tls::scoped_thread_local!(static CURRENT: Arc<Share>);

/// Counts the threads in one place.
pub(crate) struct Gate {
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

#[derive(Clone)]
pub(crate) struct Share {
    pub grant: Grant,
    /// The spec at the root of the tree.
    pub root: Arc<str>,
    /// The most threads that work here at once.
    pub width: usize,
    /// Those that a worker must pass, from the root down. At the root they don't count the
    /// program's own threads, which never wait.
    pub gates: Vec<Arc<Gate>>,
    /// The worker group that a collective parent has handed down, in place of the grant's ranks.
    pub ranks: Option<Ranks>,
    /// Where a child that has stored a block raw leaves the cause, for the root to report.
    pub failure: Arc<Mutex<Option<Error>>>,
}

impl Share {
    /// That of the pipeline which this thread is working for.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.is_set().then(|| CURRENT.with(Arc::clone))
    }

    pub fn apply<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        CURRENT.set(self, work)
    }

    /// Whether this thread could lead a group somewhere in this tree.
    pub fn can_lead(&self) -> bool {
        self.ranks
            .as_ref()
            .map_or_else(|| self.grant.can_lead(&self.root), |it| it.group.can_lead())
    }

    /// A share that no worker can join.
    pub fn without_workers(&self) -> Arc<Self> {
        Arc::new(Self { width: 1, gates: vec![Arc::new(Gate::new(0))], ..self.clone() })
    }

    /// Runs `work` in the share of a nested pipeline, once there is room. Threads only ever wait on
    /// their way down the tree, so those inside always get on.
    pub fn within_child<T>(
        self: &Arc<Self>,
        path: &str,
        spec: &Spec,
        work: impl FnOnce(&Arc<Self>) -> T,
    ) -> T {
        struct Leave<'a>(&'a [Arc<Gate>]);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                Gate::leave_all(self.0);
            }
        }

        let width = self.grant.chain_width(&self.root, path, spec, self.width);
        if width == self.width {
            return self.apply(|| work(self));
        }
        let gate = self.grant.gate(&self.root, path, width);
        let entered = gate.left.wait_while(lock(&gate.room), |room| *room == 0);
        *entered.unwrap_or_else(PoisonError::into_inner) -= 1;
        let _leave = Leave(std::slice::from_ref(&gate));
        let gates = self.gates.iter().chain([&gate]).cloned().collect();
        let child = Arc::new(Self { width, gates, ..Self::clone(self) });
        child.apply(|| work(&child))
    }
}
