//! Device memory and pinned host memory. Both are slow to get, so both are pooled.
#![allow(unsafe_code, reason = "the driver hands out raw memory")]

use std::ops::{Deref, DerefMut};
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::sys;
use h5zwasm_format::{Error, ErrorKind, Result};

use super::driver::{Device, cu};
use super::event::Event;
use crate::base::idle::{IdleCache, IdleReaper};
use crate::base::lock;
use crate::sandbox::Compressor;

/// The program has its own use for a device, so all of ours together is at most this part of it.
const PART_OF_DEVICE: usize = 4;
const MIN_CAPACITY: usize = 64 << 10;

/// Who may see what memory holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Host,
    /// The start of a compressor's hash.
    Guest(u64),
}

impl Owner {
    pub fn of(compressor: &Compressor) -> Self {
        Self::Guest(
            u64::from_str_radix(&compressor.hash()[..16], 16).expect("a hash is hexadecimal"),
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Device,
    Pinned,
}

impl Kind {
    /// How many of the reaper's rounds it may lie idle. Pinning costs far more than allocating.
    fn patience(self) -> u32 {
        if self == Self::Pinned { 30 } else { 2 }
    }
}

#[derive(Clone, Copy)]
struct Allocation {
    kind: Kind,
    address: u64,
    capacity: usize,
    owner: Owner,
    idle_rounds: u32,
}

/// One device's pool.
pub(super) struct Store {
    ordinal: usize,
    limit: usize,
    idle: Mutex<Vec<Allocation>>,
    /// The device memory that is in use or idle.
    held: Mutex<usize>,
}

impl Store {
    pub fn new(ordinal: usize, device_bytes: usize) -> Arc<Self> {
        let limit = device_bytes / PART_OF_DEVICE;
        let store = Arc::new(Self { ordinal, limit, idle: Mutex::default(), held: Mutex::new(0) });
        IdleReaper::get().watch(Arc::downgrade(&store) as _);
        store
    }

    fn device(&self) -> Result<&'static Device> {
        Ok(&Device::all()?[self.ordinal])
    }

    /// Prefers a block that `owner` has had before.
    fn take(&self, kind: Kind, len: usize, owner: Owner) -> Result<Allocation> {
        let too_large = || self.over_limit(len);
        // Four sizes to each doubling waste little, and still let similar requests share.
        let step = len.checked_next_power_of_two().ok_or_else(too_large)? / 8;
        let capacity = len.max(1).next_multiple_of(step.max(MIN_CAPACITY));
        let mut idle = lock(&self.idle);
        let fits = |it: &Allocation| it.kind == kind && (len..=2 * capacity).contains(&it.capacity);
        let fitting = idle.iter().enumerate().filter(|(_, block)| fits(block));
        if let Some((at, _)) = fitting.min_by_key(|(_, it)| (it.owner != owner, it.capacity)) {
            return Ok(idle.swap_remove(at));
        }
        drop(idle);
        let address = self.allocate(kind, capacity).or_else(|_| {
            self.free(|block| block.kind == kind);
            self.allocate(kind, capacity)
        })?;
        Ok(Allocation { kind, address, capacity, owner: Owner::Host, idle_rounds: 0 })
    }

    fn allocate(&self, kind: Kind, capacity: usize) -> Result<u64> {
        let (device, mut address, mut start) = (self.device()?, 0, null_mut());
        if kind == Kind::Pinned {
            let flags = sys::CU_MEMHOSTALLOC_PORTABLE;
            // SAFETY: the pointer is to one pointer.
            unsafe { cu!(device, cuMemHostAlloc(&raw mut start, capacity, flags)) }?;
            return Ok(start.expose_provenance() as u64);
        }
        let mut held = lock(&self.held);
        if capacity > self.limit - *held {
            return Err(self.over_limit(capacity));
        }
        // SAFETY: the pointer is to one address.
        unsafe { cu!(device, cuMemAlloc_v2(&raw mut address, capacity)) }?;
        *held += capacity;
        Ok(address)
    }

    fn over_limit(&self, len: usize) -> Error {
        let mib = self.limit >> 20;
        let message =
            format_args!("{len} more bytes would exceed the cap of {mib} MiB on a device");
        Error::new(ErrorKind::Memory, message)
    }

    fn put_back(&self, block: Allocation) {
        // A forked child must not touch the parent's locks, and a failed device is never used
        // again.
        if self.device().and_then(Device::check).is_ok() {
            lock(&self.idle).push(Allocation { idle_rounds: 0, ..block });
            IdleReaper::get().alert();
        }
    }

    /// Gives these idle blocks back to the driver.
    fn free(&self, is_unwanted: impl FnMut(&mut Allocation) -> bool) {
        let Ok(device) = self.device() else { return };
        let unwanted: Vec<_> = lock(&self.idle).extract_if(.., is_unwanted).collect();
        for Allocation { kind, address, capacity, .. } in unwanted {
            if kind == Kind::Pinned {
                let start = with_exposed_provenance_mut(address as usize);
                // SAFETY: the block came from the driver, and no queue holds it.
                _ = unsafe { cu!(device, cuMemFreeHost(start)) };
            } else {
                // SAFETY: as above.
                _ = unsafe { cu!(device, cuMemFree_v2(address)) };
                *lock(&self.held) -= capacity;
            }
        }
    }
}

impl IdleCache for Store {
    fn sweep(&self) -> bool {
        self.free(|block| {
            block.idle_rounds += 1;
            block.idle_rounds >= block.kind.patience()
        });
        !lock(&self.idle).is_empty()
    }
}

/// Bytes on a device. A queue holds on to those that it uses, so no work is pending when they drop.
pub struct Memory {
    pub device: &'static Device,
    pub len: usize,
    /// If it had to be zeroed: the stream that does that, and the point after it.
    pub(super) zeroed: OnceLock<(usize, Event)>,
    block: Allocation,
}

impl Memory {
    /// `zero` is called with the address and length of memory that a guest must not see as it is.
    pub(super) fn new(
        device: &'static Device,
        len: usize,
        owner: Owner,
        zero: impl FnOnce(u64, usize) -> Result<()>,
    ) -> Result<Self> {
        let block = device.store.take(Kind::Device, len, owner)?;
        let mut memory = Self { device, len, zeroed: OnceLock::new(), block };
        if owner != Owner::Host && owner != memory.block.owner {
            zero(memory.block.address, memory.block.capacity)?;
        }
        memory.block.owner = owner;
        Ok(memory)
    }

    /// The address of `len` bytes from `offset` on, which must lie within.
    pub fn address(&self, offset: u64, len: u64) -> Result<u64> {
        if offset.checked_add(len).is_none_or(|end| end > self.len as u64) {
            return Err(Error::invalid(format_args!(
                "{len} bytes from {offset} on don't fit into a buffer of {}",
                self.len
            )));
        }
        Ok(self.block.address + offset)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.device.store.put_back(self.block);
    }
}

/// Host memory that a device can copy from and to by itself. It holds whatever it held before.
pub(super) struct Pinned {
    device: &'static Device,
    len: usize,
    block: Allocation,
}

impl Pinned {
    pub fn new(device: &'static Device, len: usize) -> Result<Self> {
        Ok(Self { device, len, block: device.store.take(Kind::Pinned, len, Owner::Host)? })
    }

    pub fn start(&self) -> *mut u8 {
        with_exposed_provenance_mut(self.block.address as usize)
    }

    /// Unlike the slice's, this may be asked while a device writes.
    pub fn byte_len(&self) -> usize {
        self.len
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the block has so many bytes. While a device writes, only `Data` and a queue have
        // it.
        unsafe { std::slice::from_raw_parts(self.start(), self.len) }
    }
}

impl DerefMut for Pinned {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and a queue that used it would share it.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.device.store.put_back(self.block);
    }
}
