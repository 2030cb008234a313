//! Device memory and pinned host memory, which go back to their device's store when they drop.
#![allow(unsafe_code, reason = "the driver hands out raw memory")]

use std::ops::{Deref, DerefMut};
use std::ptr::with_exposed_provenance_mut;
use std::sync::OnceLock;

use h5zwasm_format::{Error, Result};

use super::Device;
use super::event::Event;
use super::store::{Allocation, Kind};
use crate::sandbox::Compressor;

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

/// Bytes on a device. A queue holds on to those that it uses, so no work is pending when they drop.
pub struct Memory {
    pub device: &'static Device,
    pub len: usize,
    /// If it had to be zeroed: the stream that does that, and the point after it.
    pub(super) zeroed: OnceLock<(usize, Event)>,
    start: u64,
    /// None if the bytes are the program's.
    allocation: Option<Allocation>,
}

impl Memory {
    /// `zero` is called with the address and length of memory that a guest must not see as it is.
    pub(super) fn new(
        device: &'static Device,
        (kind, len): (Kind, usize),
        owner: Owner,
        zero: impl FnOnce(u64, usize) -> Result<()>,
    ) -> Result<Self> {
        let taken = device.store.take(kind, len, owner)?;
        let mut memory = Self::borrowed(device, taken.address, len);
        let allocation = memory.allocation.insert(taken);
        if owner != Owner::Host && owner != taken.owner {
            zero(taken.address, taken.capacity)?;
        }
        allocation.owner = owner;
        Ok(memory)
    }

    /// A part of the program's array, which must outlive this.
    pub(super) fn borrowed(device: &'static Device, start: u64, len: usize) -> Self {
        Self { device, len, zeroed: OnceLock::new(), start, allocation: None }
    }

    /// The address of `len` bytes from `offset` on, which must lie within.
    pub fn address(&self, offset: u64, len: u64) -> Result<u64> {
        if offset.checked_add(len).is_none_or(|end| end > self.len as u64) {
            return Err(Error::invalid(format_args!(
                "{len} bytes from {offset} on don't fit into a buffer of {}",
                self.len
            )));
        }
        Ok(self.start + offset)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some(allocation) = self.allocation {
            self.device.store.put_back(allocation);
        }
    }
}

/// Host memory that a device can copy from and to by itself. It holds whatever it held before.
pub(super) struct Pinned {
    device: &'static Device,
    len: usize,
    allocation: Allocation,
}

impl Pinned {
    pub fn new(device: &'static Device, len: usize) -> Result<Self> {
        Ok(Self { device, len, allocation: device.store.take(Kind::Pinned, len, Owner::Host)? })
    }

    pub fn start(&self) -> *mut u8 {
        with_exposed_provenance_mut(self.allocation.address as usize)
    }

    /// Unlike the slice's, this may be asked while a device writes.
    pub fn byte_len(&self) -> usize {
        self.len
    }
}

impl Deref for Pinned {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the allocation has so many bytes. While a device writes, only `Data` and a queue have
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
        self.device.store.put_back(self.allocation);
    }
}
