//! A device's cache of allocations. Device memory and pinned host memory are both slow to get.
//!
//! `cuMemFree` and `cuMemFreeHost` wait for all work on the device, and hold up other threads'
//! launches meanwhile. Beside a collective of NCCL's that can deadlock. So only memory of a
//! stream-ordered pool is freed in the background, and all other memory only within a call.
#![allow(unsafe_code, reason = "the driver hands out raw memory")]

use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::{Arc, Mutex, OnceLock};

use h5zwasm_format::{Error, ErrorKind, Result};

use super::api::{self, Handle, PoolProperties, cu};
use super::{Device, Owner};
use crate::base::idle::{IdleCache, IdleReaper};
use crate::base::lock;

/// The program has its own use for a device, so all of ours together is at most this part of it.
const PART_OF_DEVICE: usize = 4;
/// The most host memory that is pinned for one device. It has room for a job of the largest chunks.
const MAX_PINNED: usize = 4 << 30;
/// How much of the memory that can't be freed in the background may stay after a transfer.
const MAX_KEPT: usize = 512 << 20;
const MIN_CAPACITY: usize = 64 << 10;
/// How many of the reaper's rounds the pool's memory may lie idle.
const PATIENCE: u32 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Device memory of our stream-ordered pool.
    Pooled,
    /// Device memory of `cuMemAlloc`, for GPUDirect Storage and for devices that have no pools.
    Plain,
    Pinned,
}

#[derive(Clone, Copy)]
pub(super) struct Allocation {
    kind: Kind,
    pub address: u64,
    pub capacity: usize,
    pub owner: Owner,
    idle_rounds: u32,
}

/// A pool, and a stream that does nothing but allocate and free.
#[derive(Clone, Copy)]
struct Pool {
    handle: Handle,
    stream: Handle,
}

/// The bytes of one sort that are in use or idle.
struct Budget {
    sort: &'static str,
    limit: usize,
    held: Mutex<usize>,
}

impl Budget {
    fn exceeded_by(&self, len: usize) -> Error {
        let (mib, sort) = (self.limit >> 20, self.sort);
        let message = format_args!("{len} more bytes would exceed the cap of {mib} MiB {sort}");
        Error::new(ErrorKind::Memory, message)
    }
}

pub(super) struct Store {
    ordinal: usize,
    pool: OnceLock<Option<Pool>>,
    idle: Mutex<Vec<Allocation>>,
    on_device: Budget,
    pinned: Budget,
}

impl Store {
    pub fn new(ordinal: usize, device_bytes: usize) -> Arc<Self> {
        let budget = |sort, limit| Budget { sort, limit, held: Mutex::new(0) };
        let store = Arc::new(Self {
            ordinal,
            pool: OnceLock::new(),
            idle: Mutex::default(),
            on_device: budget("on a device", device_bytes / PART_OF_DEVICE),
            pinned: budget("of pinned memory", MAX_PINNED),
        });
        IdleReaper::get().watch(Arc::downgrade(&store) as _);
        store
    }

    /// The caps on device memory and on pinned memory.
    pub fn limits(&self) -> [usize; 2] {
        [self.on_device.limit, self.pinned.limit]
    }

    fn device(&self) -> Result<&'static Device> {
        Ok(&Device::all()?[self.ordinal])
    }

    fn budget(&self, kind: Kind) -> &Budget {
        if kind == Kind::Pinned { &self.pinned } else { &self.on_device }
    }

    /// None if the device has no pools, as some virtual GPUs don't.
    fn pool(&self) -> Option<Pool> {
        *self.pool.get_or_init(|| {
            let (device, mut handle) = (self.device().ok()?, Handle::NULL);
            let properties = PoolProperties::on(self.ordinal as _);
            // SAFETY: the pointers are to one handle and one set of properties.
            unsafe { cu!(device, cuMemPoolCreate(&raw mut handle, &raw const properties)) }.ok()?;
            Some(Pool { handle, stream: device.new_stream().ok()? })
        })
    }

    /// Prefers an allocation that `owner` has had before.
    pub fn take(&self, kind: Kind, len: usize, owner: Owner) -> Result<Allocation> {
        let kind = if kind == Kind::Pooled && self.pool().is_none() { Kind::Plain } else { kind };
        let too_large = || self.budget(kind).exceeded_by(len);
        // Four sizes to each doubling waste little, and still let similar requests share.
        let step = len.checked_next_power_of_two().ok_or_else(too_large)? / 8;
        let capacity = len.max(1).next_multiple_of(step.max(MIN_CAPACITY));
        let mut idle = lock(&self.idle);
        let fits = |it: &Allocation| it.kind == kind && (len..=2 * capacity).contains(&it.capacity);
        let fitting = idle.iter().enumerate().filter(|(_, it)| fits(it));
        if let Some((at, _)) = fitting.min_by_key(|(_, it)| (it.owner != owner, it.capacity)) {
            return Ok(idle.swap_remove(at));
        }
        drop(idle);
        let address = self.allocate(kind, capacity).or_else(|_| {
            self.free(|it| (it.kind == Kind::Pinned) == (kind == Kind::Pinned));
            self.allocate(kind, capacity)
        })?;
        Ok(Allocation { kind, address, capacity, owner: Owner::Host, idle_rounds: 0 })
    }

    fn allocate(&self, kind: Kind, len: usize) -> Result<u64> {
        let (device, budget) = (self.device()?, self.budget(kind));
        let (mut held, mut address, mut start) = (lock(&budget.held), 0, null_mut());
        if len > budget.limit - *held {
            return Err(budget.exceeded_by(len));
        }
        // SAFETY: each pointer is to one address, and the pool's handles are never closed.
        unsafe {
            match (kind, self.pool.get().copied().flatten()) {
                (Kind::Pinned, _) => {
                    cu!(device, cuMemHostAlloc(&raw mut start, len, api::HOST_ALLOC_PORTABLE))?;
                    address = start.expose_provenance() as u64;
                }
                (Kind::Pooled, Some(Pool { handle, stream })) => {
                    cu!(device, cuMemAllocFromPoolAsync(&raw mut address, len, handle, stream))?;
                    // From then on any stream may use it.
                    cu!(device, cuStreamSynchronize(stream))?;
                }
                _ => cu!(device, cuMemAlloc_v2(&raw mut address, len))?,
            }
        }
        *held += len;
        Ok(address)
    }

    pub fn put_back(&self, allocation: Allocation) {
        // A forked child must not touch the parent's locks. A failed device is never used again,
        // and a kernel that has not ended may still be using its memory.
        if self.device().and_then(Device::check).is_ok() {
            lock(&self.idle).push(Allocation { idle_rounds: 0, ..allocation });
            IdleReaper::get().alert();
        }
    }

    /// Frees the excess of what the reaper can't. It may wait for the whole device.
    pub fn trim(&self) {
        let mut kept = 0;
        self.free(|it| {
            kept += if it.kind == Kind::Pooled { 0 } else { it.capacity };
            it.kind != Kind::Pooled && kept > MAX_KEPT
        });
    }

    /// Gives these idle allocations back to the driver.
    fn free(&self, is_unwanted: impl FnMut(&mut Allocation) -> bool) {
        let Ok(device) = self.device() else { return };
        let unwanted: Vec<_> = lock(&self.idle).extract_if(.., is_unwanted).collect();
        for Allocation { kind, address, capacity, .. } in unwanted {
            // SAFETY: it came from the driver in this way, and no queue holds it.
            _ = unsafe {
                match (kind, self.pool.get().copied().flatten()) {
                    (Kind::Pinned, _) => {
                        cu!(device, cuMemFreeHost(with_exposed_provenance_mut(address as usize)))
                    }
                    // A pool hands its free memory back when a stream is waited for.
                    (Kind::Pooled, Some(Pool { stream, .. })) => {
                        cu!(device, cuMemFreeAsync(address, stream))
                            .and_then(|()| cu!(device, cuStreamSynchronize(stream)))
                    }
                    _ => cu!(device, cuMemFree_v2(address)),
                }
            };
            *lock(&self.budget(kind).held) -= capacity;
        }
    }
}

impl IdleCache for Store {
    fn sweep(&self) -> bool {
        self.free(|it| {
            it.idle_rounds = it.idle_rounds.saturating_add(1);
            it.kind == Kind::Pooled && it.idle_rounds >= PATIENCE
        });
        lock(&self.idle).iter().any(|it| it.kind == Kind::Pooled)
    }
}
