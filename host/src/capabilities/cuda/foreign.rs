//! An array that the program has on a device.
#![allow(unsafe_code, reason = "C describes it by a pointer and a stream")]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::{CUcontext, CUevent_flags, CUpointer_attribute as Attribute, CUstream};
use h5zwasm_format::{Error, Result};

use super::driver::{Device, Entered, cu};
use super::event::Event;
use super::queue::DeviceQueue;
use super::{Copies, Data, Owner, Strided};

/// The program's device array, which is ready once its stream has come this far.
pub struct Foreign {
    /// Where its elements are.
    pub array: Strided,
    pub(crate) device: &'static Device,
    ready: Event,
}

impl Foreign {
    /// Checks that the array lies in one allocation. A null stream is the default one.
    ///
    /// # Safety
    ///
    /// The stream must be open, and the memory stay allocated as long as this value lives.
    pub unsafe fn new(array: Strided, stream: *mut c_void) -> Result<Self> {
        let devices = Device::all()?;
        let (mut ordinal, mut start, mut len): (c_int, u64, usize) = (0, 0, 0);
        let ask = |answer: *mut c_void, attribute| {
            // SAFETY: each caller passes room for its attribute's type. Any address may be asked
            // about.
            unsafe { cu!(cuPointerGetAttribute(answer, attribute, array.address)) }
                .map_err(|error| Error::invalid(error).within("the array is not on a CUDA device"))
        };
        ask((&raw mut ordinal).cast(), Attribute::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)?;
        let device = devices.get(ordinal as usize);
        let device = device.ok_or_else(|| Error::invalid("the array is on no visible device"))?;
        device.within(|| {
            ask((&raw mut start).cast(), Attribute::CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)?;
            ask((&raw mut len).cast(), Attribute::CU_POINTER_ATTRIBUTE_RANGE_SIZE)
        })??;
        let [low, high] = array.bounds();
        if low < start.into() || high > i128::from(start) + len as i128 {
            return Err(Error::invalid("the array reaches beyond its allocation on the device"));
        }
        // Memory from a pool or a mapping has no context.
        let mut context: CUcontext = null_mut();
        _ = ask((&raw mut context).cast(), Attribute::CU_POINTER_ATTRIBUTE_CONTEXT);
        if !context.is_null() && context != device.context()? {
            return Err(Error::invalid("the array is not in its device's primary context"));
        }
        // SAFETY: the caller promises this.
        let streams_device = unsafe { device_of(stream.cast(), device) }?;
        let ready =
            Event::at(streams_device, stream.cast(), CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        Ok(Self { array, device, ready })
    }

    /// A queue whose work comes after the program's.
    pub(crate) fn queue(&self) -> Result<Arc<DeviceQueue>> {
        let queue = DeviceQueue::open(self.device)?;
        queue.wait_for(&self.ready).map(|()| queue)
    }

    /// Shows `take` a part of the array, in C order.
    pub fn download<T>(&self, part: &Strided, take: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let queue = self.queue()?;
        if part.is_packed() {
            let bytes = queue.fetch(part.address, part.byte_len())?;
            return queue.wait().map(|()| take(&bytes));
        }
        let mut packed = Data::blank(&queue, part.byte_len(), Owner::Host)?;
        let mut copies = Copies::default();
        copies.add(&Strided::packed(packed.address()?, &part.shape, part.size), part);
        copies.run(&queue)?;
        packed.on_host().map(take)
    }

    /// Puts one element into every place of some parts of the array.
    pub fn fill(&self, parts: impl Iterator<Item = Strided>, element: &[u8]) -> Result<()> {
        let mut parts = parts.peekable();
        if parts.peek().is_none() {
            return Ok(());
        }
        let (queue, mut copies) = (self.queue()?, Copies::default());
        let address = Data::of(&queue, element)?.address()?;
        for part in parts {
            let strides = vec![0; part.shape.len()];
            copies.add(&part, &Strided { address, strides, ..part.clone() });
        }
        copies.run(&queue).and_then(|()| queue.wait())
    }

    /// Puts bytes in C order into a part of the array.
    pub fn upload(&self, part: &Strided, bytes: &[u8]) -> Result<()> {
        assert_eq!(bytes.len(), part.byte_len());
        let queue = self.queue()?;
        if part.is_packed() {
            queue.send(&queue.stage(bytes)?, part.address)?;
        } else {
            let (address, mut copies) = (Data::of(&queue, bytes)?.address()?, Copies::default());
            copies.add(part, &Strided::packed(address, &part.shape, part.size));
            copies.run(&queue)?;
        }
        queue.wait()
    }
}

/// CuPy names the current stream, which needn't be on the array's device. A default stream is.
///
/// # Safety
///
/// The stream must be open.
unsafe fn device_of(stream: CUstream, home: &'static Device) -> Result<&'static Device> {
    let (mut context, mut handle) = (null_mut(), 0);
    // SAFETY: the caller promises this, and each pointer is to one handle.
    unsafe {
        cu!(home, cuStreamGetCtx(stream, &raw mut context))?;
        let _entered = Entered::new(context)?;
        cu!(cuCtxGetDevice(&raw mut handle))?;
    }
    let device = Device::all()?.iter().find(|device| device.handle == handle);
    device.ok_or_else(|| Error::invalid("the array's stream is on no visible device"))
}
