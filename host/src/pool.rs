//! The threads that share a chunk's blocks with the caller.
//!
//! HDF5 hands over one chunk at a time, and a fast one takes under a millisecond. Waking a thread
//! takes a tenth of that. So the caller works too, never waits for a helper that hasn't started,
//! and both sides stay awake for a moment before they sleep.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use h5zwasm_platform::{THREAD_STACK, ignore_process_signals, shelter};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

use crate::log;
use crate::runtime::lock;

/// Longer than HDF5 takes to move a chunk of 1 MiB to or from the page cache.
const LINGER: Duration = Duration::from_millis(2);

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
        // Rayon would abort. Instead the caller misses a result, and panics where it is caught.
        .panic_handler(drop)
        .build()
}

pub(crate) struct Pool {
    /// The caller counts as one.
    threads: usize,
    /// Started by the first chunk that has several blocks.
    helpers: OnceLock<Option<ThreadPool>>,
    board: Arc<Board>,
}

impl Pool {
    pub fn new(threads: usize) -> Self {
        Self { threads, helpers: OnceLock::new(), board: Arc::default() }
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
        let drain = || {
            shelter(|| {
                while let Some((index, job)) = next() {
                    let result = work(job);
                    lock(&results)[index] = Some(result);
                }
            });
        };
        Offer::during(&drain, |offer| {
            for _ in self.board.post(offer)..wanted {
                let (board, offer) = (Arc::clone(&self.board), Arc::clone(offer));
                helpers.spawn(move || board.help(offer));
            }
            drain();
        });
        lock(&results).drain(..).map(|result| result.expect("a helper has panicked")).collect()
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

type Work<'a> = &'a (dyn Fn() + Sync);

/// Borrowed work that helpers may join until it is withdrawn. They hold the read lock meanwhile.
#[derive(Default)]
struct Offer(RwLock<Option<Work<'static>>>);

impl Offer {
    fn during(work: Work, scope: impl FnOnce(&Arc<Self>)) {
        struct Withdraw(Arc<Offer>);
        impl Drop for Withdraw {
            fn drop(&mut self) {
                let Offer(work) = &*self.0;
                let soon = linger(|| work.try_write().ok());
                *soon.unwrap_or_else(|| work.write().unwrap_or_else(PoisonError::into_inner)) =
                    None;
            }
        }
        #[expect(unsafe_code, reason = "rayon's scope would wait for helpers that never started")]
        // SAFETY: helpers use the reference only under the read lock, and `Withdraw` removes it
        // under the write lock before this function ends, even by a panic.
        let work = unsafe { std::mem::transmute::<Work, Work<'static>>(work) };
        scope(&Withdraw(Arc::new(Self(RwLock::new(Some(work))))).0);
    }

    fn join(&self) {
        let held = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(work) = *held {
            work();
        }
    }
}

/// Where helpers that are still awake find the next offer.
#[derive(Default)]
struct Board {
    latest: Mutex<Arc<Offer>>,
    /// The address of `latest`, which can be watched without the lock.
    address: AtomicUsize,
    watchers: AtomicUsize,
}

impl Board {
    /// Returns how many helpers will see the offer without being woken.
    fn post(&self, offer: &Arc<Offer>) -> usize {
        let mut latest = lock(&self.latest);
        *latest = Arc::clone(offer);
        let watchers = self.watchers.load(SeqCst);
        self.address.store(Arc::as_ptr(offer).addr(), SeqCst);
        watchers
    }

    fn help(&self, mut offer: Arc<Offer>) {
        loop {
            offer.join();
            self.watchers.fetch_add(1, SeqCst);
            linger(|| (self.address.load(SeqCst) != Arc::as_ptr(&offer).addr()).then_some(()));
            // Leaving under the lock means that no post can count a watcher that then misses it.
            let latest = lock(&self.latest);
            self.watchers.fetch_sub(1, SeqCst);
            if Arc::ptr_eq(&latest, &offer) {
                return;
            }
            offer = Arc::clone(&latest);
        }
    }
}

/// Polls for a moment, giving way to any other thread that wants the core.
fn linger<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = poll();
        if found.is_some() || start.elapsed() > LINGER {
            return found;
        }
        (0..100).for_each(|_| std::hint::spin_loop());
        std::thread::yield_now();
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    #[test]
    fn many_callers_each_get_their_own_results_in_order() {
        let pool = &Pool::new(3);
        thread::scope(|scope| {
            for caller in 0..4 {
                scope.spawn(move || {
                    for len in (0..2000).map(|round| round % 9) {
                        let expected: Vec<_> = (0..len).map(|job| (caller, job)).collect();
                        assert_eq!(pool.map((0..len).collect(), |job| (caller, job)), expected);
                    }
                });
            }
        });
    }

    #[test]
    fn every_thread_joins_in_and_the_pool_outlives_a_panic() {
        let (pool, all_three) = (Pool::new(3), Barrier::new(3));
        let caller = thread::current().id();
        let helpers_panic = |()| {
            all_three.wait();
            assert_eq!(thread::current().id(), caller, "this panic is the test's own");
        };
        assert!(catch_unwind(AssertUnwindSafe(|| pool.map(vec![(); 3], helpers_panic))).is_err());
        for _ in 0..200 {
            let leaders = pool.map(vec![(); 3], |()| all_three.wait().is_leader());
            assert_eq!(leaders.into_iter().filter(|leader| *leader).count(), 1);
        }
    }
}
