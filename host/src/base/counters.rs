//! Running totals of what this process has done.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use h5zwasm_platform::PerProcess;

use crate::base::lock;

fn all() -> &'static Mutex<BTreeMap<String, &'static AtomicU64>> {
    static ALL: PerProcess<Mutex<BTreeMap<String, &AtomicU64>>> = PerProcess::empty();
    ALL.get_or_init(Mutex::default)
}

/// Every counter by name. They only ever rise, and a forked child starts from none.
pub fn counters() -> BTreeMap<String, u64> {
    lock(all()).iter().map(|(name, count)| (name.clone(), count.load(Relaxed))).collect()
}

/// A handle on one total.
#[derive(Clone, Copy)]
pub struct Counter(&'static AtomicU64);

impl Counter {
    /// The counter of this name, which lasts as long as the process.
    pub fn named(name: impl Into<String>) -> Self {
        Self(lock(all()).entry(name.into()).or_insert_with(|| Box::leak(Box::default())))
    }

    /// Adds to it.
    pub fn add(self, amount: usize) {
        self.0.fetch_add(amount as u64, Relaxed);
    }
}

/// The totals for one direction of the whole process, or of one compressor.
#[derive(Clone, Copy)]
pub(crate) struct Traffic([Counter; 4]);

impl Traffic {
    /// The counters for encoding and for decoding. `unit` is what is counted.
    pub fn pair(prefix: &str, unit: &str) -> [Self; 2] {
        ["encode", "decode"].map(|direction| {
            let names = [unit, "bytes_in", "bytes_out", "nanoseconds"];
            Self(names.map(|name| Counter::named(format!("{prefix}{direction}.{name}"))))
        })
    }

    pub fn add(self, bytes_in: usize, bytes_out: usize, time: std::time::Duration) {
        let amounts = [1, bytes_in, bytes_out, time.as_nanos() as usize];
        self.0.iter().zip(amounts).for_each(|(counter, amount)| counter.add(amount));
    }
}
