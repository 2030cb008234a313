//! Streams. A queue keeps alive what its work uses, and nothing waits for a whole device.
#![allow(unsafe_code, reason = "the driver is a C library")]

use std::any::Any;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use h5zwasm_format::{Error, Result};

use super::Device;
use super::api::{self, Handle, PeerCopy, PeerSide, cu};
use super::event::Event;
use super::kernels::Copies;
use super::memory::{Memory, Owner, Pinned};
use super::module::Module;
use super::store::Kind;
use super::strided::Strided;
use super::waiting::{Leaving, poll};
use crate::base::counters::Counter;
use crate::base::lock;
use crate::sandbox::imports::Geometry;

/// With more than this pending, a queue waits before it takes an upload or a launch.
const MAX_STAGED_BYTES: usize = 256 << 20;
const MAX_HELD: usize = 4096;
const MAX_THREADS: u64 = 1024;
const MAX_SHARED_BYTES: u32 = 48 << 10;

pub struct DeviceQueue {
    pub device: &'static Device,
    stream: Handle,
    pending: Mutex<Pending>,
}

/// What has been queued since the last wait.
#[derive(Default)]
struct Pending {
    held: Vec<Arc<dyn Any + Send + Sync>>,
    staged_bytes: usize,
    /// The points before and after each launch of a guest's.
    timers: Vec<[Event; 2]>,
}

pub enum Argument {
    Memory(Arc<Memory>, u64),
    Scalar(Vec<u8>),
}

/// One side of a pitched copy.
pub struct Rows<'a> {
    pub memory: &'a Arc<Memory>,
    pub offset: u64,
    pub pitch: u64,
}

impl DeviceQueue {
    pub fn open(device: &'static Device) -> Result<Arc<Self>> {
        // This notices a reset before anything is taken from the pools.
        device.within(|| ())?;
        let idle = lock(&device.streams).pop();
        let stream = idle.map_or_else(|| device.new_stream(), Ok)?;
        Ok(Arc::new(Self { device, stream, pending: Mutex::default() }))
    }

    /// Keeps something until the next wait.
    pub(super) fn hold<T: Any + Send + Sync>(&self, used: &Arc<T>) {
        lock(&self.pending).held.push(Arc::clone(used) as _);
    }

    /// The address of a range of memory, which from now on is in use.
    pub(super) fn address(&self, memory: &Arc<Memory>, offset: u64, len: u64) -> Result<u64> {
        if memory.device != self.device {
            return Err(Error::invalid("the buffer is on another device than the queue"));
        }
        self.take_up(memory)?;
        memory.address(offset, len)
    }

    /// Holds memory, and puts later work behind its zeroing.
    fn take_up(&self, memory: &Arc<Memory>) -> Result<()> {
        self.hold(memory);
        let elsewhere = memory.zeroed.get().filter(|(stream, _)| *stream != self.stream.0.addr());
        elsewhere.map_or(Ok(()), |(_, event)| self.wait_for(event))
    }

    pub fn allocate(&self, len: usize, owner: Owner) -> Result<Arc<Memory>> {
        self.allocate_as(Kind::Pooled, len, owner)
    }

    pub(super) fn allocate_as(&self, kind: Kind, len: usize, owner: Owner) -> Result<Arc<Memory>> {
        let mut is_zeroed = false;
        let zero = |address, len| self.zero(address, len).map(|()| is_zeroed = true);
        let memory = Arc::new(Memory::new(self.device, (kind, len), owner, zero)?);
        self.hold(&memory);
        if is_zeroed {
            _ = memory.zeroed.set((self.stream.0.addr(), self.mark()?));
        }
        Ok(memory)
    }

    /// The caller sees to it that the memory is held.
    pub(super) fn zero(&self, address: u64, len: usize) -> Result<()> {
        // SAFETY: this touches only device memory.
        unsafe { cu!(self.device, cuMemsetD8Async(address, 0, len, self.stream)) }
    }

    pub fn upload(&self, memory: &Arc<Memory>, offset: u64, bytes: &[u8]) -> Result<()> {
        memory.address(offset, bytes.len() as u64)?;
        self.relieve()?;
        self.send(&self.stage(bytes)?, self.address(memory, offset, bytes.len() as u64)?)
    }

    pub(super) fn stage(&self, bytes: &[u8]) -> Result<Arc<Pinned>> {
        let mut staged = Pinned::new(self.device, bytes.len())?;
        staged.copy_from_slice(bytes);
        Ok(Arc::new(staged))
    }

    /// Waits for all earlier work too.
    pub fn download(&self, memory: &Arc<Memory>, offset: u64, len: u64) -> Result<Vec<u8>> {
        let staged = self.fetch(self.address(memory, offset, len)?, len as usize)?;
        self.wait().map(|()| staged.to_vec())
    }

    pub(super) fn send(&self, bytes: &Arc<Pinned>, address: u64) -> Result<()> {
        let (start, len) = (bytes.start().cast(), bytes.byte_len());
        self.hold(bytes);
        lock(&self.pending).staged_bytes += len.max(64 << 10);
        Counter::named("cuda.upload_bytes").add(len);
        // SAFETY: the host's bytes are held, and being shared they can't change.
        unsafe { cu!(self.device, cuMemcpyHtoDAsync_v2(address, start, len, self.stream)) }
    }

    /// The result must not be read before the next wait.
    pub(super) fn fetch(&self, address: u64, len: usize) -> Result<Arc<Pinned>> {
        let bytes = Arc::new(Pinned::new(self.device, len)?);
        self.hold(&bytes);
        Counter::named("cuda.download_bytes").add(len);
        // SAFETY: the host's bytes are held, and there are `len` of them.
        unsafe {
            cu!(self.device, cuMemcpyDtoHAsync_v2(bytes.start().cast(), address, len, self.stream))
        }?;
        Ok(bytes)
    }

    pub fn copy(&self, to: &Rows, from: &Rows, width: u64, rows: u64) -> Result<()> {
        let [target, source] = [to.checked(width, rows)?, from.checked(width, rows)?];
        if [to, from].iter().all(|side| side.memory.device != self.device) {
            return Err(Error::invalid("neither buffer is on the queue's device"));
        }
        if width == 0 || rows == 0 {
            return Ok(());
        }
        self.relieve()?;
        [to, from].iter().try_for_each(|side| self.take_up(side.memory))?;
        if to.memory.device == from.memory.device {
            // Within a device, the driver's 2D copy may refuse a pitch that it hasn't chosen.
            let mut copies = Copies::default();
            copies.add(&target, &source);
            return copies.run(self);
        }
        // The driver has no 2D copy between contexts.
        let side = |side: &Rows, it: &Strided| {
            let context = side.memory.device.context();
            context.map(|context| {
                PeerSide::rows(context, it.address, it.strides[0] as usize, it.shape[0])
            })
        };
        let (source, target) = (side(from, &source)?, side(to, &target)?);
        let copy = PeerCopy { source, target, extents: [width as usize, rows as usize, 1] };
        // SAFETY: both sides are held, and their rows lie within them.
        unsafe { cu!(self.device, cuMemcpy3DPeerAsync(&raw const copy, self.stream)) }
    }

    pub fn launch(
        &self,
        module: &Arc<Module>,
        kernel: &str,
        geometry: &Geometry,
        arguments: Vec<Argument>,
    ) -> Result<()> {
        geometry.check()?;
        let value = |argument| match argument {
            Argument::Memory(memory, at) => Ok(self.address(&memory, at, 0)?.to_le_bytes().into()),
            Argument::Scalar(bytes) => Ok(bytes),
        };
        let mut values = arguments.into_iter().map(value).collect::<Result<Vec<Vec<u8>>>>()?;
        let function = module.function(self.device, kernel, values.iter().map(Vec::len))?;
        let mut pointers: Vec<*mut c_void> =
            values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
        self.hold(module);
        Counter::named("cuda.launches").add(1);
        let Geometry { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes } = *geometry;
        let (stream, given, extra) = (self.stream, pointers.as_mut_ptr(), null_mut());
        // SAFETY: the driver copies as many bytes of each value as the PTX declares, which is how
        // many there are. What the kernel does is on the user who has granted it.
        unsafe {
            cu!(
                self.device,
                cuLaunchKernel(
                    function,
                    gx,
                    gy,
                    gz,
                    bx,
                    by,
                    bz,
                    shared_bytes,
                    stream,
                    given,
                    extra
                )
            )
        }
    }

    /// Adds the device's time for what `work` queues to `cuda.kernel_nanoseconds`.
    pub fn timed(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.relieve()?;
        let mark = || Event::at(self.device, self.stream, api::EVENT_DEFAULT);
        let before = mark()?;
        work()?;
        let after = mark()?;
        lock(&self.pending).timers.push([before, after]);
        Ok(())
    }

    pub fn mark(&self) -> Result<Event> {
        Event::at(self.device, self.stream, api::EVENT_DISABLE_TIMING)
    }

    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are open. The event may be destroyed as soon as this returns.
        unsafe { cu!(self.device, cuStreamWaitEvent(self.stream, event.handle, 0)) }
    }

    /// Returns when all that is queued is done.
    pub fn wait(&self) -> Result<()> {
        let mut pending = lock(&self.pending);
        if pending.held.is_empty() {
            return self.device.check();
        }
        Counter::named("cuda.waits").add(1);
        let is_done = |waited| {
            // SAFETY: the stream is open.
            let is_done =
                unsafe { cu!(self.device, cuStreamQuery(self.stream) but api::NOT_READY) }?;
            Ok(is_done || Leaving::check(self.device, waited).map(|()| false)?)
        };
        poll(is_done).map_err(|error| self.device.break_down(error))?;
        let timers = std::mem::take(&mut *pending).timers;
        let times =
            timers.iter().filter_map(|[before, after]| after.nanoseconds_since(before).ok());
        Counter::named("cuda.kernel_nanoseconds").add(times.sum());
        Ok(())
    }

    fn relieve(&self) -> Result<()> {
        let is_full = |it: &Pending| it.staged_bytes > MAX_STAGED_BYTES || it.held.len() > MAX_HELD;
        if is_full(&lock(&self.pending)) { self.wait() } else { Ok(()) }
    }
}

impl Drop for DeviceQueue {
    fn drop(&mut self) {
        if self.wait().is_ok() {
            lock(&self.device.streams).push(self.stream);
        }
    }
}

impl Rows<'_> {
    fn checked(&self, width: u64, rows: u64) -> Result<Strided> {
        let pitch = if rows > 1 { self.pitch } else { width };
        if pitch < width || pitch > i32::MAX as u64 {
            return Err(Error::invalid("a pitch must be at least the width, and under 2 GiB"));
        }
        let len =
            rows.checked_sub(1).map_or(0, |it| it.saturating_mul(pitch).saturating_add(width));
        let (address, shape) = (self.memory.address(self.offset, len)?, [rows, width]);
        let (shape, strides) = (shape.map(|it| it as usize).into(), vec![pitch as isize, 1]);
        Ok(Strided { address, shape, strides, size: 1 })
    }
}

impl Geometry {
    /// These are the limits of every device since Turing.
    fn check(&self) -> Result<()> {
        let Self { grid, block, shared_bytes } = *self;
        let within = |given: [u32; 3], most: [u32; 3]| {
            given.iter().zip(most).all(|(given, most)| (1..=most).contains(given))
        };
        let is_possible = within(grid, [i32::MAX as u32, 65_535, 65_535])
            && within(block, [1024, 1024, 64])
            && block.map(u64::from).iter().product::<u64>() <= MAX_THREADS
            && shared_bytes <= MAX_SHARED_BYTES;
        is_possible.then_some(()).ok_or_else(|| {
            Error::invalid(format_args!(
                "no device runs a grid of {grid:?} with blocks of {block:?} and {shared_bytes} \
                 shared bytes"
            ))
        })
    }
}
