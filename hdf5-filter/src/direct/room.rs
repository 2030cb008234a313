//! Stopping before the disk is full.
//!
//! Once a write has failed, HDF5 has no room for the index of the chunks before it either, and
//! often leaves a file that doesn't open at all.

use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_platform::files::room_to_grow;

use crate::hdf5::File;

/// Kept free for the metadata that HDF5 writes at the end.
const RESERVE: u64 = 256 << 10;
/// That grows by at most this for each chunk, until HDF5's cache for it is full.
const INDEX_ENTRY: u64 = 128;
const MAX_METADATA: u64 = 32 << 20;
/// Others use the disk too, so it is asked again after so many bytes.
const MAX_CREDIT: u64 = 16 << 20;

#[derive(Default)]
pub struct Room {
    /// How much may be written without asking.
    credit: u64,
    metadata: u64,
}

impl Room {
    /// Sees that `chunks` more chunks, of `len` bytes in all, will fit.
    pub fn claim(&mut self, file: &File, chunks: usize, len: usize) -> Result<()> {
        let (len, entries) = (len as u64, chunks as u64 * INDEX_ENTRY);
        if self.credit < len + entries {
            let free = file.on_disk().map_or(u64::MAX, |file| room_to_grow(&file));
            let spare = free.checked_sub(len + entries + RESERVE + self.metadata).ok_or_else(|| {
                let message = format_args!(
                    "no space is left on the disk, or under `ulimit -f`: the last {free} bytes are \
                     kept so that the file can be closed"
                );
                Error::new(ErrorKind::Io, message)
            })?;
            self.credit = len + entries + MAX_CREDIT.min(spare / 2);
        }
        self.credit -= len + entries;
        self.metadata = MAX_METADATA.min(self.metadata + entries);
        Ok(())
    }
}
