//! MPI: running a collective compressor on a group of ranks.
//!
//! HDF5 calls a filter a different number of times on each rank, so only a group's leader runs
//! pipelines. When it meets a collective stage, it sends that one call to the others, which serve.

mod group;
mod job;
mod session;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use h5zwasm_format::{Error, Result};

use super::StageCall;
use crate::sandbox::imports::{self, Alone};
pub use group::Group;
pub(crate) use job::{Job, NodeCache, Setup};
pub(crate) use session::Session;

/// A private communicator, such as a duplicate of an MPI one. A rank that waits in it should sleep.
pub trait Communicator: Send + Sync {
    /// This rank's number, and the count of all.
    fn place(&self) -> (usize, usize);
    /// Whether this thread may call the functions below now.
    fn is_usable(&self) -> bool;
    /// Whether all ranks have called this. It waits that long for them, or else for ever.
    fn meet(&self, patience: Option<Duration>) -> Result<bool>;
    /// Overwrites `data` with that of `root`, which is as long.
    fn broadcast(&self, root: usize, data: &mut [u8]) -> Result<()>;
    /// Fills `all` with each rank's `own`, whose lengths are `lens`. Together they are under 2 GiB.
    fn all_gather(&self, own: &[u8], lens: &[usize], all: &mut [u8]) -> Result<()>;
    /// The ranks that pass the same `color`, in their order.
    fn split(&self, color: usize) -> Result<Box<dyn Communicator>>;
}

/// Makes the leader's calls on a rank that serves. The layer above knows how to run a stage.
pub(crate) trait Server: Send + Sync {
    fn run(&self, job: &Job, nodes: &NodeCache, session: &Arc<Session>) -> Result<()>;
}

pub(super) fn host_functions(call: &StageCall) -> Box<dyn imports::Ranks> {
    match &call.session {
        Some(session) => Box::new(Arc::clone(session)),
        None => Box::new(Alone),
    }
}

/// The ranks that a node of the tree may use.
#[derive(Clone)]
pub(crate) struct Ranks {
    pub group: Arc<Group>,
    pub splits: Splits,
}

/// The leader's counts of worker groups, by path. Of two for one path, the later counts.
pub(crate) type Splits = Vec<(String, usize)>;

/// Makes an error of a panic, after which this rank must still take its steps with the others.
fn in_step<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(bug()))
}

fn bug() -> Error {
    Error::failed("a bug in h5zwasm")
}
