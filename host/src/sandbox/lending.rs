//! The host functions by which a compressor uses threads and its child pipelines.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use h5zwasm_format::frame::max_stream_len;
use h5zwasm_format::wire::crc32c;
use h5zwasm_format::{Error, ErrorKind, Layout, Result};
use h5zwasm_platform::process::thread_cpu_time;
use h5zwasm_platform::with_room_for_guest;
use wasmtime::ensure;

use super::instance::StoreState;
use super::instances::{Call, Instances};
use super::wit::{self, GuestError, Options, Value, children};
use super::{Planned, Request};
use crate::OptionInfo;
use crate::base::Direction;
use crate::cuda::{Device, Owner};
use crate::info::Domain;
use crate::pool::{Pool, Share};
use crate::ranks::{Ranks, Session};

const MAX_JOBS: usize = 4096;
const MAX_DEPTH: usize = 4;
/// Where a guest has a deadline, its jobs together get so many times the CPU time of one call.
const JOBS_TIME: u32 = 16;

/// What stands behind one stage of a pipeline.
pub(crate) trait StageServices: Send + Sync {
    /// The pool, and this stage's share of it.
    fn threads(&self) -> (&Pool, Arc<Share>);
    /// Whether this thread may come to lead a group beneath this stage, so that jobs must stay here.
    fn is_collective(&self) -> bool;
    /// Starts a call of this stage on its ranks, if this thread leads any.
    fn start_collective_call(&self, request: &Request) -> Result<Option<Session>>;
    /// The CUDA devices that this stage is granted, and that work.
    fn devices(&self) -> Vec<&'static Device>;
    /// An option of a child's first stage.
    fn option(&self, child: &str, name: &str) -> Result<Option<OptionInfo>>;
    fn plan(&self, child: &str, overrides: &Options, input: Layout) -> Result<Planned>;
    fn encode(
        &self,
        child: &str,
        overrides: &Options,
        input: Layout,
        data: &[u8],
    ) -> Result<Vec<u8>>;
    fn decode(&self, child: &str, output: Layout, frame: &[u8]) -> Result<Vec<u8>>;
}

/// What a guest may use during one call.
pub struct CallContext {
    services: Arc<dyn StageServices>,
    siblings: Arc<Instances>,
    session: Option<Arc<Session>>,
    direction: Direction,
    block_len: usize,
    depth: usize,
    owner: Option<Owner>,
    /// Looked up once, so that their numbers hold throughout the call.
    devices: OnceLock<Vec<&'static Device>>,
}

type Answer<T> = wasmtime::Result<Result<T, GuestError>>;

impl CallContext {
    pub fn new(instances: &Arc<Instances>, call: Call) -> Option<Self> {
        let Call { direction, block_len, depth, owner, .. } = call;
        let services = Arc::clone(call.services.filter(|_| instances.linked.borrows)?);
        Some(Self {
            services,
            siblings: Arc::clone(instances),
            session: call.session.cloned(),
            direction,
            block_len,
            depth,
            owner,
            devices: OnceLock::new(),
        })
    }

    /// The most that a guest may pass in one go, and that a child's block may have.
    pub fn max_bytes(&self) -> usize {
        max_stream_len(self.block_len)
    }

    /// A trusted guest has a deadline only for the sake of other ranks. Whether a long search ends
    /// must not depend on how much of it falls to this thread.
    fn discount(&self) -> u32 {
        if self.siblings.is_trusted { JOBS_TIME } else { 1 }
    }

    /// So reading never reaches ranks, and a file's own decoder can't borrow them through a child.
    fn check_writing(&self) -> Result<()> {
        match self.direction {
            Direction::Encode => Ok(()),
            Direction::Decode => {
                Err(Error::invalid("while it decodes, its children can only decode"))
            }
        }
    }

    fn layout(&self, layout: wit::Layout) -> Result<Layout> {
        let layout = Layout::try_from(layout)?;
        if layout.byte_len() > self.max_bytes() {
            return Err(Error::invalid(
                "a child's block may be at most 8 times as large as its parent's",
            ));
        }
        Ok(layout)
    }

    fn run_all(&self, shared: &[u8], jobs: Vec<Vec<u8>>) -> wasmtime::Result<Vec<Result<Vec<u8>>>> {
        ensure!(
            jobs.len() <= MAX_JOBS,
            "it asked for {} jobs at once, and the limit is {MAX_JOBS}",
            jobs.len()
        );
        ensure!(self.depth < MAX_DEPTH, "its jobs nest more than {MAX_DEPTH} deep");
        let Some(worker) = &self.siblings.linked.worker else {
            wasmtime::bail!("it calls run-all, but exports no h5zwasm:threads/worker")
        };
        let Self { direction, block_len, owner, .. } = *self;
        let call = Call {
            depth: self.depth + 1,
            owner,
            ..Call::new(direction, block_len).with(&self.services)
        };
        let time = self
            .siblings
            .clock
            .as_ref()
            .map(|clock| clock.allowance(block_len).saturating_mul(JOBS_TIME));
        // Whatever ends the caller too.
        let (fatal, bytes, nanoseconds) =
            (OnceLock::new(), AtomicUsize::new(0), AtomicUsize::new(0));

        let run = |job: Vec<u8>| {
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
        let (pool, share) = self.services.threads();
        let may_lead = self.session.is_none() && matches!(direction, Direction::Encode);
        let results = match may_lead && self.services.is_collective() {
            true => Pool::map_here(&share, jobs, run),
            false => pool.map(&share, jobs, run),
        };
        fatal.into_inner().map_or(Ok(results), |error| Err(error.into()))
    }
}

impl StoreState {
    pub fn session(&self) -> Option<&Session> {
        self.context.as_ref()?.session.as_deref()
    }

    pub fn device_owner(&self) -> Option<Owner> {
        self.context.as_ref()?.owner
    }

    pub fn devices(&self) -> &[&'static Device] {
        let context = self.context.as_ref().filter(|context| context.owner.is_some());
        context.map_or(&[], |context| context.devices.get_or_init(|| context.services.devices()))
    }

    fn context(&self) -> wasmtime::Result<&CallContext> {
        self.context
            .as_ref()
            .ok_or_else(|| wasmtime::format_err!("it uses threads or children before `plan`"))
    }

    fn with_child<T>(
        &self,
        layout: wit::Layout,
        work: impl FnOnce(&CallContext, Layout) -> Result<T>,
    ) -> Answer<T> {
        let context = self.context()?;
        let result = context.layout(layout).and_then(|layout| {
            self.discounting(context.discount(), || with_room_for_guest(|| work(context, layout)))
        });
        Ok(result.map_err(Into::into))
    }
}

impl wit::pool::Host for StoreState {
    fn width(&mut self) -> wasmtime::Result<u32> {
        Ok(self.context()?.services.threads().1.width as u32)
    }

    fn run_all(
        &mut self,
        shared: Vec<u8>,
        jobs: Vec<Vec<u8>>,
    ) -> wasmtime::Result<Vec<Result<Vec<u8>, GuestError>>> {
        let context = self.context()?;
        let results = self.discounting(context.discount(), || context.run_all(&shared, jobs))?;
        Ok(results.into_iter().map(|result| result.map_err(Into::into)).collect())
    }
}

impl children::Host for StoreState {
    fn plan(
        &mut self,
        child: String,
        overrides: Options,
        input: wit::Layout,
    ) -> Answer<children::Planned> {
        // A call of `plan` has no block to go by, and a plan allocates none.
        let context = self.context()?;
        let planned = context.check_writing().and(Layout::try_from(input)).and_then(|input| {
            with_room_for_guest(|| context.services.plan(&child, &overrides, input))
        });
        Ok(planned.map_err(Into::into).map(|Planned { traits, block_size, .. }| {
            let more = block_size.map(|size| ("block-size".into(), Value::Int(size as i64)));
            children::Planned { traits, more: more.into_iter().collect() }
        }))
    }

    fn encode(
        &mut self,
        child: String,
        overrides: Options,
        input: wit::Layout,
        data: Vec<u8>,
    ) -> Answer<children::Encoded> {
        self.with_child(input, |context @ CallContext { services, .. }, input| {
            context.check_writing()?;
            let call = crc32c(&[format!("{child} {overrides:?} {input}").as_bytes()]);
            let run = |ranks: Option<Ranks>| {
                let (share, start) = (services.threads().1, Instant::now());
                let ranks = ranks.or_else(|| share.ranks.clone());
                let share = Arc::new(Share { ranks, ..Share::clone(&share) });
                let frame = share.apply(|| services.encode(&child, &overrides, input, &data))?;
                Ok((frame, start.elapsed()))
            };
            let (data, time) = match self.session() {
                Some(session) => session.run_child(call, run),
                None => run(None),
            }?;
            let more = vec![("nanoseconds".into(), Value::Int(time.as_nanos() as i64))];
            Ok(children::Encoded { data, more })
        })
    }

    fn describe_option(&mut self, child: String, name: String) -> Answer<Option<children::Domain>> {
        let domain = |option: OptionInfo| {
            let (kind, limits) = match option.domain {
                Domain::Int(min, max) => ("int", [min, max].map(|it| it.map(Value::Int))),
                Domain::Real(min, max) => ("real", [min, max].map(|it| it.map(Value::Real))),
                Domain::Flag => ("flag", [None, None]),
                Domain::Text(_) => ("text", [None, None]),
                Domain::Pipeline => ("pipeline", [None, None]),
            };
            let more = ["min", "max"]
                .into_iter()
                .zip(limits)
                .filter_map(|(key, it)| Some((key.into(), it?)));
            children::Domain { kind: kind.into(), more: more.collect() }
        };
        Ok(self
            .context()?
            .services
            .option(&child, &name)
            .map(|it| it.map(domain))
            .map_err(Into::into))
    }

    fn decode(&mut self, child: String, output: wit::Layout, data: Vec<u8>) -> Answer<Vec<u8>> {
        self.with_child(output, |context, output| context.services.decode(&child, output, &data))
    }
}
