//! The record of a commit. It lies behind the end that the superblock gives, where HDF5 never
//! reads.
//!
//! A commit appends the file's new tail, the patches and a footer. The footer has the offsets of
//! the tail and of the patches, a checksum of all that was appended before it, and a mark.

use std::path::Path;
use std::{fs, io, iter};

use h5zwasm_format::wire::{Reader, crc32c, put_number, put_string};
use h5zwasm_platform::files::{read_at, sync, write_at};

const MARK: &[u8] = b"h5zwasm journal 1";
const FOOTER_LEN: usize = 8 + 8 + 4 + MARK.len();
/// A footer that claims more than this is not believed. It is 64 of the largest compressors.
const MAX_LEN: u64 = 1 << 30;

pub struct Patch {
    pub offset: u64,
    pub old: Vec<u8>,
    pub new: Vec<u8>,
}

pub struct Journal {
    /// The length that the file is to have.
    len: u64,
    patches: Vec<Patch>,
}

/// Whether a commit to this file was cut short, and can be completed.
pub fn is_pending(path: &Path) -> bool {
    fs::File::open(path).and_then(|file| Journal::find(&file)).is_ok_and(|it| it.is_some())
}

impl Journal {
    /// Appends to a file of `start` bytes. If that fails, as on a full disk, the file is as it was.
    pub fn append(
        file: &fs::File,
        start: u64,
        mut tail: Vec<u8>,
        patches: Vec<Patch>,
    ) -> io::Result<Self> {
        let len = start + tail.len() as u64;
        for Patch { offset, old, new } in &patches {
            put_number(&mut tail, *offset as usize);
            put_string(&mut tail, old);
            put_string(&mut tail, new);
        }
        tail.extend([start, len].into_iter().flat_map(u64::to_le_bytes));
        tail.extend(crc32c(&[&tail]).to_le_bytes());
        tail.extend(MARK);
        let written = write_at(file, &tail, start).and_then(|()| sync(file));
        written.inspect_err(|_| _ = file.set_len(start)).map(|()| Self { len, patches })
    }

    /// The journal at the end of a file, if it is whole and no other program has written since.
    pub fn find(file: &fs::File) -> io::Result<Option<Self>> {
        let read = |offset: u64, len: usize| {
            let mut bytes = vec![0; len];
            read_at(file, &mut bytes, offset).map(|()| bytes)
        };
        let end = file.metadata()?.len();
        let Some(footer_at) = end.checked_sub(FOOTER_LEN as u64) else { return Ok(None) };
        let footer = read(footer_at, FOOTER_LEN)?;
        let [start, len] = [0, 1].map(|index| u64::from_le_bytes(footer.as_chunks().0[index]));
        if !footer.ends_with(MARK) || !(start..=footer_at).contains(&len) || end - start > MAX_LEN {
            return Ok(None);
        }
        let body = read(start, (footer_at - start) as usize)?;
        let is_whole = footer[16..20] == crc32c(&[&body, &footer[..16]]).to_le_bytes();
        let patches = parse(&body[(len - start) as usize..], start).filter(|_| is_whole);
        let Some(patches) = patches else { return Ok(None) };
        for Patch { offset, old, new } in &patches {
            let mut bytes = iter::zip(read(*offset, old.len())?, iter::zip(old, new));
            if !bytes.all(|(byte, (old, new))| byte == *old || byte == *new) {
                return Ok(None);
            }
        }
        Ok(Some(Self { len, patches }))
    }

    /// Writes the patches, and then takes the journal off the file.
    pub fn apply(&self, file: &fs::File) -> io::Result<()> {
        for patch in &self.patches {
            write_at(file, &patch.new, patch.offset)?;
        }
        sync(file)?;
        file.set_len(self.len)?;
        sync(file)
    }
}

/// The patches, if they all lie within the first `limit` bytes of the file.
fn parse(bytes: &[u8], limit: u64) -> Option<Vec<Patch>> {
    let (mut reader, mut patches) = (Reader::new(bytes), Vec::new());
    while !reader.rest().is_empty() {
        let offset = reader.number().ok()? as u64;
        let (old, new) = (reader.string().ok()?, reader.string().ok()?);
        if old.len() != new.len() || offset + new.len() as u64 > limit {
            return None;
        }
        patches.push(Patch { offset, old: old.into(), new: new.into() });
    }
    Some(patches)
}
