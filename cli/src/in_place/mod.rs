//! Changing a file in place, so that a kill at any point loses nothing.
//!
//! HDF5 writes a group's structures in no safe order, and marks a file as open while it works. So
//! its writes are held in memory until it has closed the file, and then go through a journal.

mod journal;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, TryLockError};
use std::ops::Range;
use std::path::Path;
use std::{env, io};

use h5zwasm_platform::files::read_at;

pub use journal::is_pending;
use journal::{Journal, Patch};

const PAGE: u64 = 4096;
/// Changes that lie this close go into one write, which leaves no moment between them.
const MAX_GAP: u64 = 64 << 10;

/// A locked file, as it will be once the changes are committed.
pub struct Draft {
    file: fs::File,
    stored_len: u64,
    pub len: u64,
    /// Where the superblock lies, once that has been written.
    pub superblock: Range<u64>,
    /// The pages that have been written to, by their offsets.
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Draft {
    /// Opens a file, and first completes a commit that was cut short.
    pub fn of(path: &Path) -> io::Result<Self> {
        let file = fs::File::options().read(true).write(true).open(path)?;
        lock(&file)?;
        if let Some(journal) = Journal::find(&file)? {
            journal.apply(&file)?;
        }
        let len = file.metadata()?.len();
        Ok(Self { file, stored_len: len, len, superblock: 0..0, pages: BTreeMap::new() })
    }

    /// Bytes beyond the end read as zeros.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let stored = self.stored_len.saturating_sub(offset).min(out.len() as u64) as usize;
        read_at(&self.file, &mut out[..stored], offset)?;
        out[stored..].fill(0);
        let end = offset + out.len() as u64;
        for (&at, page) in self.pages.range(offset - offset % PAGE..end) {
            let (from, to) = (at.max(offset), end.min(at + PAGE));
            out[(from - offset) as usize..(to - offset) as usize]
                .copy_from_slice(&page[(from - at) as usize..(to - at) as usize]);
        }
        Ok(())
    }

    pub fn write(&mut self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let (at, skip) = (offset - offset % PAGE, (offset % PAGE) as usize);
            let mut page = self.bytes(at, at + PAGE)?;
            let (part, rest) = bytes.split_at(bytes.len().min(page.len() - skip));
            page[skip..][..part.len()].copy_from_slice(part);
            self.pages.insert(at, page);
            (offset, bytes) = (offset + part.len() as u64, rest);
            self.len = self.len.max(offset);
        }
        Ok(())
    }

    fn bytes(&self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; end.saturating_sub(start) as usize];
        self.read(start, &mut bytes).map(|()| bytes)
    }

    /// Writes the changes, if there are any. The file never gets shorter.
    pub fn commit(&self) -> io::Result<()> {
        let (tail, patches) = (self.bytes(self.stored_len, self.len)?, self.patches()?);
        if tail.is_empty() && patches.is_empty() {
            return Ok(());
        }
        Journal::append(&self.file, self.stored_len, tail, patches)?.apply(&self.file)
    }

    /// The changes to bytes that the file has already, in the order in which to write them.
    fn patches(&self) -> io::Result<Vec<Patch>> {
        let patch = |start: u64, end: u64| {
            let mut old = vec![0; (end - start) as usize];
            read_at(&self.file, &mut old, start)?;
            Ok::<_, io::Error>(Patch { offset: start, old, new: self.bytes(start, end)? })
        };
        // The superblock comes first, since it admits the tail. But if its extension has moved, it
        // needs the other changes, and comes last, in one write with the root group beside it.
        let leads = !self.has_extension_moved()?;
        let is_early = |offset: u64| leads && offset < self.superblock.end;
        let mut spans = Vec::<(u64, u64)>::new();
        for (&at, _) in self.pages.range(..self.stored_len) {
            let Patch { old, new, .. } = patch(at, self.stored_len.min(at + PAGE))?;
            for changed in (0..old.len()).filter(|it| old[*it] != new[*it]).map(|it| at + it as u64)
            {
                match spans.last_mut() {
                    Some((start, end))
                        if changed - *end <= MAX_GAP && is_early(*start) == is_early(changed) =>
                    {
                        *end = changed + 1
                    }
                    _ => spans.push((changed, changed + 1)),
                }
            }
        }
        // If nothing else has to be written between the superblock and its neighbour, they are one.
        if let [(start, end), (next, last)] = spans[..]
            && next - end <= MAX_GAP
        {
            spans = vec![(start, last)];
        }
        // Structures that lie further back are mostly the ones that are pointed to.
        spans.sort_by_key(|(start, _)| (!is_early(*start), Reverse(*start)));
        spans.into_iter().map(|(start, end)| patch(start, end)).collect()
    }

    /// HDF5 moves the superblock's extension in files that keep track of their free space.
    fn has_extension_moved(&self) -> io::Result<bool> {
        let new = self.bytes(self.superblock.start, self.superblock.end)?;
        let mut old = vec![0; new.len()];
        read_at(&self.file, &mut old, self.superblock.start)?;
        // From version 2 on, byte 9 is the size of an address, and the extension's is the second.
        let Some(&[2..=u8::MAX, size]) = new.get(8..10) else { return Ok(false) };
        let address = 12 + usize::from(size)..12 + 2 * usize::from(size);
        Ok(new.get(address.clone()) != old.get(address))
    }
}

/// Takes the lock that HDF5 would take, under the same variable.
fn lock(file: &fs::File) -> io::Result<()> {
    let setting = env::var("HDF5_USE_FILE_LOCKING").unwrap_or_default();
    if matches!(&*setting, "FALSE" | "0") {
        return Ok(());
    }
    match file.try_lock() {
        Ok(()) => Ok(()),
        Err(TryLockError::WouldBlock) => Err(io::Error::other(LOCKED)),
        Err(TryLockError::Error(error))
            if error.kind() == io::ErrorKind::Unsupported && !matches!(&*setting, "TRUE" | "1") =>
        {
            Ok(())
        }
        Err(TryLockError::Error(_)) => Err(io::Error::other(UNLOCKABLE)),
    }
}

pub const LOCKED: &str = "it is locked, as another program has it open; close it there";
pub const UNLOCKABLE: &str = "its file system can't lock it; set HDF5_USE_FILE_LOCKING=FALSE";
