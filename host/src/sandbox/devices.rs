//! The host functions by which a compressor uses CUDA devices, and the handles that it holds.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use h5zwasm_format::{Error, ErrorKind, Result};
use wasmtime::component::Resource;
use wasmtime::{ensure, format_err};

use super::instance::StoreState;
use super::wit::GuestError;
use super::wit::device::{self as wit, Host, HostBuffer, HostEvent, HostModule, HostQueue, Place};
use crate::cuda::{Argument, Event, Geometry, Memory, Module, Queue, Rows};

const MAX_HANDLES: usize = 4096;
const MAX_QUEUES: usize = 64;

/// What a guest's handle stands for.
pub enum Item {
    Buffer(Arc<Memory>),
    Queue(Arc<Queue>),
    Event(Arc<Event>),
    Module(Arc<Module>),
}

/// No number is used twice, so a handle from an earlier call can't come to mean something else.
#[derive(Default)]
pub struct Handles {
    items: HashMap<u32, Item>,
    last: u32,
    /// What this call has allocated. Pending work keeps it alive beyond its handle.
    allocated: Vec<Weak<Memory>>,
}

macro_rules! lookup {
    ($state:expr, $kind:ident, $handle:expr) => {
        match $state.handles.items.get(&$handle.rep()) {
            Some(Item::$kind(item)) => Ok(Arc::clone(item)),
            _ => Err(format_err!("it uses a CUDA handle from an earlier call")),
        }
    };
}

impl Handles {
    pub fn add<T: 'static>(&mut self, item: Item) -> wasmtime::Result<Resource<T>> {
        ensure!(self.items.len() < MAX_HANDLES, "it holds over {MAX_HANDLES} CUDA handles");
        self.last =
            self.last.checked_add(1).ok_or_else(|| format_err!("its handles are used up"))?;
        self.items.insert(self.last, item);
        Ok(Resource::new_own(self.last))
    }

    /// A handle that the guest only borrows, as the argument of a call.
    pub fn lend<T: 'static>(&mut self, item: Item) -> wasmtime::Result<Resource<T>> {
        self.add::<T>(item).map(|owned| Resource::new_borrow(owned.rep()))
    }

    /// Waits for the guest's own queues, and frees all but its modules.
    pub fn end_call(&mut self) {
        self.items.retain(|_, item| matches!(item, Item::Module(_)));
        self.allocated.clear();
    }

    fn remove<T: 'static>(&mut self, handle: &Resource<T>) -> wasmtime::Result<()> {
        self.items.remove(&handle.rep());
        Ok(())
    }

    fn bytes_in_use(&mut self) -> usize {
        self.allocated.retain(|memory| memory.strong_count() > 0);
        // Even the least buffer takes up this much.
        self.allocated.iter().filter_map(Weak::upgrade).map(|it| it.len.max(64 << 10)).sum()
    }
}

type Answer<T> = wasmtime::Result<Result<T, GuestError>>;
type QueueHandle = Resource<wit::Queue>;

fn answer<T>(result: Result<T>) -> Answer<T> {
    Ok(result.map_err(Into::into))
}

impl StoreState {
    fn hand_over<T: 'static>(&mut self, item: Result<Item>) -> Answer<Resource<T>> {
        match item {
            Ok(item) => self.handles.add(item).map(Ok),
            Err(error) => answer(Err(error)),
        }
    }

    /// Fails unless there is a device. So a compressor with no grant can't even run NVRTC.
    fn module(
        &mut self,
        make: impl FnOnce() -> Result<Arc<Module>>,
    ) -> Answer<Resource<wit::Module>> {
        let module = if self.devices().is_empty() { Err(no_such_device(0)) } else { make() };
        self.hand_over(module.map(Item::Module))
    }

    fn within_cap(&mut self, more: u64) -> Result<()> {
        let cap = self.memory_cap();
        if more.saturating_add(self.handles.bytes_in_use() as u64) <= cap as u64 {
            return Ok(());
        }
        let message = format_args!("it is out of device memory (its cap is {} MiB)", cap >> 20);
        Err(Error::new(ErrorKind::Memory, message))
    }
}

fn no_such_device(index: u32) -> Error {
    Error::unavailable(format_args!("it has not been granted a CUDA device {index}"))
}

impl Host for StoreState {
    fn count(&mut self) -> wasmtime::Result<u32> {
        Ok(self.devices().len() as u32)
    }
}

impl HostBuffer for StoreState {
    fn size(&mut self, buffer: Resource<wit::Buffer>) -> wasmtime::Result<u64> {
        Ok(lookup!(self, Buffer, buffer)?.len as u64)
    }

    fn drop(&mut self, buffer: Resource<wit::Buffer>) -> wasmtime::Result<()> {
        self.handles.remove(&buffer)
    }
}

impl HostEvent for StoreState {
    fn drop(&mut self, event: Resource<wit::Event>) -> wasmtime::Result<()> {
        self.handles.remove(&event)
    }
}

impl HostModule for StoreState {
    fn from_ptx(&mut self, ptx: String) -> Answer<Resource<wit::Module>> {
        self.module(|| Module::from_ptx(&ptx))
    }

    fn compile(&mut self, source: String) -> Answer<Resource<wit::Module>> {
        self.module(|| Module::compile(&source))
    }

    fn drop(&mut self, module: Resource<wit::Module>) -> wasmtime::Result<()> {
        self.handles.remove(&module)
    }
}

impl HostQueue for StoreState {
    fn open(&mut self, index: u32) -> Answer<QueueHandle> {
        let queues = self.handles.items.values().filter(|it| matches!(it, Item::Queue(_))).count();
        ensure!(queues < MAX_QUEUES, "it holds over {MAX_QUEUES} CUDA queues");
        let device = self.devices().get(index as usize).copied();
        let queue = device.ok_or_else(|| no_such_device(index)).and_then(Queue::open);
        self.hand_over(queue.map(Item::Queue))
    }

    fn allocate(&mut self, queue: QueueHandle, size: u64) -> Answer<Resource<wit::Buffer>> {
        let queue = lookup!(self, Queue, queue)?;
        let owner = self.device_owner().ok_or_else(|| no_such_device(0));
        let memory =
            self.within_cap(size).and(owner).and_then(|it| queue.allocate(size as usize, it));
        self.handles.allocated.extend(memory.as_ref().map(Arc::downgrade));
        self.hand_over(memory.map(Item::Buffer))
    }

    fn upload(&mut self, queue: QueueHandle, target: Place, data: Vec<u8>) -> Answer<()> {
        let memory = lookup!(self, Buffer, target.buffer)?;
        answer(lookup!(self, Queue, queue)?.upload(&memory, target.offset, &data))
    }

    fn download(&mut self, queue: QueueHandle, source: Place, size: u64) -> Answer<Vec<u8>> {
        let memory = lookup!(self, Buffer, source.buffer)?;
        answer(lookup!(self, Queue, queue)?.download(&memory, source.offset, size))
    }

    fn copy(
        &mut self,
        queue: QueueHandle,
        target: Place,
        target_pitch: u64,
        source: Place,
        source_pitch: u64,
        width: u64,
        rows: u64,
    ) -> Answer<()> {
        let memory = [lookup!(self, Buffer, target.buffer)?, lookup!(self, Buffer, source.buffer)?];
        let to = Rows { memory: &memory[0], offset: target.offset, pitch: target_pitch };
        let from = Rows { memory: &memory[1], offset: source.offset, pitch: source_pitch };
        answer(lookup!(self, Queue, queue)?.copy(&to, &from, width, rows))
    }

    fn launch(
        &mut self,
        queue: QueueHandle,
        module: Resource<wit::Module>,
        kernel: String,
        geometry: wit::Geometry,
        arguments: Vec<wit::Argument>,
    ) -> Answer<()> {
        let (queue, module) = (lookup!(self, Queue, queue)?, lookup!(self, Module, module)?);
        let lift = |argument| match argument {
            wit::Argument::Memory(Place { buffer, offset }) => {
                lookup!(self, Buffer, buffer).map(|memory| Argument::Memory(memory, offset))
            }
            wit::Argument::Scalar(bytes) => Ok(Argument::Scalar(bytes)),
        };
        let arguments = arguments.into_iter().map(lift).collect::<wasmtime::Result<_>>()?;
        let wit::Geometry { grid, block, shared_bytes } = geometry;
        let geometry = Geometry { grid: grid.into(), block: block.into(), shared_bytes };
        answer(queue.timed(|| queue.launch(&module, &kernel, &geometry, arguments)))
    }

    fn mark(&mut self, queue: QueueHandle) -> Answer<Resource<wit::Event>> {
        let event = lookup!(self, Queue, queue)?.mark();
        self.hand_over(event.map(|event| Item::Event(Arc::new(event))))
    }

    fn wait_for(&mut self, queue: QueueHandle, event: Resource<wit::Event>) -> Answer<()> {
        answer(lookup!(self, Queue, queue)?.wait_for(&*lookup!(self, Event, event)?))
    }

    fn drop(&mut self, queue: QueueHandle) -> wasmtime::Result<()> {
        self.handles.remove(&queue)
    }
}
