//! Memory as large as a block or a chunk. It is reused, and running out of it is only an error.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use h5zwasm_format::{Error, Result};
use h5zwasm_platform::PerProcess;

use crate::base::idle::{IdleCache, IdleReaper};
use crate::base::lock;

/// Buffers of up to 2 to this power are kept, each with a power of two as its capacity.
const MAX_CLASS: usize = 27;
const MIN_CLASS: usize = 8;

/// An empty vector with room for `len` bytes.
pub(crate) fn room_for(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Error::no_memory(len))?;
    Ok(bytes)
}

/// For each size class, a stack of idle buffers, and how many at its bottom have been idle since
/// the last sweep.
#[derive(Default)]
struct BufferPool([Mutex<(Vec<Vec<u8>>, usize)>; MAX_CLASS + 1]);

fn pool() -> &'static (Arc<BufferPool>, &'static IdleReaper) {
    static POOL: PerProcess<(Arc<BufferPool>, &IdleReaper)> = PerProcess::empty();
    POOL.get_or_init(|| {
        let pool = Arc::<BufferPool>::default();
        IdleReaper::get().watch(Arc::downgrade(&pool) as _);
        (pool, IdleReaper::get())
    })
}

impl IdleCache for BufferPool {
    fn sweep(&self) -> bool {
        let sweep = |stack: &&Mutex<_>| {
            let (buffers, unused): &mut (Vec<_>, usize) = &mut lock(stack);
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
        let mut bytes = match pool().0.0.get(class) {
            None => room_for(len)?,
            Some(stack) => {
                let (buffers, unused) = &mut *lock(stack);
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
            let (pool, reaper) = pool();
            let stack = &pool.0[self.bytes.capacity().ilog2() as usize];
            lock(stack).0.push(std::mem::take(&mut self.bytes));
            reaper.alert();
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
