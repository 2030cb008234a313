//! A leader, and the ranks that serve it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use h5zwasm_format::{Error, ErrorKind, Result};

use super::job::{Job, NodeCache};
use super::{Communicator, Server, Session, Setup, Splits, in_step};
use crate::base::counters::Counter;
use crate::base::{lock, log};
use crate::capabilities::resources::is_within;
use crate::sandbox::Request;

/// The leader waits so long for the others to start serving. They may be waiting for it instead.
const PATIENCE: Duration = Duration::from_secs(10);
/// As the count of worker groups in a header, this ends the service.
const STOP: usize = 0;

/// The ranks of one communicator. Rank 0 leads.
pub struct Group {
    pub(super) rank: usize,
    pub(super) size: usize,
    /// None once this rank has left, or the communicator has failed.
    link: Mutex<Option<Arc<dyn Communicator>>>,
    has_waited: AtomicBool,
    has_met: AtomicBool,
    /// Whether a call is under way, so that its children can't start another on the same ranks.
    pub(super) is_busy: AtomicBool,
    /// This rank's worker group, by the count of them.
    parts: Mutex<HashMap<usize, Arc<Group>>>,
    nodes: NodeCache,
}

impl std::fmt::Debug for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "rank {} of {}", self.rank, self.size)
    }
}

impl Group {
    /// Every rank must [`Self::leave`] it in the end.
    pub fn new(communicator: Box<dyn Communicator>) -> Arc<Self> {
        let (rank, size) = communicator.place();
        Arc::new(Self {
            rank,
            size,
            link: Mutex::new(Some(communicator.into())),
            has_waited: AtomicBool::new(false),
            has_met: AtomicBool::new(false),
            is_busy: AtomicBool::new(false),
            parts: Mutex::default(),
            nodes: NodeCache::default(),
        })
    }

    /// How many ranks it has.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether this is the rank that runs pipelines.
    pub fn is_leader(&self) -> bool {
        self.rank == 0
    }

    /// Whether this thread can still lead, serve or leave.
    pub fn is_usable(&self) -> bool {
        lock(&self.link).as_ref().is_some_and(|link| link.is_usable())
    }

    /// Leaves the group. Until then, `server` makes the leader's calls here.
    pub(crate) fn leave_with(self: &Arc<Self>, server: &Arc<dyn Server>) -> Result<()> {
        if !self.is_usable() {
            return Ok(());
        }
        let result = self.meet(None).and_then(|_| match self.is_leader() {
            true => self.dismiss(),
            false => self.serve(server),
        });
        self.close();
        result
    }

    fn close(&self) {
        std::mem::take(&mut *lock(&self.parts)).values().for_each(|part| part.close());
        self.nodes.clear();
        *lock(&self.link) = None;
    }

    pub(crate) fn can_lead(&self) -> bool {
        self.is_leader() && self.size > 1 && !self.is_busy.load(Relaxed) && self.is_usable()
    }

    /// Whether the other ranks serve this leader. Only the first time does it wait for them.
    pub(crate) fn is_served(&self) -> Result<bool> {
        let patience = if self.has_waited.swap(true, Relaxed) { Duration::ZERO } else { PATIENCE };
        let is_served = self.meet(Some(patience))?;
        if !is_served {
            let message = "the other ranks of this group are not serving, so its leader compresses \
                           alone until they are. The bytes are the same";
            log::warn_once("serve", message);
        }
        Ok(is_served)
    }

    /// Starts a call on all ranks, once the group [is served](Self::is_served).
    pub(crate) fn start_collective_call(
        self: &Arc<Self>,
        server: &Arc<dyn Server>,
        mut splits: Splits,
        setup: &Setup,
        request: &Request,
    ) -> Result<Session> {
        let above = splits.iter().filter(|(path, _)| is_within(&setup.path, path));
        let count = above.max_by_key(|(path, _)| path.len()).map_or(self.size, |split| split.1);
        splits.retain(|(path, _)| *path != setup.path && is_within(path, &setup.path));

        let (count, mut body) = (count.min(self.size), Job::write(setup, &splits, request));
        self.header([count, body.len()])?;
        self.broadcast(0, &mut body)?;
        Session::start(server, self, count, splits)
    }

    pub(super) fn dismiss(&self) -> Result<()> {
        self.header([STOP, 0]).map(drop)
    }

    /// Takes part in the leader's calls until it dismisses the group.
    pub(super) fn serve(self: &Arc<Self>, server: &Arc<dyn Server>) -> Result<()> {
        while let [count @ (1..), len] = self.header([0; 2])? {
            let mut body = vec![0; len];
            self.broadcast(0, &mut body)?;
            let job = Job::read(&body);
            let splits = job.as_ref().map(|job| job.splits.clone()).unwrap_or_default();
            let session = Arc::new(Session::start(server, self, count, splits)?);
            let result = in_step(|| server.run(&job?, &self.nodes, &session));
            if let Err(error) = session.finish(result) {
                let message = format_args!("a collective compressor has failed: {error}");
                log::warn_once(&error.to_string(), message);
            }
        }
        Ok(())
    }

    /// This rank's worker group, of `count`. The first call for a count is collective.
    pub(super) fn part(&self, count: usize) -> Result<Arc<Self>> {
        if let Some(part) = lock(&self.parts).get(&count) {
            return Ok(Arc::clone(part));
        }
        let part = Self::new(self.call(0, |link| link.split(self.rank * count / self.size))?);
        part.has_met.store(true, Relaxed);
        lock(&self.parts).insert(count, Arc::clone(&part));
        Ok(part)
    }

    fn meet(&self, patience: Option<Duration>) -> Result<bool> {
        if !self.has_met.load(Relaxed) {
            self.has_met.store(self.call(0, |link| link.meet(patience))?, Relaxed);
        }
        Ok(self.has_met.load(Relaxed))
    }

    /// The leader's two numbers.
    pub(super) fn header(&self, numbers: [usize; 2]) -> Result<[usize; 2]> {
        let mut bytes = numbers.map(|number| (number as u64).to_le_bytes());
        self.broadcast(0, bytes.as_flattened_mut())?;
        Ok(bytes.map(|bytes| u64::from_le_bytes(bytes) as usize))
    }

    pub(super) fn broadcast(&self, root: usize, data: &mut [u8]) -> Result<()> {
        self.call(data.len(), |link| link.broadcast(root, data))
    }

    pub(super) fn all_gather(&self, own: &[u8], lens: &[usize]) -> Result<Vec<u8>> {
        let mut all = vec![0; lens.iter().sum()];
        self.call(all.len(), |link| link.all_gather(own, lens, &mut all)).map(|()| all)
    }

    /// After a failure the ranks may be out of step, so the communicator is never used again.
    fn call<T>(
        &self,
        bytes: usize,
        work: impl FnOnce(&dyn Communicator) -> Result<T>,
    ) -> Result<T> {
        let link = lock(&self.link).clone();
        let link =
            link.ok_or_else(|| Error::new(ErrorKind::Io, "the group's communicator has failed"))?;
        Counter::named("mpi.collectives").add(1);
        Counter::named("mpi.bytes").add(bytes);
        work(&*link).inspect_err(|_| *lock(&self.link) = None)
    }
}
