//! Gives back the memory of instances and buffers that have lain idle for a few seconds.
//!
//! Its thread lives only while there is something to give back.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, Weak};
use std::thread;
use std::time::Duration;

use h5zwasm_platform::PerProcess;
use h5zwasm_platform::thread::spawn;

use crate::base::lock;

/// What goes unused from one round to the next is dropped.
const ROUND: Duration = Duration::from_secs(2);

/// Something that keeps idle memory for reuse.
pub(crate) trait IdleCache: Send + Sync {
    /// Drops what hasn't been used since the last call, and tells whether anything is left.
    fn sweep(&self) -> bool;
}

/// Sweeps the process's caches every few seconds.
#[derive(Default)]
pub(crate) struct IdleReaper {
    caches: Mutex<Vec<Weak<dyn IdleCache>>>,
    at_work: AtomicBool,
}

impl IdleReaper {
    pub fn get() -> &'static Self {
        static REAPER: PerProcess<IdleReaper> = PerProcess::empty();
        REAPER.get_or_init(Self::default)
    }

    pub fn watch(&self, cache: Weak<dyn IdleCache>) {
        let mut caches = lock(&self.caches);
        caches.retain(|cache| cache.strong_count() > 0);
        caches.push(cache);
    }

    /// Says that a cache has just put something away.
    pub fn alert(&'static self) {
        if !self.at_work.load(SeqCst) && !self.at_work.swap(true, SeqCst) {
            // If no thread starts, `at_work` stays set, and the memory is simply kept.
            _ = spawn("h5zwasm-reaper", 256 << 10, || self.work());
        }
    }

    fn work(&self) {
        loop {
            thread::sleep(ROUND);
            if !self.sweep() {
                self.at_work.store(false, SeqCst);
                // Something may have been put away just before that, with no alert.
                if !self.sweep() || self.at_work.swap(true, SeqCst) {
                    return;
                }
            }
        }
    }

    fn sweep(&self) -> bool {
        let caches: Vec<_> = lock(&self.caches).iter().filter_map(Weak::upgrade).collect();
        caches.iter().filter(|cache| cache.sweep()).count() > 0
    }
}
