//! Threads: a compressor's jobs run on its stage's share of the pool.

mod handle;

use h5zwasm_format::Result;
use h5zwasm_platform::process::can_reserve;

use super::StageCall;
use crate::base::Direction;
use crate::base::pool::map_here;
use crate::sandbox::imports::{RunJob, Threads};
pub use handle::PoolHandle;

/// The most threads that can be asked for.
pub const MAX_THREADS: usize = 1024;
/// The address space that a thread comes to need: stack, `malloc` arena and a few instances.
const THREAD_ADDRESS_SPACE: usize = 512 << 20;

/// As many of `threads` as the address space has room for.
pub fn affordable(mut threads: usize) -> usize {
    while threads > 1 && !can_reserve(threads.saturating_mul(THREAD_ADDRESS_SPACE)) {
        threads = threads * 3 / 4;
    }
    threads
}

pub(super) fn host_functions(call: &StageCall) -> Box<dyn Threads> {
    Box::new(HostFunctions {
        job: StageCall { session: None, ..call.clone() },
        may_lead: call.session.is_none() && call.direction == Direction::Encode,
    })
}

struct HostFunctions {
    /// The call that each job is. It has no part in a collective call of the guest that starts it.
    job: StageCall,
    /// Whether a child that a job runs could start a collective call.
    may_lead: bool,
}

impl Threads for HostFunctions {
    fn width(&self) -> usize {
        self.job.context.threads.width()
    }

    fn run_all(&self, jobs: Vec<Vec<u8>>, run: &RunJob) -> Vec<Result<Vec<u8>>> {
        let (StageCall { node, context, .. }, run) = (&self.job, |job| run(job, &self.job));
        // Only this thread may call MPI.
        match self.may_lead && node.may_lead_ranks(context) {
            true => map_here(jobs, run),
            false => context.threads.map(jobs, run),
        }
    }
}
