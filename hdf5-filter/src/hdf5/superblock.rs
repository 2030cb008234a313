//! The mark by which a file in HDF5's newer format says that it is open for writing.
//!
//! HDF5 sets it on opening and clears it on closing, and refuses a file that has it. So after a
//! kill a file that was flushed, and is whole, would need `h5clear`. HDF5 has no call that clears
//! it.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard};
use std::{fs, io, iter};

use h5zwasm_platform::PerProcess;
use h5zwasm_platform::files::{FileId, is_locked, read_at, write_at};

use super::io::Handle;
use super::{Io, lock};

/// The signature, then version 3, with addresses of 8 bytes. Older versions' marks are ignored.
const START: &[u8] = b"\x89HDF\r\n\x1a\n\x03\x08";
const SIGNATURE_LEN: usize = 8;
const FLAGS_AT: usize = 11;
const OPEN_FOR_WRITING: u8 = 1;
/// The fields, which a checksum of 4 bytes follows.
const BODY_LEN: usize = 44;

/// The files whose mark this process has cleared.
fn cleared() -> MutexGuard<'static, HashSet<FileId>> {
    static CLEARED: PerProcess<Mutex<HashSet<FileId>>> = PerProcess::empty();
    lock(CLEARED.get_or_init(Mutex::default))
}

/// Clears a file's mark again when it is dropped.
///
/// Each flush can set the mark again, and HDF5 flushes unasked when the last id of a file is closed
/// while that is open twice. The id that we take for a call can be such a one.
pub struct Unmarked(fs::File, Handle);

impl Unmarked {
    /// There is none unless the file's mark has been cleared before.
    pub(super) fn of(file_and_list: impl FnOnce() -> Option<(fs::File, Handle)>) -> Option<Self> {
        if cleared().is_empty() {
            return None;
        }
        let (file, list) = file_and_list()?;
        let id = FileId::of_open(&file)?;
        let was_cleared = cleared().contains(&id);
        was_cleared.then(|| Self(file, list))
    }
}

impl Drop for Unmarked {
    fn drop(&mut self) {
        // After a failure the file is as HDF5 itself leaves it.
        _ = clear_write_mark(&self.0, &self.1);
    }
}

/// Clears the mark in a file that has been flushed, and is not under SWMR.
///
/// The mark stays if HDF5 has not locked the file, since it is then all that keeps a second writer
/// out. `list` is any property list of that HDF5, by which other threads are kept from the file.
pub(super) fn clear_write_mark(file: &fs::File, list: &Handle) -> io::Result<()> {
    let mut result = Ok(());
    list.within_lock(&mut || result = clear(list.io, file));
    result
}

fn clear(hdf5: Io, file: &fs::File) -> io::Result<()> {
    let Some(((address, mut block), checksum)) = find(file).zip(hdf5.call.H5_checksum_metadata)
    else {
        return Ok(());
    };
    // SAFETY: the pointer and length describe `body`.
    let checksum = |body: &[u8]| unsafe { checksum(body.as_ptr(), body.len(), 0) }.to_le_bytes();
    let (body, stored) = block.split_at_mut(BODY_LEN);
    let is_marked = body.starts_with(START) && body[FLAGS_AT] == OPEN_FOR_WRITING;
    if !is_marked || checksum(body) != *stored || !is_locked(file) {
        return Ok(());
    }
    body[FLAGS_AT] = 0;
    stored.copy_from_slice(&checksum(body));
    cleared().extend(FileId::of_open(file));
    write_at(file, &block, address)
}

/// The superblock's address and bytes. It follows the user block, whose length is a power of two.
fn find(file: &fs::File) -> Option<(u64, [u8; BODY_LEN + 4])> {
    let read = |address: u64| {
        let mut block = [0; BODY_LEN + 4];
        read_at(file, &mut block, address).ok().map(|()| (address, block))
    };
    let addresses = iter::once(0).chain((9..63).map(|power| 1 << power));
    addresses.map_while(read).find(|(_, block)| block[..SIGNATURE_LEN] == START[..SIGNATURE_LEN])
}
