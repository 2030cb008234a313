//! Compiling components and calling them within caps. Only this module knows wasmtime.

mod batches;
mod bytes;
mod cache;
mod call;
mod compressor;
mod deadline;
mod filter;
mod handles;
pub mod imports;
mod info;
mod instance;
mod instances;
mod link;
mod traits;
mod traps;
pub mod value;
mod wasi;
mod wit;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, ErrorKind, Result};
use h5zwasm_platform::{
    GUEST_STACK, NEEDS_UNWIND_INFO, THREAD_STACK, adopt_trap_handlers, process, thread,
    with_guest_environment,
};
use wasmtime::{Config, Engine, ProfilingStrategy};

use crate::base::handover::handover;
use crate::base::lock;
pub(crate) use batches::{Batch, DeviceBlock};
use cache::Cache;
pub use compressor::Planned;
pub(crate) use compressor::{Compressor, Request};
use deadline::Clock;
pub use filter::SandboxedFilter;
pub use info::{Domain, Info, OptionInfo};
pub use traits::{Trait, Traits};
pub use value::{Options, Value};

/// Compiling gains little from more threads, and each takes memory.
const MAX_COMPILE_THREADS: usize = 8;

/// The address space that each compiling thread may take, whatever it compiles: its stack, and a
/// `malloc` arena, for which glibc maps 128 MiB at first.
const COMPILE_THREAD_BYTES: usize = 2 * THREAD_STACK + (128 << 20);
/// What each may take besides, for each byte of the component. `auto` takes about a third.
const COMPILE_BYTES_PER_BYTE: usize = 64;

/// An engine, with a clock if it is the one for untrusted code.
type ClockedEngine = (Engine, Option<Arc<Clock>>);

/// A loaded component.
#[derive(Clone)]
pub(crate) enum Guest {
    Compressor(Arc<Compressor>),
    Filter(Arc<SandboxedFilter>),
}

impl Guest {
    pub fn info(&self) -> &Info {
        match self {
            Self::Compressor(compressor) => compressor.info(),
            Self::Filter(sandboxed) => &sandboxed.info,
        }
    }

    pub fn is_trusted(&self) -> bool {
        match self {
            Self::Compressor(compressor) => compressor.is_trusted(),
            Self::Filter(sandboxed) => !sandboxed.has_deadlines(),
        }
    }

    pub fn compressor(self) -> Result<Arc<Compressor>> {
        match self {
            Self::Compressor(compressor) => Ok(compressor),
            Self::Filter(sandboxed) => Err(Error::invalid(format_args!(
                "`{}` implements a registered filter, and is no stage of a spec",
                sandboxed.info.name
            ))),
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
    cache: Cache,
    pub timeout: Option<Duration>,
    perf_map: bool,
    /// Deadline checks are compiled in, so trusted and untrusted code need an engine each.
    engines: Mutex<[Option<ClockedEngine>; 2]>,
}

impl Sandbox {
    pub fn new(cache_folders: Vec<PathBuf>, timeout: Option<Duration>, perf_map: bool) -> Self {
        Self { cache: Cache::new(cache_folders), timeout, perf_map, engines: Mutex::default() }
    }

    /// Compiles a component on up to `threads` threads, or takes it from the cache, and asks it to
    /// describe itself.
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
            let (engine, clock) = self.engine(trusted && !link::may_use_ranks(wasm))?;
            let component =
                self.cache.load(&engine, hash, || self.compile(&engine, wasm, threads))?;
            Ok(match link::link(&component)? {
                linked if linked.is_filter => {
                    Guest::Filter(Arc::new(SandboxedFilter::new(name, linked, clock)?))
                }
                linked => Guest::Compressor(Arc::new(Compressor::new(
                    name, hash, trusted, linked, clock,
                )?)),
            })
        })
    }

    fn engine(&self, trusted: bool) -> Result<ClockedEngine> {
        let slot = &mut lock(&self.engines)[usize::from(trusted)];
        if let Some(known) = slot {
            return Ok(known.clone());
        }
        let engine = adopt_trap_handlers(|| Engine::new(&config(trusted, self.perf_map))).map_err(
            |error| Error::unavailable(format_args!("can't start the sandbox: {error:#}")),
        )?;
        let clock =
            if trusted { None } else { Some(Arc::new(Clock::start(&engine, self.timeout)?)) };
        Ok(slot.insert((engine, clock)).clone())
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
        let (engine, wasm) = (engine.clone(), wasm.to_vec());
        threads.spawn(move || giver.give(engine.precompile_component(&wasm)));
        taker.take().ok_or_else(|| Error::unavailable("the compiler has crashed"))?.map_err(
            |error| {
                Error::unavailable(format_args!("it is cut short, damaged or otherwise not a valid component; copy or build it again ({})", explain(&error)))
            },
        )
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

fn config(trusted: bool, perf_map: bool) -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(!trusted)
        .max_wasm_stack(GUEST_STACK)
        // Results must be the same on every CPU.
        .cranelift_nan_canonicalization(true)
        .wasm_relaxed_simd(false)
        // Instances are reused, so a memory image would only hold a file descriptor.
        .memory_init_cow(false)
        // Nothing unwinds through a guest, and registering would slow the application's exceptions.
        .native_unwind_info(NEEDS_UNWIND_INFO)
        // Traps come as signals on macOS too. Its other way, a Mach port, doesn't survive a fork.
        .macos_use_mach_ports(false);
    if perf_map {
        config.profiler(ProfilingStrategy::PerfMap);
    }
    // By default an instance reserves over 4 GiB, which spares it all bounds checks.
    if !process::can_reserve(4 << 40) {
        config
            .memory_reservation(16 << 20)
            .memory_reservation_for_growth(16 << 20)
            .memory_guard_size(64 << 10);
    }
    config
}

/// An error of wasmtime's with its causes, on one line.
fn explain(error: &wasmtime::Error) -> String {
    excerpt(&format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" "), 400)
}
