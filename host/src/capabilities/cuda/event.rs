//! Points in a stream, for other streams to wait for, and for timing.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::ffi::c_uint;

use h5zwasm_format::Result;

use super::Device;
use super::api::{self, Handle, cu};

pub struct Event {
    device: &'static Device,
    pub(super) handle: Handle,
}

impl Event {
    /// The point after all that is in a stream now. That must be open, and of this device.
    pub(super) fn at(device: &'static Device, stream: Handle, flags: c_uint) -> Result<Self> {
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is to one handle.
        unsafe { cu!(device, cuEventCreate(&raw mut handle, flags)) }?;
        let event = Self { device, handle };
        // SAFETY: both handles are open.
        unsafe { cu!(device, cuEventRecord(handle, stream)) }.map(|()| event)
    }

    pub(super) fn is_reached(&self) -> Result<bool> {
        // SAFETY: the handle is open.
        unsafe { cu!(self.device, cuEventQuery(self.handle) but api::NOT_READY) }
    }

    pub(super) fn nanoseconds_since(&self, before: &Self) -> Result<usize> {
        let (mut milliseconds, start, end) = (0.0, before.handle, self.handle);
        // SAFETY: the pointer is to one number, and both events are open.
        unsafe { cu!(self.device, cuEventElapsedTime(&raw mut milliseconds, start, end)) }?;
        Ok((f64::from(milliseconds) * 1e6) as usize)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the handle is open. The driver keeps an event that is pending until it is
        // reached.
        _ = unsafe { cu!(self.device, cuEventDestroy_v2(self.handle)) };
    }
}
