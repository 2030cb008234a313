//! Allocations as large as a block or a chunk, which must fail without ending the process.

use crate::{Error, Result};

/// An empty vector with room for `len` bytes.
pub(crate) fn room_for(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Error::no_memory(len))?;
    Ok(bytes)
}

pub(crate) fn copy_of(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = room_for(bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}
