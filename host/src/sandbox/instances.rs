//! The instances of one compressor, which are reused.

use std::sync::{Arc, Mutex};

use h5zwasm_format::{Error, ErrorKind, Result};
use h5zwasm_platform::with_guest_environment;
use wasmtime::Store;

use super::call::CallContext;
use super::deadline::Clock;
use super::imports::Caller;
use super::instance::{Budget, Exports, Instance, StoreState};
use super::link::Linked;
use super::wit::v1 as wit;
use crate::base::idle::{IdleCache, IdleReaper};
use crate::base::log::GuestLog;
use crate::base::{Direction, lock};

/// A call may use this much memory, and `MEMORY_PER_BYTE` more for each byte of its block.
const BASE_MEMORY: usize = 256 << 20;
const MEMORY_PER_BYTE: usize = 16;
const MAX_MEMORY: usize = 4 << 30;
/// Guests never give memory back, so an instance that has grown beyond this is dropped.
const MAX_IDLE_MEMORY: usize = 128 << 20;

/// The circumstances of a call.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub direction: Direction,
    /// The bytes of the block. The caps on memory and time grow with this.
    pub block_len: usize,
    /// Nobody knows how large its result should be, so it may use all the memory that it can.
    pub is_open_ended: bool,
    /// Who answers the guest's calls to the host. `describe` has nobody.
    pub caller: Option<&'a dyn Caller>,
    /// How many calls of `run-all` it is a job of.
    pub depth: usize,
}

impl<'a> Call<'a> {
    pub fn new(direction: Direction, block_len: usize) -> Self {
        Self { direction, block_len, is_open_ended: false, caller: None, depth: 0 }
    }

    pub fn by(self, caller: &'a dyn Caller) -> Self {
        Self { caller: Some(caller), ..self }
    }

    pub fn is_collective(&self) -> bool {
        self.caller.is_some_and(Caller::is_collective)
    }

    pub fn memory(&self) -> usize {
        if self.is_open_ended {
            return MAX_MEMORY;
        }
        MAX_MEMORY.min(BASE_MEMORY + MEMORY_PER_BYTE * self.block_len)
    }
}

struct Idle {
    instance: Instance,
    /// The thread that used it last, in whose cache its memory may still be.
    thread: usize,
    idle_since_last_sweep: bool,
}

pub struct Instances {
    pub linked: Linked,
    pub is_trusted: bool,
    /// A trusted compressor has none, unless it uses ranks.
    pub clock: Option<Arc<Clock>>,
    log: Arc<GuestLog>,
    /// Without a reaper, an instance is replaced only after an error that is reported.
    reaper: Option<&'static IdleReaper>,
    /// Each direction has its own, so that a guest can't pass the check of what it wrote by
    /// remembering its input.
    idle: [Mutex<Vec<Idle>>; 2],
}

impl Instances {
    pub fn new(
        name: &str,
        linked: Linked,
        is_trusted: bool,
        clock: Option<Arc<Clock>>,
    ) -> Arc<Self> {
        let (log, reaper) = (Arc::new(GuestLog::new(name)), IdleReaper::get());
        let instances = Arc::new(Self {
            linked,
            is_trusted,
            clock,
            log,
            reaper: Some(reaper),
            idle: Default::default(),
        });
        reaper.watch(Arc::downgrade(&instances) as _);
        instances
    }

    /// New instances, which are kept however they grow, age or fail.
    pub fn apart(&self) -> Arc<Self> {
        let (linked, clock, log) = (self.linked.clone(), self.clock.clone(), Arc::clone(&self.log));
        Arc::new(Self {
            linked,
            is_trusted: self.is_trusted,
            clock,
            log,
            reaper: None,
            idle: Default::default(),
        })
    }

    /// The bytes of memory that the idle ones hold.
    pub fn memory(&self) -> usize {
        let held = |idle: &Mutex<Vec<Idle>>| {
            lock(idle).iter().map(|it| it.instance.memory()).sum::<usize>()
        };
        self.idle.iter().map(held).sum()
    }

    pub fn discard(&self) {
        self.idle.iter().for_each(|idle| lock(idle).clear());
    }

    pub fn call<T>(
        self: &Arc<Self>,
        call: Call,
        mut function: impl FnMut(
            &Exports,
            &mut Store<StoreState>,
        ) -> wasmtime::Result<Result<T, wit::GuestError>>,
    ) -> Result<T> {
        let time = self.clock.as_ref().map(|clock| clock.allowance(call.block_len));
        let (budget, idle) =
            (Budget { memory: call.memory(), time }, &self.idle[call.direction as usize]);
        let lenient = self.reaper.is_some();
        let mut call_on = |mut instance: Instance| {
            let answer = instance.call(budget, CallContext::new(self, call), &mut function)?;
            self.log.write(&instance.take_printed());
            let value = answer?;
            if instance.memory() <= MAX_IDLE_MEMORY || !lenient {
                lock(idle).push(Idle {
                    instance,
                    thread: this_thread(),
                    idle_since_last_sweep: false,
                });
                self.reaper.inspect(|reaper| reaper.alert());
            }
            Ok::<T, Error>(value)
        };
        let mut run = || {
            let used = take_warmest(&mut lock(idle));
            match used.map(&mut call_on) {
                // Earlier calls may be to blame, as with a leak, so a fresh instance gets its turn.
                // But no rank can start again by itself.
                Some(Err(error))
                    if lenient && !call.is_collective() && error.kind() == ErrorKind::Failed => {}
                Some(result) => return result,
                None => {}
            }
            call_on(Instance::new(&self.linked, budget)?)
        };
        with_guest_environment(|| match &self.clock {
            Some(clock) => clock.ticking(run),
            None => run(),
        })
    }
}

impl IdleCache for Instances {
    fn sweep(&self) -> bool {
        let sweep = |idle: &&Mutex<Vec<Idle>>| {
            let mut idle = lock(idle);
            idle.retain_mut(|it| !std::mem::replace(&mut it.idle_since_last_sweep, true));
            !idle.is_empty()
        };
        self.idle.iter().filter(sweep).count() > 0
    }
}

/// The idle instance that this thread used last, or else any.
fn take_warmest(idle: &mut Vec<Idle>) -> Option<Instance> {
    let own = idle.iter().rposition(|it| it.thread == this_thread());
    Some(idle.remove(own.or(idle.len().checked_sub(1))?).instance)
}

/// A number that differs between threads. Unlike `thread::current`, it works in exit handlers.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}
