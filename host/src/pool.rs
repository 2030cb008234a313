//! The threads that share a chunk's blocks with the caller.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use h5zwasm_platform::{THREAD_STACK, ignore_process_signals, shelter};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::log;
use crate::runtime::lock;

/// How long the caller stays awake for the last blocks. Waking it takes a tenth of a fast chunk.
const LINGER: Duration = Duration::from_micros(500);

/// A rayon pool of our own. The global one belongs to the application, and is dead after a fork.
pub(crate) fn build(
    threads: usize,
    name: &'static str,
) -> Result<ThreadPool, ThreadPoolBuildError> {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(move |_| name.into())
        .stack_size(2 * THREAD_STACK)
        .start_handler(|_| ignore_process_signals())
        .build()
}

pub(crate) struct Pool {
    /// The caller counts as one.
    threads: usize,
    /// Started by the first chunk that has several blocks.
    helpers: OnceLock<Option<ThreadPool>>,
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        Self { threads, helpers: OnceLock::new() }
    }

    /// Applies `work` to each job inside a [`shelter`], and returns the results in order.
    pub fn map<J: Send, R: Send>(&self, jobs: Vec<J>, work: impl Fn(J) -> R + Sync) -> Vec<R> {
        let wanted = jobs.len().min(self.threads).saturating_sub(1);
        let Some(helpers) = (wanted > 0).then(|| self.helpers()).flatten() else {
            return shelter(|| jobs.into_iter().map(work).collect());
        };
        let results = Mutex::new(jobs.iter().map(|_| None).collect::<Vec<_>>());
        let queue = Mutex::new(jobs.into_iter().enumerate());
        let next = || lock(&queue).next();
let helping = AtomicUsize::new(wanted);
        let drain = || {
            shelter(|| {
                while let Some((index, job)) = next() {
                    let result = work(job);
                    lock(&results)[index] = Some(result);
                }
            });
        };
        helpers.in_place_scope(|scope| {
            for _ in 0..wanted {
                scope.spawn(|_| {
                    drain();
                    helping.fetch_sub(1, Ordering::Relaxed);
                });
            }
            drain();
            let start = Instant::now();
            while helping.load(Ordering::Relaxed) > 0 && start.elapsed() < LINGER {
                std::thread::yield_now();
            }
        });
        lock(&results).drain(..).flatten().collect()
    }

    fn helpers(&self) -> Option<&ThreadPool> {
        let start = || {
            build(self.threads - 1, "h5zwasm-worker")
                .inspect_err(|error| {
                    log::warn_once("threads", format_args!("working on one thread: {error}"))
                })
                .ok()
        };
        self.helpers.get_or_init(start).as_ref()
    }
}
