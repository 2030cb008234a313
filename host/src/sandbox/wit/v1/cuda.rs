//! `h5zwasm:cuda/device`.

use h5zwasm_format::{Error, Result};
use wasmtime::component::Resource;

use super::Answer;
use super::device::{self as wit, Host, HostBuffer, HostEvent, HostModule, HostQueue, Place};
use crate::sandbox::handles::Kind;
use crate::sandbox::imports::{DeviceAddress, DeviceObject, Devices, Geometry, KernelArgument};
use crate::sandbox::instance::StoreState;

type Queue = Resource<wit::Queue>;

impl StoreState {
    fn with_devices<T>(&mut self, work: impl FnOnce(&mut dyn Devices) -> Result<T>) -> Answer<T> {
        let result = match &mut self.context {
            Some(context) => work(&mut *context.imports.devices),
            None => Err(Error::unavailable("it has no CUDA device before `plan`")),
        };
        Ok(result.map_err(Into::into))
    }

    /// Gives the guest a handle on the object that `make` returns.
    fn hand_over<T: 'static>(
        &mut self,
        kind: Kind,
        make: impl FnOnce(&mut dyn Devices) -> Result<DeviceObject>,
    ) -> Answer<Resource<T>> {
        match self.with_devices(make)? {
            Ok(object) => self.handles.add(kind, object).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    fn address(&self, place: Place) -> wasmtime::Result<DeviceAddress> {
        Ok(DeviceAddress { buffer: self.handles.get(&place.buffer)?, offset: place.offset })
    }
}

impl Host for StoreState {
    fn count(&mut self) -> wasmtime::Result<u32> {
        Ok(self.context.as_ref().map_or(0, |context| context.imports.devices.count() as u32))
    }
}

impl HostBuffer for StoreState {
    fn size(&mut self, buffer: Resource<wit::Buffer>) -> wasmtime::Result<u64> {
        Ok(self.context()?.imports.devices.buffer_size(self.handles.get(&buffer)?)?)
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
        self.hand_over(Kind::Module, |devices| devices.load_ptx(&ptx))
    }

    fn compile(&mut self, source: String) -> Answer<Resource<wit::Module>> {
        self.hand_over(Kind::Module, |devices| devices.compile(&source))
    }

    fn drop(&mut self, module: Resource<wit::Module>) -> wasmtime::Result<()> {
        self.handles.remove(&module)
    }
}

impl HostQueue for StoreState {
    fn open(&mut self, index: u32) -> Answer<Queue> {
        self.handles.check_queues()?;
        self.hand_over(Kind::Queue, |devices| devices.open_queue(index))
    }

    fn allocate(&mut self, queue: Queue, size: u64) -> Answer<Resource<wit::Buffer>> {
        let (queue, cap) = (self.handles.get(&queue)?, self.memory_cap());
        self.hand_over(Kind::Buffer, |devices| devices.allocate(queue, size, cap))
    }

    fn upload(&mut self, queue: Queue, target: Place, data: Vec<u8>) -> Answer<()> {
        let (queue, target) = (self.handles.get(&queue)?, self.address(target)?);
        self.with_devices(|devices| devices.upload(queue, target, &data))
    }

    fn download(&mut self, queue: Queue, source: Place, size: u64) -> Answer<Vec<u8>> {
        let (queue, source) = (self.handles.get(&queue)?, self.address(source)?);
        self.with_devices(|devices| devices.download(queue, source, size))
    }

    fn copy(
        &mut self,
        queue: Queue,
        target: Place,
        target_pitch: u64,
        source: Place,
        source_pitch: u64,
        width: u64,
        rows: u64,
    ) -> Answer<()> {
        let queue = self.handles.get(&queue)?;
        let (target, source) =
            ((self.address(target)?, target_pitch), (self.address(source)?, source_pitch));
        self.with_devices(|devices| devices.copy(queue, target, source, width, rows))
    }

    fn launch(
        &mut self,
        queue: Queue,
        module: Resource<wit::Module>,
        kernel: String,
        geometry: wit::Geometry,
        arguments: Vec<wit::Argument>,
    ) -> Answer<()> {
        let (queue, module) = (self.handles.get(&queue)?, self.handles.get(&module)?);
        let lift = |argument| match argument {
            wit::Argument::Memory(place) => self.address(place).map(KernelArgument::Memory),
            wit::Argument::Scalar(bytes) => Ok(KernelArgument::Scalar(bytes)),
        };
        let arguments = arguments.into_iter().map(lift).collect::<wasmtime::Result<_>>()?;
        let wit::Geometry { grid, block, shared_bytes } = geometry;
        let geometry = Geometry { grid: grid.into(), block: block.into(), shared_bytes };
        self.with_devices(|devices| devices.launch(queue, module, &kernel, &geometry, arguments))
    }

    fn mark(&mut self, queue: Queue) -> Answer<Resource<wit::Event>> {
        let queue = self.handles.get(&queue)?;
        self.hand_over(Kind::Event, |devices| devices.mark(queue))
    }

    fn wait_for(&mut self, queue: Queue, event: Resource<wit::Event>) -> Answer<()> {
        let (queue, event) = (self.handles.get(&queue)?, self.handles.get(&event)?);
        self.with_devices(|devices| devices.wait_for(queue, event))
    }

    fn drop(&mut self, queue: Queue) -> wasmtime::Result<()> {
        self.handles.remove(&queue)
    }
}
