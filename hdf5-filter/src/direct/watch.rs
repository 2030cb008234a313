//! Asking the caller, now and then, whether to go on.

use std::time::{Duration, Instant};

use h5zwasm::{Error, ErrorKind, Result};

pub const INTERVAL: Duration = Duration::from_millis(50);

pub struct Watch<'a> {
    keep_going: &'a dyn Fn() -> bool,
    last: Instant,
}

impl<'a> Watch<'a> {
    pub fn new(keep_going: &'a dyn Fn() -> bool) -> Self {
        Self { keep_going, last: Instant::now() }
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
