//! One running copy of a compressor, and the caps on each call into it.

use std::time::Duration;

use h5zwasm_platform::process::thread_cpu_time;
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline};

use super::wit;
use crate::error::excerpt;
use crate::{Error, ErrorKind, Result};

/// The cap on all that a call returns besides its data, such as a description or a message.
const MAX_RESULT_BYTES: usize = 1 << 20;
const MAX_TABLE_ELEMENTS: usize = 100_000;
/// How many core instances, tables and memories a component may have, of each.
const MAX_PARTS: usize = 32;

/// What one call may use.
#[derive(Clone, Copy)]
pub struct Budget {
    pub memory: usize,

    pub time: Option<Duration>,
}

/// The state of a store: the current call's budget, and what has been used.
pub struct Caps {
    budget: Budget,
    memory: usize,
    /// Whether this call was refused memory. A trap that follows is most likely due to that.
    starved: bool,
    started: Duration,
}

impl ResourceLimiter for Caps {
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
    store: Store<Caps>,
    exports: wit::Basic,
}

impl Instance {
    /// A component's start code runs within the budget too.
    pub fn new(component: &wit::BasicPre<Caps>, budget: Budget) -> Result<Self> {
        let caps = Caps { budget, memory: 0, starved: false, started: Duration::ZERO };
        let mut store = Store::new(component.engine(), caps);
        store.limiter(|caps| caps);
        store.set_hostcall_fuel(MAX_RESULT_BYTES);
        store.epoch_deadline_callback(|store| {
            let Caps { budget, started, .. } = store.data();
            let late =
                budget.time.is_some_and(|time| thread_cpu_time().saturating_sub(*started) > time);
            Ok(if late { UpdateDeadline::Interrupt } else { UpdateDeadline::Continue(1) })
        });
        let exports = within(&mut store, budget, |store| component.instantiate(store))?;
        Ok(Self { store, exports })
    }

    /// After an error the instance must not be used again.
    pub fn call<T>(
        &mut self,
        budget: Budget,
        function: impl FnOnce(&wit::Guest, &mut Store<Caps>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        let guest = self.exports.h5zwasm_plugin_compressor();
        within(&mut self.store, budget, |store| function(guest, store))
    }

    /// The bytes of memory that it holds.
    pub fn memory(&self) -> usize {
        self.store.data().memory
    }
}

fn within<T>(
    store: &mut Store<Caps>,
    budget: Budget,
    call: impl FnOnce(&mut Store<Caps>) -> wasmtime::Result<T>,
) -> Result<T> {
    let caps = store.data_mut();
    (caps.budget, caps.starved) = (budget, false);
    if budget.time.is_some() {
        caps.started = thread_cpu_time();
        store.set_epoch_deadline(1);
    }

    call(store).map_err(|error| diagnose(&error, store.data()))
}

fn diagnose(error: &wasmtime::Error, caps: &Caps) -> Error {
    let Budget { memory, time } = caps.budget;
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
        _ if caps.starved => {
            Error::failed(format_args!("it ran out of memory (its cap is {} MiB)", memory >> 20))
        }
        Some(_) => Error::failed(format_args!("it trapped ({cause})")),

        None => Error::failed(cause),
    }
}
