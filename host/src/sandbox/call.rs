//! The state of one call of a compressor that imports host functions, and the caps on their use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use h5zwasm_format::frame::max_stream_len;
use h5zwasm_format::{Error, ErrorKind, Layout, Result};
use h5zwasm_platform::process::thread_cpu_time;
use h5zwasm_platform::with_room_for_guest;
use wasmtime::ensure;

use super::imports::{Caller, Imports};
use super::instances::{Call, Instances};
use crate::base::Direction;

const MAX_JOBS: usize = 4096;
const MAX_DEPTH: usize = 4;
/// Where a guest has a deadline, its jobs together get so many times the CPU time of one call.
const JOBS_TIME: u32 = 16;

/// What a guest may use during one call.
pub struct CallContext {
    pub imports: Imports,
    /// The guest's other instances, which run its jobs.
    siblings: Arc<Instances>,
    direction: Direction,
    block_len: usize,
    depth: usize,
}

impl CallContext {
    /// There is none unless the call has a caller, and the compressor imports host functions.
    pub fn new(instances: &Arc<Instances>, call: Call) -> Option<Self> {
        let Call { direction, block_len, depth, .. } = call;
        let imports = call.caller.filter(|_| instances.linked.borrows)?.imports();
        Some(Self { imports, siblings: Arc::clone(instances), direction, block_len, depth })
    }

    /// The most that a guest may pass in one go, and that a child's block may have.
    pub fn max_bytes(&self) -> usize {
        max_stream_len(self.block_len)
    }

    /// A trusted guest has a deadline only for the sake of other ranks. Whether a long search ends
    /// must not depend on how much of it falls to this thread.
    pub fn discount(&self) -> u32 {
        if self.siblings.is_trusted { JOBS_TIME } else { 1 }
    }

    pub fn check_child_block(&self, layout: &Layout) -> Result<()> {
        if layout.byte_len() > self.max_bytes() {
            return Err(Error::invalid(
                "a child's block may be at most 8 times as large as its parent's",
            ));
        }
        Ok(())
    }

    /// Runs the guest's jobs, each on an instance of its own.
    pub fn run_all(
        &self,
        shared: &[u8],
        jobs: Vec<Vec<u8>>,
    ) -> wasmtime::Result<Vec<Result<Vec<u8>>>> {
        ensure!(
            jobs.len() <= MAX_JOBS,
            "it asked for {} jobs at once, and the limit is {MAX_JOBS}",
            jobs.len()
        );
        ensure!(self.depth < MAX_DEPTH, "its jobs nest more than {MAX_DEPTH} deep");
        let Some(worker) = &self.siblings.linked.worker else {
            wasmtime::bail!("it calls run-all, but exports no h5zwasm:threads/worker")
        };
        let Self { direction, block_len, .. } = *self;
        let time = self
            .siblings
            .clock
            .as_ref()
            .map(|clock| clock.allowance(block_len).saturating_mul(JOBS_TIME));
        // Whatever ends the caller too.
        let (fatal, bytes, nanoseconds) =
            (OnceLock::new(), AtomicUsize::new(0), AtomicUsize::new(0));

        let run = |job: Vec<u8>, caller: &dyn Caller| {
            let call = Call { depth: self.depth + 1, ..Call::new(direction, block_len).by(caller) };
            fatal.get().cloned().map_or(Ok(()), Err)?;
            let start = time.map(|_| thread_cpu_time());
            let result: Result<Vec<u8>> = with_room_for_guest(|| {
                self.siblings.call(call, |exports, store| {
                    let run = exports.all.get_typed_func::<_, (_,)>(&mut *store, worker)?;
                    Ok(run.call(store, (shared, &job[..]))?.0)
                })
            });
            let add = |total: &AtomicUsize, more: usize| total.fetch_add(more, Relaxed) + more;
            let spent = start.map(|start| {
                add(&nanoseconds, thread_cpu_time().saturating_sub(start).as_nanos() as usize)
            });
            let error = match &result {
                Err(error) if error.kind() == ErrorKind::Timeout => error.clone(),
                Ok(output) if add(&bytes, output.len()) > call.memory() => {
                    Error::failed("its jobs' results would not fit into its memory")
                }
                _ if spent.map(|spent| Duration::from_nanos(spent as u64)) > time => Error::new(
                    ErrorKind::Timeout,
                    "its jobs exceeded their time limit (H5ZWASM_TIMEOUT sets another)",
                ),
                _ => return result,
            };
            Err(fatal.get_or_init(|| error).clone())
        };
        let results = self.imports.threads.run_all(jobs, &run);
        fatal.into_inner().map_or(Ok(results), |error| Err(error.into()))
    }
}
