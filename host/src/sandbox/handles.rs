//! The table of a guest's handles on a device's objects.

use std::collections::HashMap;
use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime::{Result, ensure, format_err};

use super::imports::DeviceObject;

const MAX_HANDLES: usize = 4096;
const MAX_QUEUES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Buffer,
    Queue,
    Event,
    Module,
}

/// No number is used twice, so a handle from an earlier call can't come to mean something else.
#[derive(Default)]
pub struct Handles {
    objects: HashMap<u32, (Kind, DeviceObject)>,
    last: u32,
}

impl Handles {
    /// A handle that the guest owns.
    pub fn add<T: 'static>(&mut self, kind: Kind, object: DeviceObject) -> Result<Resource<T>> {
        ensure!(self.objects.len() < MAX_HANDLES, "it holds over {MAX_HANDLES} CUDA handles");
        self.last =
            self.last.checked_add(1).ok_or_else(|| format_err!("its handles are used up"))?;
        self.objects.insert(self.last, (kind, object));
        Ok(Resource::new_own(self.last))
    }

    /// A handle that the guest only borrows, as the argument of a call.
    pub fn lend<T: 'static>(&mut self, kind: Kind, object: &DeviceObject) -> Result<Resource<T>> {
        self.add::<T>(kind, Arc::clone(object)).map(|owned| Resource::new_borrow(owned.rep()))
    }

    pub fn get<T: 'static>(&self, handle: &Resource<T>) -> Result<DeviceObject> {
        let found = self.objects.get(&handle.rep()).map(|(_, object)| Arc::clone(object));
        found.ok_or_else(|| format_err!("it uses a CUDA handle from an earlier call"))
    }

    pub fn remove<T: 'static>(&mut self, handle: &Resource<T>) -> Result<()> {
        self.objects.remove(&handle.rep());
        Ok(())
    }

    /// Fails if the guest may open no further queue.
    pub fn check_queues(&self) -> Result<()> {
        let queues = self.objects.values().filter(|(kind, _)| *kind == Kind::Queue).count();
        ensure!(queues < MAX_QUEUES, "it holds over {MAX_QUEUES} CUDA queues");
        Ok(())
    }

    /// Frees all but the guest's modules. Dropping one of its own queues waits for that.
    pub fn end_call(&mut self) {
        self.objects.retain(|_, (kind, _)| *kind == Kind::Module);
    }
}
