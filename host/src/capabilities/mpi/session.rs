//! The ranks in one call of a collective compressor.
//!
//! Before each collective, and before returning, they exchange a record of what each is about to
//! do. All see the same records, so a trap or a mismatch ends the call on all at the same point.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, ErrorKind, Result};

use super::{Group, Ranks, Server, Splits, bug, in_step};
use crate::base::counters::Counter;
use crate::sandbox::imports::{self, RankPlace};

const RECORD_LEN: usize = 16;
/// MPI counts in 32 bits.
const MAX_GATHERED: usize = (2 << 30) - 1;
/// The kinds of error that keep their meaning from rank to rank.
const KINDS: [ErrorKind; 4] =
    [ErrorKind::Failed, ErrorKind::Invalid, ErrorKind::Timeout, ErrorKind::Unavailable];

/// What a rank is about to do.
#[derive(Clone, Copy, PartialEq)]
struct NextCall {
    operation: u32,
    /// A broadcast's root, the checksum of a child's arguments, or the kind of a failure.
    detail: u32,
}

const BROADCAST: u32 = 0;
const ALL_GATHER: u32 = 1;
const CHILD: u32 = 2;
const RETURN: u32 = 3;
const FAILURE: u32 = 4;

impl std::fmt::Display for NextCall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.operation {
            BROADCAST => write!(f, "broadcasts from rank {}", self.detail),
            ALL_GATHER => f.write_str("gathers"),
            CHILD => write!(f, "runs a child (call {:08x})", self.detail),
            _ => f.write_str("returns"),
        }
    }
}

/// The next call with the length of its data, or a failure.
type Intent = Result<(NextCall, usize)>;

pub(crate) struct Session {
    server: Arc<dyn Server>,
    group: Arc<Group>,
    worker_groups: usize,
    /// This rank's worker group, if that has others.
    workers: Option<Arc<Group>>,
    /// For the nodes beneath.
    splits: Splits,
    end: OnceLock<Result<()>>,
}

impl Session {
    pub(super) fn start(
        server: &Arc<dyn Server>,
        group: &Arc<Group>,
        worker_groups: usize,
        splits: Splits,
    ) -> Result<Self> {
        let workers =
            (worker_groups < group.size).then(|| group.part(worker_groups)).transpose()?;
        group.is_busy.store(true, Relaxed);
        Counter::named("mpi.calls").add(1);
        Ok(Self {
            server: Arc::clone(server),
            group: Arc::clone(group),
            worker_groups,
            workers: workers.filter(|workers| workers.size > 1),
            splits,
            end: OnceLock::new(),
        })
    }

    /// Runs a child once for the worker group, whose first rank leads the others in that.
    /// `call` is a checksum of the arguments.
    pub fn run_child(
        &self,
        call: u32,
        run: impl FnOnce(Option<Ranks>) -> Result<(Vec<u8>, Duration)>,
    ) -> Result<(Vec<u8>, Duration)> {
        let Some(workers) = &self.workers else { return run(None) };
        self.agree(Ok((NextCall { operation: CHILD, detail: call }, 0)))?;
        let mut result = Ok(Default::default());
        if workers.is_leader() {
            let ranks = Ranks { group: Arc::clone(workers), splits: self.splits.clone() };
            result = in_step(|| run(Some(ranks)));
            workers.dismiss()?;
        } else {
            workers.serve(&self.server)?;
        }
        // An even number stands for a time, and an odd one for a kind of error.
        let (mut bytes, note) = match result {
            Ok((frame, time)) => (frame, 2 * time.as_nanos() as usize),
            Err(error) => (error.to_string().into_bytes(), 2 * code_of(&error) as usize + 1),
        };
        let [len, note] = workers.header([bytes.len(), note])?;
        bytes.resize(len, 0);
        workers.broadcast(0, &mut bytes)?;
        match note % 2 {
            0 => Ok((bytes, Duration::from_nanos(note as u64 / 2))),
            _ => Err(error_from(note as u32 / 2, &bytes)),
        }
    }

    /// Ends the call. It has succeeded only if it has on all ranks.
    pub fn finish<T>(&self, result: Result<T>) -> Result<T> {
        if self.end.get().is_none() {
            let step = |_| (NextCall { operation: RETURN, detail: 0 }, 0);
            let intent = result.as_ref().map(step).map_err(|error| self.own(error.clone()));
            _ = self.end.set(self.agree(intent).map(drop));
        }
        self.group.is_busy.store(false, Relaxed);
        self.end.get().cloned().unwrap_or(Ok(())).and(result)
    }

    fn own(&self, error: Error) -> Error {
        error.within(format_args!("on {:?}", self.group))
    }

    /// Each rank's length, if all mean to take the same step.
    ///
    /// A worker group agrees within itself first, since one of its ranks may be waiting there.
    fn agree(&self, mut intent: Intent) -> Result<Vec<usize>> {
        if let Some(end) = self.end.get() {
            return end.clone().and(Err(Error::failed("the collective call has ended")));
        }
        if let Some(workers) = &self.workers {
            match (exchange(workers, &intent, "in a worker group, "), &intent) {
                (Ok(lens), Ok((NextCall { operation: CHILD, .. }, _))) => return Ok(lens),
                (Ok(_), _) => {}
                (Err(error), _) => intent = Err(error),
            }
        }
        exchange(&self.group, &intent, "").inspect_err(|error| {
            Counter::named("mpi.failures").add(1);
            _ = self.end.set(Err(error.clone()));
        })
    }
}

impl imports::Ranks for Arc<Session> {
    fn place(&self) -> RankPlace {
        let Group { rank, size, .. } = *self.group;
        let worker_groups = self.worker_groups;
        RankPlace { rank, size, worker_group: rank * worker_groups / size, worker_groups }
    }

    fn broadcast(&self, root: u32, mut data: Vec<u8>) -> Result<Vec<u8>> {
        let intent = match root as usize >= self.group.size {
            true => Err(self.own(Error::failed(format_args!("there is no rank {root}")))),
            false => Ok((NextCall { operation: BROADCAST, detail: root }, data.len())),
        };
        data.resize(self.agree(intent)?[root as usize], 0);
        self.group.broadcast(root as usize, &mut data).map(|()| data)
    }

    fn all_gather(&self, data: Vec<u8>, limit: usize) -> Result<Vec<Vec<u8>>> {
        let lens = self.agree(Ok((NextCall { operation: ALL_GATHER, detail: 0 }, data.len())))?;
        if lens.iter().sum::<usize>() > limit.min(MAX_GATHERED) {
            return Err(Error::failed("the ranks' data would not fit into its memory"));
        }
        let all = self.group.all_gather(&data, &lens)?;
        let mut rest = &all[..];
        Ok(lens.iter().map(|len| rest.split_off(..*len).unwrap_or_default().into()).collect())
    }
}

/// A panic in the host must not leave the other ranks waiting.
impl Drop for Session {
    fn drop(&mut self) {
        _ = self.finish::<()>(Err(bug()));
    }
}

fn exchange(group: &Group, intent: &Intent, scope: &str) -> Result<Vec<usize>> {
    let (step, len, mut message) = match intent {
        Ok((step, len)) => (*step, *len, Vec::new()),
        Err(error) => {
            let message = excerpt(&error.to_string(), 2000).into_bytes();
            (NextCall { operation: FAILURE, detail: code_of(error) }, message.len(), message)
        }
    };
    let own = u128::from(step.operation) | u128::from(step.detail) << 32 | (len as u128) << 64;
    let all = group.all_gather(&own.to_le_bytes(), &vec![RECORD_LEN; group.size])?;
    let records = all.as_chunks().0.iter().copied().map(u128::from_le_bytes);
    let (steps, lens): (Vec<_>, Vec<_>) = records
        .map(|it| {
            (NextCall { operation: it as u32, detail: (it >> 32) as u32 }, (it >> 64) as usize)
        })
        .unzip();

    if let Some(rank) = steps.iter().position(|step| step.operation == FAILURE) {
        message.resize(lens[rank], 0);
        group.broadcast(rank, &mut message)?;
        return Err(error_from(steps[rank].detail, &message));
    }
    match steps.iter().position(|step| *step != steps[0]) {
        None => Ok(lens),
        Some(rank) => Err(Error::failed(format_args!(
            "its collective calls don't match: {scope}rank 0 {} while rank {rank} {}",
            steps[0], steps[rank]
        ))),
    }
}

fn code_of(error: &Error) -> u32 {
    KINDS.iter().position(|kind| *kind == error.kind()).unwrap_or(0) as u32
}

fn error_from(code: u32, message: &[u8]) -> Error {
    Error::new(KINDS[code as usize % KINDS.len()], String::from_utf8_lossy(message))
}
