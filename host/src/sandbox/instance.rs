//! One running copy of a compressor, and the caps on each call into it.

use std::cell::Cell;
use std::time::Duration;

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, ErrorKind, Result};
use h5zwasm_platform::process::thread_cpu_time;
use wasmtime::{ResourceLimiter, Store, ThrownException, Trap, UpdateDeadline, WasmBacktrace};

use super::call::CallContext;
use super::handles::Handles;
use super::link::{Export, Linked};
use super::wasi;
use super::wit::{numcodecs, v1 as wit};

/// The cap on all that a call returns besides its data, such as a description or a message.
pub const MAX_RESULT_BYTES: usize = 1 << 20;
const MAX_TABLE_ELEMENTS: usize = 100_000;
/// How many core instances, tables and memories a component may have, of each.
const MAX_PARTS: usize = 32;
/// Of what one call prints, at least the last so many bytes are kept.
const PRINTED_TAIL: usize = 16 << 10;
/// How much of that goes into the message of a trap.
const LAST_WORDS: usize = 600;

/// What one call may use.
#[derive(Clone, Copy)]
pub struct Budget {
    pub memory: usize,
    pub time: Option<Duration>,
}

/// The state of a store: the current call's budget, and what has been used.
pub struct StoreState {
    budget: Budget,
    memory: usize,
    /// Whether this call was refused memory. A trap that follows is most likely due to that.
    starved: bool,
    /// The thread's CPU time from which the deadline counts.
    started: Cell<Duration>,
    /// The current call's standard output and error, and its lines for the log.
    printed: Vec<u8>,
    pub wasi: wasi::Drawn,
    pub context: Option<CallContext>,
    pub handles: Handles,
}

impl StoreState {
    /// The current call's context, for a host function that can't do without.
    pub fn context(&self) -> wasmtime::Result<&CallContext> {
        let missing = || wasmtime::format_err!("it uses threads or children before `plan`");
        self.context.as_ref().ok_or_else(missing)
    }

    pub fn memory_cap(&self) -> usize {
        self.budget.memory
    }

    /// Runs `work`, of whose time only one of so many `parts` counts towards the deadline.
    pub fn discounting<T>(&self, parts: u32, work: impl FnOnce() -> T) -> T {
        if parts == 1 || self.budget.time.is_none() {
            return work();
        }
        let (start, result) = (thread_cpu_time(), work());
        let spent = thread_cpu_time().saturating_sub(start);
        self.started.update(|started| started + (spent - spent / parts));
        result
    }

    pub fn print(&mut self, bytes: &[u8]) {
        self.printed.extend_from_slice(bytes);
        if self.printed.len() > 2 * PRINTED_TAIL {
            self.printed.drain(..self.printed.len() - PRINTED_TAIL);
        }
    }
}

impl ResourceLimiter for StoreState {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let total = self.memory.saturating_add(desired.saturating_sub(current));
        let allowed = total <= self.budget.memory;
        if allowed {
            self.memory = total
        } else {
            self.starved = true
        }
        Ok(allowed)
    }

    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        self.starved = true;
        Ok(())
    }

    fn table_growing(
        &mut self,
        _: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        Ok(desired <= MAX_TABLE_ELEMENTS)
    }

    fn instances(&self) -> usize {
        MAX_PARTS
    }

    fn tables(&self) -> usize {
        MAX_PARTS
    }

    fn memories(&self) -> usize {
        MAX_PARTS
    }
}

pub struct Instance {
    store: Store<StoreState>,
    exports: Exports,
}

pub struct Exports {
    pub all: wasmtime::component::Instance,
    world: World,
}

enum World {
    Compressor(wit::Basic),
    Filter(wit::FilterWorld),
    Metric(wit::MetricWorld),
    Numcodec(numcodecs::Numcodec),
}

impl Exports {
    pub fn compressor(&self) -> &wit::Guest {
        let World::Compressor(world) = &self.world else { unreachable!("it was linked as one") };
        world.h5zwasm_plugin_compressor()
    }

    pub fn filter(&self) -> &wit::FilterGuest {
        let World::Filter(world) = &self.world else { unreachable!("it was linked as one") };
        world.h5zwasm_compat_registered_filter()
    }

    pub fn metric(&self) -> &wit::MetricGuest {
        let World::Metric(world) = &self.world else { unreachable!("it was linked as one") };
        world.h5zwasm_metric_metric()
    }

    pub fn numcodec(&self) -> &numcodecs::Guest {
        let World::Numcodec(world) = &self.world else { unreachable!("it was linked as one") };
        world.numcodecs_abc_codec()
    }
}

impl Instance {
    /// A component's start code runs within the budget too.
    pub fn new(linked: &Linked, budget: Budget) -> Result<Self> {
        let state = StoreState {
            budget,
            memory: 0,
            starved: false,
            started: Cell::default(),
            printed: Vec::new(),
            wasi: wasi::Drawn::default(),
            context: None,
            handles: Handles::default(),
        };
        let mut store = Store::new(linked.component.engine(), state);
        store.limiter(|state| state);
        store.set_hostcall_fuel(MAX_RESULT_BYTES);
        store.epoch_deadline_callback(|store| {
            let StoreState { budget, started, .. } = store.data();
            let late = budget
                .time
                .is_some_and(|time| thread_cpu_time().saturating_sub(started.get()) > time);
            Ok(if late { UpdateDeadline::Interrupt } else { UpdateDeadline::Continue(1) })
        });
        let exports = within(&mut store, budget, |store| {
            let all = linked.component.instantiate(&mut *store)?;
            let world = match linked.export {
                Export::Compressor => World::Compressor(wit::Basic::new(store, &all)?),
                Export::Filter => World::Filter(wit::FilterWorld::new(store, &all)?),
                Export::Metric => World::Metric(wit::MetricWorld::new(store, &all)?),
                Export::Numcodec => World::Numcodec(numcodecs::Numcodec::new(store, &all)?),
            };
            Ok(Exports { all, world })
        })?;
        Ok(Self { store, exports })
    }

    /// After an error the instance must not be used again.
    pub fn call<T>(
        &mut self,
        budget: Budget,
        context: Option<CallContext>,
        function: impl FnOnce(&Exports, &mut Store<StoreState>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        self.store.set_hostcall_fuel(
            MAX_RESULT_BYTES + context.as_ref().map_or(0, CallContext::max_bytes),
        );
        self.store.data_mut().context = context;
        let result = within(&mut self.store, budget, |store| function(&self.exports, store));
        self.store.data_mut().context = None;
        self.store.data_mut().handles.end_call();
        result
    }

    /// What it has printed since this was last asked.
    pub fn take_printed(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.store.data_mut().printed)
    }

    /// The bytes of memory that it holds.
    pub fn memory(&self) -> usize {
        self.store.data().memory
    }
}

fn within<T>(
    store: &mut Store<StoreState>,
    budget: Budget,
    call: impl FnOnce(&mut Store<StoreState>) -> wasmtime::Result<T>,
) -> Result<T> {
    let state = store.data_mut();
    (state.budget, state.starved) = (budget, false);
    state.wasi.start_call();
    if budget.time.is_some() {
        state.started.set(thread_cpu_time());
        store.set_epoch_deadline(1);
    }

    call(store).map_err(|error| with_last_words(diagnose(&error, store.data()), store.data()))
}

/// Adds the end of what the guest printed, which is where a panic or a failed assertion shows.
fn with_last_words(error: Error, state: &StoreState) -> Error {
    let tail = &state.printed[state.printed.len().saturating_sub(LAST_WORDS)..];
    let words = String::from_utf8_lossy(tail).split_whitespace().collect::<Vec<_>>().join(" ");
    if words.is_empty() {
        return error;
    }
    Error::new(error.kind(), format_args!("{error} after it said: {words}"))
}

fn diagnose(error: &wasmtime::Error, state: &StoreState) -> Error {
    if let Some(ours) = error.downcast_ref::<Error>() {
        return ours.clone();
    }
    let Budget { memory, time } = state.budget;
    let cause = excerpt(&error.root_cause().to_string(), 200);
    match error.downcast_ref::<Trap>() {
        Some(Trap::Interrupt) => {
            let seconds = time.unwrap_or_default().as_secs_f64();
            let message = format_args!(
                "it exceeded its time limit of {seconds:.1} s (H5ZWASM_TIMEOUT sets another)"
            );
            Error::new(ErrorKind::Timeout, message)
        }
        Some(Trap::StackOverflow) => Error::failed("it exhausted its stack"),
        _ if state.starved => {
            Error::failed(format_args!("it ran out of memory (its cap is {} MiB)", memory >> 20))
        }
        Some(Trap::UnreachableCodeReached) if !state.printed.is_empty() => {
            Error::failed("it trapped")
        }
        Some(_) => {
            let frames = error.downcast_ref().map_or(&[][..], WasmBacktrace::frames);
            let function = frames.iter().find_map(|frame| frame.func_name());
            let place = function.map(|name| format!(" in `{}`", excerpt(name, 100)));
            Error::failed(format_args!("it trapped ({cause}){}", place.unwrap_or_default()))
        }
        None if error.is::<ThrownException>() => {
            Error::failed("it threw an exception, and didn't catch it")
        }
        None => Error::failed(cause),
    }
}
