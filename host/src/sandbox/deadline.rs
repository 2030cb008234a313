//! The clock that interrupts untrusted guests, so that their CPU time can be checked.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use h5zwasm_format::{Error, Result};
use h5zwasm_platform::thread::spawn;
use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(50);
const STOPPED: usize = usize::MAX;

/// A thread that advances an engine's epoch while any call is running, and sleeps otherwise.
pub struct Clock {
    /// How many calls are running, or `STOPPED`.
    running: Arc<AtomicUsize>,
    thread: Thread,
    timeout: Option<Duration>,
}

impl Clock {
    pub fn start(engine: &Engine, timeout: Option<Duration>) -> Result<Self> {
        let running = Arc::new(AtomicUsize::new(0));
        let (engine, calls) = (engine.clone(), Arc::clone(&running));
        let tick = move || {
            while calls.load(SeqCst) != STOPPED {
                if calls.load(SeqCst) == 0 {
                    thread::park();
                }
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let handle = spawn("h5zwasm-clock", 256 << 10, tick).map_err(|error| {
            Error::unavailable(format_args!("can't start the thread that keeps deadlines: {error}"))
        })?;
        Ok(Self { running, thread: handle.thread().clone(), timeout })
    }

    /// The CPU time for a call on so many bytes: 5 s, and 20 s more per MiB.
    pub fn allowance(&self, bytes: usize) -> Duration {
        self.timeout.unwrap_or_else(|| {
            Duration::from_secs_f64(5.0 + 20.0 * bytes as f64 / f64::from(1 << 20))
        })
    }

    /// Ticks for as long as `call` runs.
    pub fn ticking<T>(&self, call: impl FnOnce() -> T) -> T {
        struct Running<'a>(&'a AtomicUsize);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, SeqCst);
            }
        }
        self.running.fetch_add(1, SeqCst);
        let _running = Running(&self.running);
        self.thread.unpark();
        call()
    }
}

impl Drop for Clock {
    fn drop(&mut self) {
        self.running.store(STOPPED, SeqCst);
        self.thread.unpark();
    }
}
