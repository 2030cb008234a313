//! The mark by which a file in HDF5's newer format says that it is open for writing.
//!
//! HDF5 sets it on opening and clears it on closing, and refuses a file that has it. So after a kill
//! a file that was flushed, and is whole, would need `h5clear`. HDF5 has no call that clears it.

use std::os::unix::fs::FileExt;
use std::{fs, io, iter};

use h5zwasm_platform::files::is_locked;

use super::Io;

/// The signature, then version 3, with addresses of 8 bytes. Older versions' marks are ignored.
const START: &[u8] = b"\x89HDF\r\n\x1a\n\x03\x08";
const SIGNATURE_LEN: usize = 8;
const FLAGS_AT: usize = 11;
const OPEN_FOR_WRITING: u8 = 1;
/// The fields, which a checksum of 4 bytes follows.
const BODY_LEN: usize = 44;

/// Clears the mark in a file that has just been flushed, and is not under SWMR.
///
/// The mark stays if HDF5 has not locked the file, since it is then all that keeps a second writer out.
pub(super) fn clear_write_mark(hdf5: Io, file: &fs::File) -> io::Result<()> {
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
    file.write_all_at(&block, address)
}

/// The superblock's address and bytes. It follows the user block, whose length is a power of two.
fn find(file: &fs::File) -> Option<(u64, [u8; BODY_LEN + 4])> {
    let read = |address: u64| {
        let mut block = [0; BODY_LEN + 4];
        file.read_exact_at(&mut block, address).ok().map(|()| (address, block))
    };
    let addresses = iter::once(0).chain((9..63).map(|power| 1 << power));
    addresses.map_while(read).find(|(_, block)| block[..SIGNATURE_LEN] == START[..SIGNATURE_LEN])
}
