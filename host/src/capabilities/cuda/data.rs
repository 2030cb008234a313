//! Bytes that know where they are, and move only when they are needed elsewhere.

use std::sync::Arc;

use h5zwasm_format::Result;

use super::memory::{Memory, Owner, Pinned};
use super::queue::DeviceQueue;
use super::store::Kind;

/// It is on the host, on its queue's device, or both. Once it has moved it must not change.
pub struct Data {
    queue: Arc<DeviceQueue>,
    owner: Owner,
    host: Option<Arc<Pinned>>,
    device: Option<Arc<Memory>>,
}

impl Data {
    /// Bytes on the host, which `fill` writes.
    pub fn filled(
        queue: &Arc<DeviceQueue>,
        len: usize,
        owner: Owner,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<Self> {
        let mut bytes = Pinned::new(queue.device, len)?;
        fill(&mut bytes);
        Ok(Self { queue: Arc::clone(queue), owner, host: Some(Arc::new(bytes)), device: None })
    }

    /// A copy of some bytes, for the host's own kernels.
    pub fn of(queue: &Arc<DeviceQueue>, bytes: &[u8]) -> Result<Self> {
        Self::filled(queue, bytes.len(), Owner::Host, |staged| staged.copy_from_slice(bytes))
    }

    /// Room on the device.
    pub fn blank(queue: &Arc<DeviceQueue>, len: usize, owner: Owner) -> Result<Self> {
        let device = Some(queue.allocate(len, owner)?);
        Ok(Self { queue: Arc::clone(queue), owner, host: None, device })
    }

    /// Room that GPUDirect Storage can read from.
    pub fn for_storage(queue: &Arc<DeviceQueue>, len: usize) -> Result<Self> {
        let device = Some(queue.allocate_as(Kind::Plain, len, Owner::Host)?);
        Ok(Self { queue: Arc::clone(queue), owner: Owner::Host, host: None, device })
    }

    /// Bytes of the program's array, which must outlive this and the queue's work.
    pub fn borrowed(queue: &Arc<DeviceQueue>, address: u64, len: usize) -> Self {
        let device = Some(Arc::new(Memory::borrowed(queue.device, address, len)));
        Self { queue: Arc::clone(queue), owner: Owner::Host, host: None, device }
    }

    /// The memory, for work that is queued from now on.
    pub fn on_device(&mut self) -> Result<&Arc<Memory>> {
        if let (None, Some(bytes)) = (&self.device, &self.host) {
            let memory = self.queue.allocate(bytes.byte_len(), self.owner)?;
            self.queue.send(bytes, memory.address(0, 0)?)?;
            self.device = Some(memory);
        }
        Ok(self.device.as_ref().expect("it is somewhere"))
    }

    /// Its address on the device, for work that is queued before the next wait.
    pub fn address(&mut self) -> Result<u64> {
        let memory = Arc::clone(self.on_device()?);
        self.queue.address(&memory, 0, 0)
    }

    /// Starts it on its way to the host, behind the work that is queued.
    pub fn prefetch(&mut self) -> Result<()> {
        if let (None, Some(memory)) = (&self.host, &self.device) {
            self.host = Some(self.queue.fetch(self.queue.address(memory, 0, 0)?, memory.len)?);
        }
        Ok(())
    }

    /// The bytes. This waits only if they are still under way.
    pub fn on_host(&mut self) -> Result<&[u8]> {
        self.prefetch()?;
        let bytes = self.host.as_mut().expect("it has been fetched");
        if Arc::get_mut(bytes).is_none() {
            self.queue.wait()?;
        }
        Ok(bytes)
    }

    /// The same, as little-endian words.
    pub fn words(&mut self) -> Result<Vec<u32>> {
        Ok(self.on_host()?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
    }
}
