//! Jobs whose results are taken in order, while more are still being added.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, PoisonError};
use std::{iter, thread};

use super::{LINGER, Scheduler, ThreadShare, linger};
use crate::base::lock;
use crate::base::sync::{
    AtomicUsize, Condvar, Mutex, RwLock, scoped_thread_local, with_guest_environment,
};

scoped_thread_local!(static RUNNING: Arc<QueueHandle>);

/// A queue as workers see it.
pub(super) struct QueueHandle {
    pub share: ThreadShare,
    /// The queue whose job made this one.
    parent: Option<Arc<QueueHandle>>,
    waiting: AtomicUsize,
    /// Read-locked while a job runs, and none once the queue is gone.
    jobs: RwLock<Option<Arc<dyn Jobs>>>,
}

impl QueueHandle {
    /// How many jobs nobody has started.
    pub fn waiting(&self) -> usize {
        self.waiting.load(SeqCst)
    }

    pub fn descends_from(&self, ancestor: &Arc<Self>) -> bool {
        iter::successors(self.parent.as_ref(), |handle| handle.parent.as_ref())
            .any(|handle| Arc::ptr_eq(handle, ancestor))
    }

    /// Tells whether there was a job to run.
    pub fn run_one(self: &Arc<Self>) -> bool {
        let jobs = self.jobs.read().unwrap_or_else(PoisonError::into_inner);
        jobs.as_ref().is_some_and(|jobs| jobs.run_one(self))
    }
}

trait Jobs: Send + Sync {
    fn run_one(&self, handle: &Arc<QueueHandle>) -> bool;
}

struct JobList<'a, J, R> {
    work: Box<dyn Fn(J) -> R + Send + Sync + 'a>,
    state: Mutex<State<J, R>>,
    finished: Condvar,
    /// Rises with each result, and can be watched without the lock.
    results: AtomicUsize,
}

struct State<J, R> {
    waiting: VecDeque<J>,
    /// A place for each job that has started, and whose result hasn't been taken.
    started: VecDeque<Option<thread::Result<R>>>,
    taken: usize,
    owner_sleeps: bool,
}

impl<J: Send, R: Send> Jobs for JobList<'_, J, R> {
    fn run_one(&self, handle: &Arc<QueueHandle>) -> bool {
        let mut state = lock(&self.state);
        let Some(job) = state.waiting.pop_front() else { return false };
        handle.waiting.store(state.waiting.len(), SeqCst);
        let number = state.taken + state.started.len();
        state.started.push_back(None);
        drop(state);

        let run = || RUNNING.set(handle, || with_guest_environment(|| (self.work)(job)));
        let result = catch_unwind(AssertUnwindSafe(run));
        let mut state = lock(&self.state);
        let place = number - state.taken;
        state.started[place] = Some(result);
        self.results.fetch_add(1, SeqCst);
        if state.owner_sleeps {
            self.finished.notify_one();
        }
        true
    }
}

/// Jobs for the pool and for their owner. Dropping it cancels those that haven't started, and waits
/// for the others.
pub struct Queue<'a, J, R> {
    list: Arc<JobList<'a, J, R>>,
    handle: Arc<QueueHandle>,
    scheduler: Arc<Scheduler>,
    len: usize,
    /// Nobody may shorten `'a`, and then add jobs that live less long.
    invariant: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<J: Send + 'static, R: Send + 'static> Queue<'static, J, R> {
    pub(crate) fn owned(
        share: &ThreadShare,
        work: impl Fn(J) -> R + Send + Sync + 'static,
    ) -> Self {
        Self::new(share, work)
    }
}

impl<'a, J: Send + 'a, R: Send + 'a> Queue<'a, J, R> {
    /// A queue whose jobs may borrow. It lives for the call of `body`.
    pub(crate) fn scoped<T>(
        share: &ThreadShare,
        work: impl Fn(J) -> R + Send + Sync + 'a,
        body: impl FnOnce(&mut Self) -> T,
    ) -> T {
        struct Close(Arc<QueueHandle>, Arc<Scheduler>);
        impl Drop for Close {
            fn drop(&mut self) {
                close(&self.0, &self.1);
            }
        }
        let mut queue = Self::new(share, work);
        // This holds even if `body` swaps the queue for another, and leaks it.
        let _close = Close(Arc::clone(&queue.handle), Arc::clone(&queue.scheduler));
        let result = body(&mut queue);
        drop(queue);
        result
    }

    /// Unless `'a` is `'static`, the caller must [`close`] the handle before it ends.
    fn new(share: &ThreadShare, work: impl Fn(J) -> R + Send + Sync + 'a) -> Self {
        let state = State {
            waiting: VecDeque::new(),
            started: VecDeque::new(),
            taken: 0,
            owner_sleeps: false,
        };
        let list = Arc::new(JobList {
            work: Box::new(work),
            state: Mutex::new(state),
            finished: Condvar::new(),
            results: AtomicUsize::new(0),
        });
        let jobs: Arc<dyn Jobs + 'a> = list.clone();
        #[expect(unsafe_code, reason = "a scope would wait for workers that never started")]
        // SAFETY: only the lifetime changes. Workers reach the jobs under the read lock alone, and
        // `close` removes them under the write lock.
        let jobs = unsafe { std::mem::transmute::<Arc<dyn Jobs + 'a>, Arc<dyn Jobs>>(jobs) };
        let handle = Arc::new(QueueHandle {
            share: share.clone(),
            parent: RUNNING.is_set().then(|| RUNNING.with(Arc::clone)),
            waiting: AtomicUsize::new(0),
            jobs: RwLock::new(Some(jobs)),
        });
        lock(&share.scheduler.state).queues.push(Arc::clone(&handle));
        Self {
            list,
            handle,
            scheduler: Arc::clone(&share.scheduler),
            len: 0,
            invariant: PhantomData,
        }
    }

    /// The most threads that work on it, counting its owner.
    pub fn width(&self) -> usize {
        self.handle.share.width
    }

    /// Adds a job, on which a worker may start at once.
    pub fn push(&mut self, job: J) {
        self.extend([job]);
    }

    pub(super) fn extend(&mut self, jobs: impl IntoIterator<Item = J>) {
        let mut state = lock(&self.list.state);
        state.waiting.extend(jobs);
        self.len = state.waiting.len() + state.started.len();
        self.handle.waiting.store(state.waiting.len(), SeqCst);
        drop(state);
        self.scheduler.announce(&self.handle);
    }

    /// The oldest result if it is ready, or if there are more than `limit` jobs. This is what keeps
    /// a producer from running ahead.
    pub fn pop_beyond(&mut self, limit: usize) -> Option<R> {
        if self.len > limit { self.pop() } else { self.try_pop() }
    }

    /// A job's panic goes on from here.
    fn try_pop(&mut self) -> Option<R> {
        let mut state = lock(&self.list.state);
        let result = state.started.pop_front_if(|result| result.is_some())??;
        state.taken += 1;
        self.len -= 1;
        drop(state);
        Some(result.unwrap_or_else(|panic| resume_unwind(panic)))
    }

    /// The oldest result, if there is a job. The caller works until it is ready.
    pub fn pop(&mut self) -> Option<R> {
        let mut is_idle = false;
        while self.len > 0 {
            let progress = |queue: &Self| {
                [&queue.list.results, &queue.scheduler.news].map(|it| it.load(SeqCst))
            };
            let seen = progress(self);
            if let Some(result) = self.try_pop() {
                return Some(result);
            }
            if self.handle.run_one() || self.scheduler.help_beneath(&self.handle) {
                is_idle = false;
            } else if is_idle || !linger(|| progress(self) != seen) {
                is_idle = true;
                self.nap();
            }
        }
        None
    }

    /// Sleeps until the oldest result is ready, or it is time to look for jobs beneath.
    fn nap(&self) {
        let mut state = lock(&self.list.state);
        state.owner_sleeps = true;
        let is_running = |state: &mut State<J, R>| matches!(state.started.front(), Some(None));
        let woken = self.list.finished.wait_timeout_while(state, LINGER, is_running);
        woken.unwrap_or_else(PoisonError::into_inner).0.owner_sleeps = false;
    }
}

impl<J, R> Drop for Queue<'_, J, R> {
    fn drop(&mut self) {
        let mut state = lock(&self.list.state);
        state.waiting.clear();
        self.handle.waiting.store(0, SeqCst);
        drop(state);
        close(&self.handle, &self.scheduler);
    }
}

/// Takes a queue away from the workers, and waits until none is in it.
fn close(handle: &Arc<QueueHandle>, scheduler: &Scheduler) {
    if handle.jobs.read().is_ok_and(|jobs| jobs.is_none()) {
        return;
    }
    lock(&scheduler.state).queues.retain(|other| !Arc::ptr_eq(other, handle));
    // Workers are about to leave, and waiting for the lock would put this thread to sleep.
    linger(|| handle.jobs.try_write().is_ok());
    *handle.jobs.write().unwrap_or_else(PoisonError::into_inner) = None;
}
