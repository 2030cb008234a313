//! The caller during a long call: whether it wants to go on, and its lock on HDF5.

use std::time::{Duration, Instant};

use h5zwasm::{Error, ErrorKind, Result};

pub const INTERVAL: Duration = Duration::from_millis(50);

/// The lock by which a program lets one thread at a time call HDF5. The caller holds it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct HeldLock {
    release: extern "C" fn(),
    acquire: extern "C" fn(),
}

pub struct Watch<'a> {
    keep_going: &'a dyn Fn() -> bool,
    /// Present if other threads may have their turn during this call.
    pub lock: Option<HeldLock>,
    last: Instant,
}

impl<'a> Watch<'a> {
    pub fn new(keep_going: &'a dyn Fn() -> bool) -> Self {
        Self { keep_going, lock: None, last: Instant::now() }
    }

    /// Runs `work`, which must not call HDF5, while other threads may.
    pub fn unlocked<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        struct Acquire(HeldLock);
        impl Drop for Acquire {
            fn drop(&mut self) {
                (self.0.acquire)();
            }
        }
        let _acquire = self.lock.inspect(|lock| (lock.release)()).map(Acquire);
        work(self)
    }

    /// Call this between chunks, on the caller's thread.
    pub fn check(&mut self) -> Result<()> {
        if self.last.elapsed() > INTERVAL {
            if !(self.keep_going)() {
                return Err(Error::new(ErrorKind::Interrupted, "it was interrupted"));
            }
            self.last = Instant::now();
        }
        Ok(())
    }
}
