//! What may cross into C: memory from its allocators, and errors in place of panics.
#![allow(unsafe_code, reason = "C hands over raw memory, and takes it back")]

use std::ffi::c_void;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;
use std::slice;

use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_platform::heap::Heap;

/// Turns a panic into an error.
pub fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(ErrorKind::Failed, format_args!("a bug in h5zwasm: {text}")))
    })
}

/// A C array as a slice. A null pointer gives an empty one.
///
/// # Safety
///
/// Unless it is null, `start` must point to `len` values that stay unchanged for `'a`.
pub unsafe fn borrow<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller promises this.
    if start.is_null() { &[] } else { unsafe { slice::from_raw_parts(start, len) } }
}

/// Bytes that C may give back to their heap.
pub struct CBuffer {
    heap: Heap,
    start: NonNull<c_void>,
    len: usize,
}

impl CBuffer {
    /// `len` bytes, as `fill` leaves them.
    pub fn filled(
        heap: Heap,
        len: usize,
        fill: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>,
    ) -> Result<Self> {
        let start = heap.allocate(len).ok_or_else(|| Error::no_memory(len))?;
        let buffer = Self { heap, start, len };
        // SAFETY: the allocation has `len` bytes, and nothing else points to it.
        fill(unsafe { slice::from_raw_parts_mut(start.as_ptr().cast(), len) })?;
        Ok(buffer)
    }

    /// A copy of `bytes`, behind which zeros can be read up to `readable` bytes.
    pub fn padded(heap: Heap, bytes: &[u8], readable: usize) -> Result<Self> {
        let (len, room) = (bytes.len(), readable);
        if room <= len {
            return Self::joined(heap, &[bytes]);
        }
        let start = heap.allocate_zeroed(room).ok_or_else(|| Error::no_memory(room))?;
        // SAFETY: the allocation is new, and has room for `bytes`.
        unsafe { start.as_ptr().cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), len) };
        Ok(Self { heap, start, len })
    }

    /// The parts, one after the other.
    pub fn joined(heap: Heap, parts: &[&[u8]]) -> Result<Self> {
        Self::filled(heap, parts.iter().map(|part| part.len()).sum(), |mut out| {
            for part in parts {
                let (place, rest) = out.split_at_mut(part.len());
                place.write_copy_of_slice(part);
                out = rest;
            }
            Ok(())
        })
    }

    /// Hands the memory over, with its length.
    pub fn into_raw(self) -> (*mut c_void, usize) {
        let this = ManuallyDrop::new(self);
        (this.start.as_ptr(), this.len)
    }
}

impl Drop for CBuffer {
    fn drop(&mut self) {
        // SAFETY: the memory came from this heap, and was not handed over.
        unsafe { self.heap.free(self.start.as_ptr()) };
    }
}
