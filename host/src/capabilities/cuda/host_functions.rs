//! What a compressor may do with the devices that its stage is granted.

use std::any::Any;
use std::sync::{Arc, OnceLock, Weak};

use h5zwasm_format::{Error, ErrorKind, Result};

use super::{Argument, Device, DeviceQueue, DeviceSelection, Event, Memory, Module, Rows};
use crate::base::log;
use crate::capabilities::{Context, StageCall};
use crate::sandbox::imports::{DeviceAddress, DeviceObject, Devices, Geometry, KernelArgument};

/// Even the smallest buffer takes up this much of a device.
const MIN_ALLOCATION: usize = 64 << 10;

pub fn host_functions(call: &StageCall) -> Box<dyn Devices> {
    Box::new(HostFunctions { call: call.clone(), devices: OnceLock::new(), allocated: Vec::new() })
}

struct HostFunctions {
    call: StageCall,
    /// Looked up once, so that their numbers hold throughout the call.
    devices: OnceLock<Vec<&'static Device>>,
    /// What this call has allocated. Pending work keeps it alive beyond its handle.
    allocated: Vec<Weak<Memory>>,
}

impl HostFunctions {
    fn devices(&self) -> &[&'static Device] {
        self.call.owner.map_or(&[], |_| self.devices.get_or_init(|| granted_devices(&self.call)))
    }

    /// Fails unless there is a device. So a compressor with no grant can't even run NVRTC.
    fn module(&self, make: impl FnOnce() -> Result<Arc<Module>>) -> Result<DeviceObject> {
        if self.devices().is_empty() { Err(no_such_device(0)) } else { Ok(make()?) }
    }
}

/// The devices that are granted to the stage at `path`. The error is a reason for the log.
pub fn granted_selection(context: &Context, path: &str) -> Result<DeviceSelection> {
    let selection = context.grant.selection(&context.root, path).filter(|it| !it.is_empty());
    let name = name_at(path);
    selection.ok_or_else(|| {
        Error::unavailable(format_args!("has no grant, such as H5ZWASM_CUDA={name}"))
    })
}

fn name_at(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The devices that a stage is granted, and that work.
fn granted_devices(StageCall { node, context, .. }: &StageCall) -> Vec<&'static Device> {
    let name = name_at(node.path());
    let note = |reason: &Error| log::info_once(format_args!("`{name}` {reason}"));
    let warn = |cause: &Error| {
        let message = format!("`{name}` can't use CUDA: {cause}");
        log::warn_once(&message, &message);
    };
    let selection = granted_selection(context, node.path()).inspect_err(note);
    selection.and_then(|it| it.devices().inspect_err(warn)).unwrap_or_default()
}

fn no_such_device(index: u32) -> Error {
    Error::unavailable(format_args!("it has not been granted a CUDA device {index}"))
}

/// The component model has checked the type of the guest's handle, so this fails only through a
/// bug.
fn typed<T: Any + Send + Sync>(object: DeviceObject) -> Result<Arc<T>> {
    object.downcast().map_err(|_| Error::failed("a CUDA handle is of the wrong kind"))
}

impl Devices for HostFunctions {
    fn count(&self) -> usize {
        self.devices().len()
    }

    fn load_ptx(&self, ptx: &str) -> Result<DeviceObject> {
        self.module(|| Module::from_ptx(ptx))
    }

    fn compile(&self, source: &str) -> Result<DeviceObject> {
        self.module(|| Module::compile(source))
    }

    fn open_queue(&self, index: u32) -> Result<DeviceObject> {
        let device = self.devices().get(index as usize).ok_or_else(|| no_such_device(index))?;
        Ok(DeviceQueue::open(device)?)
    }

    fn allocate(&mut self, queue: DeviceObject, size: u64, cap: usize) -> Result<DeviceObject> {
        self.allocated.retain(|memory| memory.strong_count() > 0);
        let held = self.allocated.iter().filter_map(Weak::upgrade);
        let in_use: usize = held.map(|memory| memory.len.max(MIN_ALLOCATION)).sum();
        if size.saturating_add(in_use as u64) > cap as u64 {
            let message = format_args!("it is out of device memory (its cap is {} MiB)", cap >> 20);
            return Err(Error::new(ErrorKind::Memory, message));
        }
        let owner = self.call.owner.ok_or_else(|| no_such_device(0))?;
        let memory = typed::<DeviceQueue>(queue)?.allocate(size as usize, owner)?;
        self.allocated.push(Arc::downgrade(&memory));
        Ok(memory)
    }

    fn buffer_size(&self, buffer: DeviceObject) -> Result<u64> {
        Ok(typed::<Memory>(buffer)?.len as u64)
    }

    fn upload(&self, queue: DeviceObject, target: DeviceAddress, data: &[u8]) -> Result<()> {
        typed::<DeviceQueue>(queue)?.upload(&typed(target.buffer)?, target.offset, data)
    }

    fn download(&self, queue: DeviceObject, source: DeviceAddress, size: u64) -> Result<Vec<u8>> {
        typed::<DeviceQueue>(queue)?.download(&typed(source.buffer)?, source.offset, size)
    }

    fn copy(
        &self,
        queue: DeviceObject,
        (target, target_pitch): (DeviceAddress, u64),
        (source, source_pitch): (DeviceAddress, u64),
        width: u64,
        rows: u64,
    ) -> Result<()> {
        let to =
            Rows { memory: &typed(target.buffer)?, offset: target.offset, pitch: target_pitch };
        let from =
            Rows { memory: &typed(source.buffer)?, offset: source.offset, pitch: source_pitch };
        typed::<DeviceQueue>(queue)?.copy(&to, &from, width, rows)
    }

    fn launch(
        &self,
        queue: DeviceObject,
        module: DeviceObject,
        kernel: &str,
        geometry: &Geometry,
        arguments: Vec<KernelArgument>,
    ) -> Result<()> {
        let (queue, module) = (typed::<DeviceQueue>(queue)?, typed::<Module>(module)?);
        let resolve = |argument| match argument {
            KernelArgument::Memory(at) => Ok(Argument::Memory(typed(at.buffer)?, at.offset)),
            KernelArgument::Scalar(bytes) => Ok(Argument::Scalar(bytes)),
        };
        let arguments = arguments.into_iter().map(resolve).collect::<Result<_>>()?;
        queue.timed(|| queue.launch(&module, kernel, geometry, arguments))
    }

    fn mark(&self, queue: DeviceObject) -> Result<DeviceObject> {
        Ok(Arc::new(typed::<DeviceQueue>(queue)?.mark()?))
    }

    fn wait_for(&self, queue: DeviceObject, event: DeviceObject) -> Result<()> {
        typed::<DeviceQueue>(queue)?.wait_for(&*typed::<Event>(event)?)
    }
}
