//! An array that the program has on a device.
#![allow(unsafe_code, reason = "C describes it by a pointer and a stream")]

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use h5zwasm_format::{Error, Result};

use super::api::{self, Handle, cu};
use super::device::{Device, Entered};
use super::event::Event;
use super::memory::Pinned;
use super::queue::DeviceQueue;
use super::waiting::poll;
use super::{Copies, Data, Owner, Strided};

/// `H5ZWASM_ANY_STREAM`, for an array whose work may be in any stream of its device.
const ANY_STREAM: usize = usize::MAX;

/// The program's device array, with none of the program's work on it pending.
pub struct Foreign {
    /// Where its elements are.
    pub array: Strided,
    pub(crate) device: &'static Device,
}

/// A part of the array that is on its way to the host, in C order.
pub struct Download(Data);

/// A part of the array that is on its way from the host.
pub struct Upload(Arc<DeviceQueue>);

impl Foreign {
    /// Checks that the array lies in one allocation, and waits for the work that is in its stream.
    /// A null stream is the default one. An error of `keep_going` ends the wait.
    ///
    /// # Safety
    ///
    /// The stream must be open, and the memory stay allocated as long as this value lives.
    pub unsafe fn new(
        array: Strided,
        stream: *mut c_void,
        keep_going: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Self> {
        let device = home_of(&array)?;
        if stream.addr() == ANY_STREAM {
            // SAFETY: it takes no arguments.
            unsafe { cu!(device, cuCtxSynchronize()) }?;
        } else {
            // SAFETY: the caller promises this.
            let ready = unsafe { end_of(Handle(stream), device) }?;
            poll(|_| keep_going().and_then(|()| ready.is_reached()))?;
        }
        Ok(Self { array, device })
    }

    /// Starts to fetch a part of the array.
    pub fn download(&self, part: &Strided) -> Result<Download> {
        let (queue, len) = (DeviceQueue::open(self.device)?, part.byte_len());
        let mut packed = Data::borrowed(&queue, part.address, len);
        if !part.is_packed() {
            packed = Data::blank(&queue, len, Owner::Host)?;
            let mut copies = Copies::default();
            copies.add(&Strided::packed(packed.address()?, &part.shape, part.size), part);
            copies.run(&queue)?;
        }
        packed.prefetch().map(|()| Download(packed))
    }

    /// Starts to put the bytes that `write` makes, in C order, into a part of the array.
    pub fn upload(
        &self,
        part: &Strided,
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Upload> {
        let (queue, len) = (DeviceQueue::open(self.device)?, part.byte_len());
        let mut bytes = Pinned::new(self.device, len)?;
        write(&mut bytes)?;
        if part.is_packed() {
            queue.send(&Arc::new(bytes), part.address)?;
        } else {
            let address = Data::blank(&queue, len, Owner::Host)?.address()?;
            queue.send(&Arc::new(bytes), address)?;
            let mut copies = Copies::default();
            copies.add(part, &Strided::packed(address, &part.shape, part.size));
            copies.run(&queue)?;
        }
        Ok(Upload(queue))
    }

    /// Puts one element into every place of some parts of the array.
    pub fn fill(&self, parts: impl Iterator<Item = Strided>, element: &[u8]) -> Result<()> {
        let mut parts = parts.peekable();
        if parts.peek().is_none() {
            return Ok(());
        }
        let (queue, mut copies) = (DeviceQueue::open(self.device)?, Copies::default());
        let address = Data::of(&queue, element)?.address()?;
        for part in parts {
            let strides = vec![0; part.shape.len()];
            copies.add(&part, &Strided { address, strides, ..part.clone() });
        }
        copies.run(&queue).and_then(|()| queue.wait())
    }

    /// Fails if its device has, so that the array can't be reached any more.
    pub fn check(&self) -> Result<()> {
        self.device.check().map_err(|cause| cause.within("the array is out of reach"))
    }
}

impl Drop for Foreign {
    fn drop(&mut self) {
        self.device.trim();
    }
}

impl Download {
    /// Waits for the bytes.
    pub fn bytes(&mut self) -> Result<&[u8]> {
        self.0.on_host()
    }
}

impl Upload {
    /// Waits until the array has the bytes.
    pub fn finish(self) -> Result<()> {
        self.0.wait()
    }
}

/// The device in whose primary context an array can be used, and in one of whose allocations it lies.
fn home_of(array: &Strided) -> Result<&'static Device> {
    let devices = Device::all()?;
    let (mut ordinal, mut start, mut len): (c_int, u64, usize) = (0, 0, 0);
    let ask = |answer: *mut c_void, attribute| {
        // SAFETY: each caller passes room for its attribute's type. Any address may be asked about.
        unsafe { cu!(cuPointerGetAttribute(answer, attribute, array.address)) }
            .map_err(|error| Error::invalid(error).within("the array is not on a CUDA device"))
    };
    ask((&raw mut ordinal).cast(), api::POINTER_DEVICE_ORDINAL)?;
    let device = devices.get(ordinal as usize);
    let device = device.ok_or_else(|| Error::invalid("the array is on no visible device"))?;
    device.within(|| {
        ask((&raw mut start).cast(), api::POINTER_RANGE_START)?;
        ask((&raw mut len).cast(), api::POINTER_RANGE_SIZE)
    })??;
    let [low, high] = array.bounds();
    if low < start.into() || high > i128::from(start) + len as i128 {
        return Err(Error::invalid("the array reaches beyond its allocation on the device"));
    }
    // Memory from a pool or a mapping has no context.
    let mut context = Handle::NULL;
    _ = ask((&raw mut context).cast(), api::POINTER_CONTEXT);
    if context != Handle::NULL && context != device.context()? {
        return Err(Error::invalid("the array is not in its device's primary context"));
    }
    Ok(device)
}

/// The point after all that is in a stream now. CuPy names the current stream, which needn't be on
/// the array's device. A default stream is.
///
/// # Safety
///
/// The stream must be open.
unsafe fn end_of(stream: Handle, home: &'static Device) -> Result<Event> {
    let (mut capture, mut context, mut handle) = (0, Handle::NULL, 0);
    // SAFETY: the caller promises this, and each pointer is to one number or handle.
    unsafe {
        let is_known =
            cu!(home, cuStreamIsCapturing(stream, &raw mut capture) but api::CAPTURE_IMPLICIT)?;
        if !is_known || capture != 0 {
            return Err(Error::invalid(
                "the array's stream is capturing a graph, and a file can't be part of one",
            ));
        }
        cu!(home, cuStreamGetCtx(stream, &raw mut context))?;
        let _entered = Entered::new(context)?;
        cu!(cuCtxGetDevice(&raw mut handle))?;
    }
    let device = Device::all()?.iter().find(|device| device.handle == handle);
    let device =
        device.ok_or_else(|| Error::invalid("the array's stream is on no visible device"))?;
    Event::at(device, stream, api::EVENT_DISABLE_TIMING)
}
