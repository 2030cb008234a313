//! Runs small uses of the pool in every order of their threads, up to a number of preemptions, and
//! with every stale value that a weak memory order allows. loom fails on a deadlock, and on an access
//! to a cell that nothing orders after the last one.

mod base;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base::pool::{Gate, Pool, Queue, ThreadShare};
use loom::cell::UnsafeCell;

/// Plain memory that jobs borrow, as they do a caller's chunk.
struct Borrowed(UnsafeCell<usize>);

// SAFETY: loom checks each access.
unsafe impl Sync for Borrowed {}

impl Borrowed {
    fn new() -> Self {
        Self(UnsafeCell::new(0))
    }

    fn count(&self) -> usize {
        // SAFETY: as above.
        self.0.with_mut(|value| unsafe {
            *value += 1;
            *value
        })
    }
}

fn each_job_runs_once_and_its_owner_sees_what_it_wrote(share: ThreadShare) {
    let cells = [(); 3].map(|()| Borrowed::new());
    cells.iter().for_each(|cell| _ = cell.count());
    let results = share.map(vec![0, 1, 2], |job| (job, cells[job].count()));
    assert_eq!(results, [(0, 2), (1, 2), (2, 2)]);
    assert!(cells.iter().all(|cell| cell.count() == 3));
}

fn a_queue_that_is_dropped_leaves_no_worker_with_its_memory(share: ThreadShare) {
    let cell = Borrowed::new();
    Queue::scoped(&share, |()| cell.count(), |queue| queue.push(()));
    assert!(cell.count() <= 2);
}

fn jobs_may_have_jobs(share: ThreadShare) {
    let cells = [(); 2].map(|()| Borrowed::new());
    let inner = |_| share.map(vec![0, 1], |job| cells[job].count());
    let results = share.map(vec![true, false], |nests| if nests { inner(()) } else { Vec::new() });
    assert_eq!(results, [vec![1, 1], vec![]]);
}

fn a_worker_that_has_slept_comes_back(share: ThreadShare) {
    assert_eq!(share.map(vec![1, 2], |job| job), [1, 2]);
    // Nobody but a worker will run this job.
    let (sender, receiver) = loom::sync::mpsc::channel();
    let sender = std::sync::Mutex::new(Some(sender));
    let work = |()| sender.lock().unwrap().take().unwrap().send(()).unwrap();
    Queue::scoped(&share, work, |queue| {
        queue.push(());
        receiver.recv().unwrap();
    });
}

fn a_gate_lets_in_one_caller_at_a_time(share: ThreadShare) {
    let (gate, cell) = (Arc::new(Gate::new(1)), Arc::new(Borrowed::new()));
    let enter = move || share.narrowed(Arc::clone(&gate), 1, |_| cell.count());
    let other = loom::thread::spawn(enter.clone());
    assert_eq!(enter() + other.join().unwrap(), 3);
}

macro_rules! check {
    ($($case:ident on $width:literal threads with $preemptions:literal preemptions;)*) => {$({
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some($preemptions);
        model.check(|| {
            RUNS.fetch_add(1, Relaxed);
            // The model's first thread has too little stack.
            let run = || {
                let pool = Pool::default();
                $case(pool.share($width, [Arc::new(Gate::new($width - 1))]));
            };
            base::sync::spawn("", base::sync::THREAD_STACK, run).unwrap();
        });
        println!("{} on {} threads: {} runs", stringify!($case), $width, RUNS.load(Relaxed));
    })*};
}

fn main() {
    check! {
        each_job_runs_once_and_its_owner_sees_what_it_wrote on 2 threads with 3 preemptions;
        each_job_runs_once_and_its_owner_sees_what_it_wrote on 3 threads with 1 preemptions;
        a_queue_that_is_dropped_leaves_no_worker_with_its_memory on 2 threads with 4 preemptions;
        jobs_may_have_jobs on 2 threads with 2 preemptions;
        a_worker_that_has_slept_comes_back on 2 threads with 3 preemptions;
        a_gate_lets_in_one_caller_at_a_time on 1 threads with 4 preemptions;
    }
}
