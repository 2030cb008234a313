//! The threads that help callers with their chunks, their blocks and their guests' jobs.
//!
//! A caller puts jobs into a [`Queue`], and works on them itself. Workers join it as far as its
//! [`ThreadShare`] allows. Nobody waits for a job that hasn't started, so nesting can't deadlock,
//! and one thread is always enough.
//!
//! A fast chunk takes under a millisecond, and waking a thread a tenth of that. So both sides stay
//! awake for a moment before they sleep.

mod queue;
mod share;

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use crate::base::sync::{
    AtomicUsize, Condvar, Instant, Mutex, MutexGuard, THREAD_STACK, spawn, with_guest_environment,
    yield_now,
};
use crate::base::{lock, log};
pub use queue::Queue;
use queue::QueueHandle;
pub use share::{Gate, ThreadShare};

/// Longer than HDF5 takes to move a chunk of 1 MiB to or from the page cache.
const LINGER: Duration = Duration::from_millis(2);

/// Starts threads as they are needed, and ends them when it is dropped.
#[derive(Default)]
pub struct Pool(Arc<Scheduler>);

impl Pool {
    /// A share of `width` threads, whose workers must pass all `gates`.
    pub fn share(&self, width: usize, gates: impl IntoIterator<Item = Arc<Gate>>) -> ThreadShare {
        ThreadShare { scheduler: Arc::clone(&self.0), width, gates: gates.into_iter().collect() }
    }
}

/// Like [`ThreadShare::map`], but on this thread alone.
pub fn map_here<J, R>(jobs: Vec<J>, work: impl Fn(J) -> R) -> Vec<R> {
    with_guest_environment(|| jobs.into_iter().map(work).collect())
}

impl Drop for Pool {
    fn drop(&mut self) {
        lock(&self.0.state).closed = true;
        self.0.wake.notify_all();
    }
}

/// The open queues, and the workers that look for jobs in them.
#[derive(Default)]
struct Scheduler {
    state: Mutex<State>,
    wake: Condvar,
    /// Rises with each announcement, and can be watched without the lock.
    news: AtomicUsize,
}

#[derive(Default)]
struct State {
    /// The oldest first, so that workers take chunks before blocks, and blocks before guests' jobs.
    queues: Vec<Arc<QueueHandle>>,
    /// Workers that will look at the queues before they sleep.
    searching: usize,
    asleep: usize,
    /// Wake-ups that no sleeper has taken yet.
    alarms: usize,
    closed: bool,
}

impl Scheduler {
    /// Sees that as many workers look at a queue as could join it.
    fn announce(self: &Arc<Self>, handle: &QueueHandle) {
        let mut state = lock(&self.state);
        self.news.fetch_add(1, SeqCst);
        let room = handle.share.gates.iter().map(|gate| gate.room()).min().unwrap_or(0);
        for _ in state.searching..handle.waiting().min(room) {
            if state.asleep > 0 {
                state.asleep -= 1;
                state.alarms += 1;
                self.wake.notify_one();
            } else if let Err(error) = self.start_worker() {
                return log::warn_once(
                    "threads",
                    format_args!("working on fewer threads: {error}"),
                );
            }
            state.searching += 1;
        }
    }

    fn start_worker(self: &Arc<Self>) -> std::io::Result<()> {
        let scheduler = Arc::clone(self);
        spawn("h5zwasm-worker", 2 * THREAD_STACK, move || scheduler.serve()).map(drop)
    }

    fn serve(&self) {
        let mut state = lock(&self.state);
        while !state.closed {
            let joinable = |handle: &&Arc<QueueHandle>| {
                handle.waiting() > 0 && Gate::try_all(&handle.share.gates)
            };
            if let Some(handle) = state.queues.iter().find(joinable).cloned() {
                state.searching -= 1;
                drop(state);
                with_guest_environment(|| while handle.run_one() {});
                // Both change under the lock, so that no thread is started in place of this one.
                state = lock(&self.state);
                Gate::leave_all(&handle.share.gates);
                state.searching += 1;
                continue;
            }
            let seen = self.news.load(SeqCst);
            drop(state);
            linger(|| self.news.load(SeqCst) != seen);
            state = lock(&self.state);
            if self.news.load(SeqCst) == seen {
                state = self.sleep(state);
            }
        }
    }

    fn sleep<'a>(&self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        state.searching -= 1;
        state.asleep += 1;
        let woken = self.wake.wait_while(state, |state| state.alarms == 0 && !state.closed);
        let mut state = woken.unwrap_or_else(PoisonError::into_inner);
        state.alarms = state.alarms.saturating_sub(1);
        state
    }

    /// For a caller that waits: runs one job that its own jobs have spawned, if there is any.
    /// Taking on other work could pile up guests on its stack without end.
    fn help_beneath(&self, own: &Arc<QueueHandle>) -> bool {
        let held = own.share.gates.len();
        let extra =
            |handle: &QueueHandle| handle.share.gates.get(held..).unwrap_or_default().to_vec();
        let joinable = |handle: &&Arc<QueueHandle>| {
            handle.waiting() > 0 && handle.descends_from(own) && Gate::try_all(&extra(handle))
        };
        let Some(handle) = lock(&self.state).queues.iter().find(joinable).cloned() else {
            return false;
        };
        handle.run_one();
        Gate::leave_all(&extra(&handle));
        true
    }
}

/// Polls for a moment, giving way to any other thread that wants the core.
fn linger(mut has_happened: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !has_happened() {
        if start.elapsed() > LINGER {
            return false;
        }
        (0..100).for_each(|_| std::hint::spin_loop());
        yield_now();
    }
    true
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::sync::Barrier;
    use std::thread;

    use super::*;

    fn pool_of(width: usize) -> (Pool, ThreadShare) {
        let pool = Pool::default();
        let share = pool.share(width, [Arc::new(Gate::new(width - 1))]);
        (pool, share)
    }

    #[test]
    fn many_callers_each_get_their_own_results_in_order() {
        let (_pool, share) = &pool_of(3);
        thread::scope(|scope| {
            for caller in 0..4 {
                scope.spawn(move || {
                    for len in (0..2000).map(|round| round % 9) {
                        let expected: Vec<_> = (0..len).map(|job| (caller, job)).collect();
                        assert_eq!(share.map((0..len).collect(), |job| (caller, job)), expected);
                    }
                });
            }
        });
    }

    #[test]
    fn every_thread_joins_in_and_the_pool_outlives_a_panic() {
        let ((_pool, share), all_three) = (pool_of(3), Barrier::new(3));
        let caller = thread::current().id();
        let workers_panic = |()| {
            all_three.wait();
            assert_eq!(thread::current().id(), caller, "this panic is the test's own");
        };
        let panicking = AssertUnwindSafe(|| share.map(vec![(); 3], workers_panic));
        assert!(catch_unwind(panicking).is_err());
        for _ in 0..200 {
            let leaders = share.map(vec![(); 3], |()| all_three.wait().is_leader());
            assert_eq!(leaders.into_iter().filter(|leader| *leader).count(), 1);
        }
    }

    #[test]
    fn a_caller_whose_only_job_was_taken_helps_with_its_parts() {
        let ((_pool, share), both) = (pool_of(2), Barrier::new(2));
        let (taken, work) = (Barrier::new(2), |()| share.map(vec![(); 2], |()| both.wait()));
        let job = |()| (taken.wait(), work(())).1.len();
        Queue::scoped(&share, job, |queue| {
            queue.push(());
            taken.wait();
            assert_eq!(queue.pop(), Some(2));
        });
    }
}
