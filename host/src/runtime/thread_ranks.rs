//! Ranks that are threads of one process, so that a compressor can be checked where there is no
//! MPI.

use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use h5zwasm_format::{Error, Result};
use h5zwasm_platform::THREAD_STACK;
use h5zwasm_platform::thread::spawn;

use crate::base::lock;
use crate::capabilities::mpi::{Communicator, Group};
use crate::capabilities::resources::Resources;
use crate::runtime::Runtime;

/// Runs `work` as the leader of `size` ranks, which form `worker_groups`.
pub fn on_ranks<T>(
    runtime: &Runtime,
    size: usize,
    worker_groups: usize,
    work: impl FnOnce() -> T,
) -> Result<T> {
    let rendezvous = Rendezvous::new(size);
    let group = |rank| Group::new(Box::new(Seat { rendezvous: Arc::clone(&rendezvous), rank }));
    let (leader, mut resources) = (group(0), Resources::default());
    resources.set_with(None, "distributed:mpi_comm", Some(""), |_| Ok(Arc::clone(&leader)))?;
    resources.set(None, "distributed:n_worker_groups", Some(&worker_groups.to_string()))?;
    let grant = runtime.grant(resources)?;
    // If one fails to start, those before it wait for ever, so nothing waits for them.
    for rank in 1..size {
        let (group, runtime) = (group(rank), runtime.clone());
        spawn("h5zwasm-rank", THREAD_STACK, move || group.leave(&runtime))
            .map_err(Error::unavailable)?;
    }
    let result = grant.apply(work);
    leader.leave(runtime).map(|()| result)
}

struct Rendezvous {
    barrier: Barrier,
    posts: Mutex<Vec<Post>>,
}

/// What a rank has brought, and the rendezvous that it has opened for a split.
type Post = (Vec<u8>, Option<Arc<Rendezvous>>);

impl Rendezvous {
    fn new(size: usize) -> Arc<Self> {
        Arc::new(Self {
            barrier: Barrier::new(size),
            posts: Mutex::new(vec![(vec![], None); size]),
        })
    }
}

struct Seat {
    rendezvous: Arc<Rendezvous>,
    rank: usize,
}

impl Seat {
    fn exchange(
        &self,
        bytes: &[u8],
        rendezvous: Option<Arc<Rendezvous>>,
    ) -> Vec<(Vec<u8>, Option<Arc<Rendezvous>>)> {
        lock(&self.rendezvous.posts)[self.rank] = (bytes.into(), rendezvous);
        self.rendezvous.barrier.wait();
        let all = lock(&self.rendezvous.posts).clone();
        self.rendezvous.barrier.wait();
        all
    }
}

impl Communicator for Seat {
    fn place(&self) -> (usize, usize) {
        (self.rank, lock(&self.rendezvous.posts).len())
    }

    fn is_usable(&self) -> bool {
        true
    }

    fn meet(&self, _: Option<Duration>) -> Result<bool> {
        self.rendezvous.barrier.wait();
        Ok(true)
    }

    fn broadcast(&self, root: usize, data: &mut [u8]) -> Result<()> {
        let all = self.exchange(if self.rank == root { data } else { &[] }, None);
        data.copy_from_slice(&all[root].0);
        Ok(())
    }

    fn all_gather(&self, own: &[u8], _: &[usize], all: &mut [u8]) -> Result<()> {
        let parts: Vec<_> = self.exchange(own, None).into_iter().map(|part| part.0).collect();
        all.copy_from_slice(&parts.concat());
        Ok(())
    }

    fn split(&self, color: usize) -> Result<Box<dyn Communicator>> {
        let color = color.to_le_bytes();
        let all = (0..).zip(self.exchange(&color, None));
        let peers: Vec<usize> = all.filter(|(_, it)| it.0 == color).map(|(rank, _)| rank).collect();
        let rendezvous =
            self.exchange(&[], Some(Rendezvous::new(peers.len()))).swap_remove(peers[0]).1;
        let rank = peers.partition_point(|peer| *peer < self.rank);
        Ok(Box::new(Self { rendezvous: rendezvous.expect("each rank has brought one"), rank }))
    }
}
