//! Waiting for a device. The driver's own waits can't be interrupted, so these ask it repeatedly.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use h5zwasm_format::{Error, Result};

use super::Device;

/// Most waits are shorter than this, and a sleep would end far too late for them.
const SPIN: Duration = Duration::from_micros(500);
/// After that, each sleep lasts this part of the time that has passed, up to a limit.
const SLEEP_DIVISOR: u32 = 16;
const MAX_SLEEP: Duration = Duration::from_millis(10);
/// A batch takes milliseconds, so one that keeps a leaving transfer this long counts as hung.
const GRACE: Duration = Duration::from_secs(2);

/// Returns once `is_done`, which is told how long it has taken so far.
pub(super) fn poll(mut is_done: impl FnMut(Duration) -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !is_done(start.elapsed())? {
        match start.elapsed() {
            waited if waited < SPIN => thread::yield_now(),
            waited => thread::sleep((waited / SLEEP_DIVISOR).min(MAX_SLEEP)),
        }
    }
    Ok(())
}

/// A transfer that has failed or been interrupted. While this lives, work that doesn't end costs
/// its device, and no longer holds up those who wait for it.
pub struct Leaving(Vec<&'static Device>);

impl Leaving {
    pub(crate) fn new(devices: &[&'static Device]) -> Self {
        devices.iter().for_each(|device| _ = device.leaving.fetch_add(1, SeqCst));
        Self(devices.into())
    }

    /// Fails if a wait for this device should be given up.
    pub(super) fn check(device: &Device, waited: Duration) -> Result<()> {
        match waited > GRACE && device.leaving.load(SeqCst) > 0 {
            true => Err(Error::unavailable("a kernel has not ended")),
            false => Ok(()),
        }
    }
}

impl Drop for Leaving {
    fn drop(&mut self) {
        self.0.iter().for_each(|device| _ = device.leaving.fetch_sub(1, SeqCst));
    }
}
