//! Compiling components and calling them within caps. Only this module knows wasmtime.

mod batches;
mod bytes;
mod cache;
mod call;
mod compressor;
mod config;
mod deadline;
mod entry;
mod filter;
mod handles;
pub mod imports;
mod info;
mod instance;
mod instances;
mod link;
mod metric;
mod numcodecs;
mod precompiled;
mod traits;
mod traps;
pub mod value;
mod wasi;
mod wit;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, ErrorKind, Result};
use h5zwasm_platform::{
    THREAD_STACK, adopt_trap_handlers, process, thread, with_guest_environment,
};
use wasmtime::{Engine, ProfilingStrategy};

use crate::base::handover::handover;
use crate::base::{lock, log};
pub(crate) use batches::{Batch, DeviceBlock};
use cache::Cache;
pub use compressor::Planned;
pub(crate) use compressor::{Compressor, Request};
use config::{Checks, TARGET};
use deadline::Clock;
pub use filter::SandboxedFilter;
pub use info::{Domain, Info, OptionInfo};
use link::Export;
pub use metric::{Comparison, Metric, Score};
use precompiled::Precompiled;
pub use precompiled::precompile;
pub use traits::{Trait, Traits};
pub use value::{Options, Value};

/// Compiling gains little from more threads, and each takes memory.
const MAX_COMPILE_THREADS: usize = 8;

/// The address space that each compiling thread may take, whatever it compiles: its stack, and a
/// `malloc` arena, for which glibc maps 128 MiB at first.
const COMPILE_THREAD_BYTES: usize = 2 * THREAD_STACK + (128 << 20);
/// What each may take besides, for each byte of the component. `auto` takes about a third.
const COMPILE_BYTES_PER_BYTE: usize = 64;

/// An engine and its checks, with a clock if those include deadlines.
type ClockedEngine = (Engine, Checks, Option<Arc<Clock>>);

/// A loaded component.
#[derive(Clone)]
pub(crate) enum Guest {
    Compressor(Arc<Compressor>),
    Filter(Arc<SandboxedFilter>),
    Metric(Arc<Metric>),
}

impl Guest {
    pub fn info(&self) -> &Info {
        match self {
            Self::Compressor(compressor) => compressor.info(),
            Self::Filter(sandboxed) => &sandboxed.info,
            Self::Metric(metric) => &metric.info,
        }
    }

    pub fn is_trusted(&self) -> bool {
        match self {
            Self::Compressor(compressor) => compressor.is_trusted(),
            Self::Filter(sandboxed) => !sandboxed.has_deadlines(),
            Self::Metric(metric) => metric.is_trusted(),
        }
    }

    pub fn compressor(self) -> Result<Arc<Compressor>> {
        match self {
            Self::Compressor(compressor) => Ok(compressor),
            Self::Filter(sandboxed) => Err(Error::invalid(format_args!(
                "`{}` implements a registered filter, and is no stage of a spec",
                sandboxed.info.name
            ))),
            Self::Metric(metric) => Err(Error::invalid(format_args!(
                "`{0}` is a metric, and compresses nothing; use it as in opt(metric=[{0}(min=...)])",
                metric.info.name
            ))),
        }
    }

    pub fn metric(self) -> Result<Arc<Metric>> {
        match self {
            Self::Metric(metric) => Ok(metric),
            other => Err(Error::invalid(format_args!("`{}` is no metric", other.info().name))),
        }
    }

    pub fn sandboxed_filter(self, id: u16) -> Result<Arc<SandboxedFilter>> {
        match self {
            Self::Filter(sandboxed) if sandboxed.id == id => Ok(sandboxed),
            other => Err(Error::unavailable(format_args!(
                "{}.wasm holds `{}`, which doesn't implement that filter",
                SandboxedFilter::name_of(id),
                other.info().name
            ))),
        }
    }
}

pub(crate) struct Sandbox {
    precompiled: Option<Precompiled>,
    cache: Cache,
    pub timeout: Option<Duration>,
    perf_map: bool,
    /// By the checks that a component needs, whatever this process adds to them.
    engines: Mutex<HashMap<Checks, ClockedEngine>>,
}

impl Sandbox {
    pub fn new(
        library_folder: Option<PathBuf>,
        cache_folders: Vec<PathBuf>,
        timeout: Option<Duration>,
        perf_map: bool,
    ) -> Self {
        let precompiled = library_folder.map(|beside| Precompiled { beside });
        let cache = Cache::new(cache_folders);
        Self { precompiled, cache, timeout, perf_map, engines: Mutex::default() }
    }

    /// Compiles a component on up to `threads` threads unless there is code for it already, and
    /// asks it to describe itself.
    pub fn load(
        &self,
        name: &str,
        wasm: &[u8],
        hash: &str,
        trusted: bool,
        threads: usize,
    ) -> Result<Guest> {
        link::check_header(wasm)?;
        with_guest_environment(|| {
            // A rank that loops would hang all the others.
            let deadlines = !trusted || link::may_use_ranks(wasm);
            let (engine, checks, clock) = self.engine(Checks::of(wasm, deadlines))?;
            let compile = || {
                log::wait(format_args!("compiling `{name}` for this machine"));
                self.compile(&engine, wasm, threads)
            };
            let shipped = self.precompiled.as_ref().and_then(|it| it.load(&engine, checks, hash));
            let component = shipped.map_or_else(|| self.cache.load(&engine, hash, compile), Ok)?;
            let linked = link::link(&component)?;
            Ok(match linked.export {
                Export::Filter => Guest::Filter(SandboxedFilter::new(name, linked, clock)?.into()),
                Export::Metric => Guest::Metric(Metric::new(name, hash, linked, clock)?.into()),
                Export::Compressor | Export::Numcodec => {
                    Guest::Compressor(Compressor::new(name, hash, trusted, linked, clock)?.into())
                }
            })
        })
    }

    fn engine(&self, needed: Checks) -> Result<ClockedEngine> {
        let mut engines = lock(&self.engines);
        if let Some(known) = engines.get(&needed) {
            return Ok(known.clone());
        }
        let checks = Checks { bounds: !process::can_reserve(4 << 40), ..needed };
        let mut config = checks.config(TARGET);
        if self.perf_map {
            config.profiler(ProfilingStrategy::PerfMap);
        }
        let engine = adopt_trap_handlers(|| Engine::new(&config)).map_err(|error| {
            Error::unavailable(format_args!("can't start the sandbox: {error:#}"))
        })?;
        let clock = checks.deadlines.then(|| Clock::start(&engine, self.timeout).map(Arc::new));
        let clocked = (engine, checks, clock.transpose()?);
        engines.insert(needed, clocked.clone());
        Ok(clocked)
    }

    fn compile(&self, engine: &Engine, wasm: &[u8], threads: usize) -> Result<Vec<u8>> {
        // Rayon's global pool belongs to the application, and is dead after a fork.
        let threads = rayon::ThreadPoolBuilder::new()
            .num_threads(compile_threads(threads, wasm.len())?)
            .spawn_handler(|it| {
                thread::spawn("h5zwasm-compile", 2 * THREAD_STACK, || it.run()).map(drop)
            })
            // Rayon would abort. Instead the result is missed below.
            .panic_handler(drop)
            .build()
            .map_err(|error| {
                Error::unavailable(format_args!("can't start a thread to compile it: {error}"))
            })?;
        // With `install`, a caller from another rayon pool would run that pool's jobs while it
        // waits here with locks held.
        let (giver, taker) = handover();
        let (engine, copy) = (engine.clone(), wasm.to_vec());
        threads.spawn(move || giver.give(engine.precompile_component(&copy)));
        let code = taker.take().ok_or_else(|| Error::unavailable("the compiler has crashed"))?;
        code.map_err(|error| link::refusal(wasm, &error))
    }
}

/// As many of the `wanted` threads as there is memory for, to compile a component of `len` bytes.
///
/// The compiler aborts the process when an allocation fails, so it starts only with room to spare.
fn compile_threads(wanted: usize, len: usize) -> Result<usize> {
    let each = COMPILE_THREAD_BYTES + COMPILE_BYTES_PER_BYTE * len;
    let mut counts = (1..=wanted.clamp(1, MAX_COMPILE_THREADS)).rev();
    counts.find(|count| process::can_allocate(count * each)).ok_or_else(|| {
        let message = format_args!(
            "there is no memory to compile it, which may take {} MiB. Raise `ulimit -v` or \
             `ulimit -d`, or run `h5zwasm list` once under the same `ulimit -v` to fill the cache",
            each >> 20
        );
        Error::new(ErrorKind::Memory, message)
    })
}

/// An error of wasmtime's with its causes, on one line.
fn explain(error: &wasmtime::Error) -> String {
    excerpt(&format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" "), 400)
}
