//! Points in a stream, for other streams to wait for, and for timing.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUevent_flags, CUresult};
use h5zwasm_format::{Error, Result};

use super::driver::{Device, Handle, check, cu};

pub struct Event {
    device: &'static Device,
    pub(super) handle: Handle<sys::CUevent_st>,
}

impl Event {
    /// The point after all that is in a stream now. That must be open, and of this device.
    pub(super) fn at(
        device: &'static Device,
        stream: sys::CUstream,
        flags: CUevent_flags,
    ) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to one handle.
        unsafe { cu!(device, cuEventCreate(&raw mut handle, flags as u32)) }?;
        let event = Self { device, handle: Handle(handle) };
        // SAFETY: both handles are open.
        unsafe { cu!(device, cuEventRecord(handle, stream)) }.map(|()| event)
    }

    pub(super) fn nanoseconds_since(&self, before: &Self) -> Result<usize> {
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        // cudarc binds only the newer form, which drivers before 12.8 lack.
        const NAME: &str = "cuEventElapsedTime";
        let mut milliseconds = 0.0;
        // SAFETY: cuda.h gives the function this type, and both events are open.
        self.device.within(|| unsafe {
            let elapsed = sys::culib().get::<Elapsed>(NAME).map_err(Error::unavailable)?;
            check(NAME, elapsed(&raw mut milliseconds, before.handle.0, self.handle.0))
        })??;
        Ok((f64::from(milliseconds) * 1e6) as usize)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is open. The driver keeps an event that is pending until it is
        // reached.
        _ = unsafe { cu!(self.device, cuEventDestroy_v2(self.handle.0)) };
    }
}
