//! Memory as large as a block or a chunk. It is reused, and running out of it is only an error.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use h5zwasm_format::{Error, Result};
use h5zwasm_platform::PerProcess;

use crate::janitor::{Janitor, Keeper};
use crate::runtime::lock;

/// Buffers of up to 2 to this power are kept, each with a power of two as its capacity.
const MAX_CLASS: usize = 27;
const MIN_CLASS: usize = 8;

/// An empty vector with room for `len` bytes.
pub(crate) fn room_for(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Error::no_memory(len))?;
    Ok(bytes)
}

/// The buffers of each class, and how many at its bottom have lain there since the last sweep.
#[derive(Default)]
struct Shelves([Mutex<(Vec<Vec<u8>>, usize)>; MAX_CLASS + 1]);

fn shelves() -> &'static (Arc<Shelves>, &'static Janitor) {
    static SHELVES: PerProcess<(Arc<Shelves>, &Janitor)> = PerProcess::empty();
    SHELVES.get_or_init(|| {
        let shelves = Arc::<Shelves>::default();
        Janitor::get().watch(Arc::downgrade(&shelves) as _);
        (shelves, Janitor::get())
    })
}

impl Keeper for Shelves {
    fn sweep(&self) -> bool {
        let sweep = |shelf: &&Mutex<_>| {
            let (buffers, unused): &mut (Vec<_>, usize) = &mut lock(shelf);
            buffers.drain(..*unused);
            *unused = buffers.len();
            *unused > 0
        };
        self.0.iter().filter(sweep).count() > 0
    }
}

/// Bytes from the process's pool, to which they go back.
#[derive(Default)]
pub struct Buffer {
    /// It may be longer than the buffer, so that no byte is cleared twice.
    bytes: Vec<u8>,
    len: usize,
}

impl Buffer {
    /// `len` bytes, which hold whatever they held before.
    pub fn stale(len: usize) -> Result<Self> {
        let class = len
            .checked_next_power_of_two()
            .map_or(usize::MAX, |room| room.ilog2() as usize)
            .max(MIN_CLASS);
        let mut bytes = match shelves().0.0.get(class) {
            None => room_for(len)?,
            Some(shelf) => {
                let (buffers, unused) = &mut *lock(shelf);
                let kept = buffers.pop();
                *unused = buffers.len().min(*unused);
                kept.map_or_else(|| room_for(1 << class), Ok)?
            }
        };
        bytes.resize(len.max(bytes.len()), 0);
        Ok(Self { bytes, len })
    }

    /// The same bytes.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut copy = Self::stale(bytes.len())?;
        copy.copy_from_slice(bytes);
        Ok(copy)
    }

    /// Keeps the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if (1 << MIN_CLASS..=1 << MAX_CLASS).contains(&self.bytes.capacity()) {
            let (shelves, janitor) = shelves();
            let shelf = &shelves.0[self.bytes.capacity().ilog2() as usize];
            lock(shelf).0.push(std::mem::take(&mut self.bytes));
            janitor.alert();
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }
}

/// Bytes, wherever they lie.
pub(crate) enum Bytes<'a> {
    Borrowed(&'a [u8]),
    Pooled(Buffer),
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Pooled(buffer) => buffer,
        }
    }
}
