//! Stopping before the disk is full.
//!
//! Once a write has failed, HDF5 has no room for the index of the chunks before it either, and
//! often leaves a file that doesn't open at all. So each write first claims its room:
//!
//! - The file system preallocates the blocks, where it can. That holds against other writers in any
//!   process, and finds a quota that the free space doesn't show.
//! - The free space must cover the write, what HDF5 may hold in its chunk caches, and a reserve.
//! - When the disk is nearly full, the open files are flushed, so that closing them needs no room.

use std::ops::AddAssign;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{fmt, fs};

use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_platform::files::{FileId, free_space, preallocate};
use h5zwasm_platform::process::max_file_len;

use super::checkpoint::{self, INDEX_ENTRY};
use crate::array::region::Region;
use crate::hdf5::{Dataset, File};

/// Left free for what the program itself writes before it closes the file.
const RESERVE: u64 = 256 << 10;
/// With less than this to spare, the disk counts as nearly full. It is several of HDF5's chunk
/// caches.
const NEARLY_FULL: u64 = 64 << 20;
/// Preallocated beyond a write, for the nodes that it may add to the index.
const INDEX_NODES: u64 = 16 << 10;
/// Preallocated before the file's end, where metadata may have a place that is not yet written.
const RECENT: u64 = 256 << 10;
/// A claim also preallocates this part of what came before it, so that most need no system call.
/// What is never used stays with the file.
const AHEAD_DIVISOR: u64 = 128;
const MAX_AHEAD: u64 = 4 << 20;
/// Others use the disk too, so it is asked again after this time.
const MAX_CREDIT_AGE: Duration = Duration::from_secs(1);

/// The most that our calls may have left in HDF5's chunk caches, in all files.
static CACHED: AtomicU64 = AtomicU64::new(0);

/// What a write takes, at most.
#[derive(Clone, Copy, Default)]
pub struct Need {
    pub chunks: u64,
    /// Bytes of the disk.
    pub bytes: u64,
    /// How much longer the file gets. It differs from `bytes` where the file is sparse.
    pub growth: u64,
    /// The part of `growth` that will surely be used.
    certain: u64,
}

impl Need {
    /// For chunks that are encoded already, and have `len` bytes in all.
    pub fn of_chunks(chunks: u64, len: usize) -> Self {
        Self { chunks, bytes: len as u64, growth: len as u64, certain: len as u64 }
    }

    /// For chunks of `len` bytes each that HDF5 is going to filter, which may make them a little
    /// longer.
    pub fn of_unfiltered(chunks: u64, len: usize) -> Self {
        let bytes = chunks.saturating_mul((len + len / 16 + 256) as u64);
        Self { chunks, ..Self::of_bytes(bytes, bytes) }
    }

    pub fn of_bytes(bytes: u64, growth: u64) -> Self {
        Self { bytes, growth, ..Self::default() }
    }
}

impl AddAssign for Need {
    fn add_assign(&mut self, other: Self) {
        self.chunks = self.chunks.saturating_add(other.chunks);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.growth = self.growth.saturating_add(other.growth);
        self.certain = self.certain.saturating_add(other.certain);
    }
}

/// The claims of one call, or of one writer.
pub struct Room {
    /// How much of the index HDF5 handles for each chunk.
    index_bytes_per_chunk: u64,
    credit: Option<Credit>,
    /// The file, if it is a plain one.
    file: Option<FileId>,
    claimed: u64,
    /// What was left to spare when the open files were last flushed, while the disk is nearly full.
    flushed_at: Option<u64>,
}

/// For chunks that are added to the end of their index.
impl Default for Room {
    fn default() -> Self {
        let index_bytes_per_chunk = INDEX_ENTRY;
        Self { index_bytes_per_chunk, credit: None, file: None, claimed: 0, flushed_at: None }
    }
}

/// How far the file may grow before the disk is asked again.
struct Credit {
    end: u64,
    since: Instant,
    /// A flush can truncate the file, and so free what was preallocated.
    flushes: u64,
}

/// A file's place on the disk.
struct Disk {
    file: fs::File,
    /// Whether HDF5 writes it through this very descriptor, as soon as it is asked to.
    is_plain: bool,
}

impl Disk {
    fn of(file: &File) -> Option<Self> {
        let plain = file.on_disk().map(|file| Self { file, is_plain: true });
        plain.or_else(|| Some(Self { file: file.by_name()?, is_plain: false }))
    }

    /// The bytes that the file can take after `end`, by the free space and by `ulimit -f`.
    fn free(&self, end: u64) -> [u64; 2] {
        let len = if self.is_plain { end } else { self.file.metadata().map_or(0, |it| it.len()) };
        [
            free_space(&self.file).saturating_sub(end.saturating_sub(len)),
            max_file_len().saturating_sub(end),
        ]
    }

    /// What is left after `need`, the caches and the reserve.
    fn spare(&self, end: u64, need: Need) -> Option<u64> {
        let kept = (need.chunks.saturating_mul(INDEX_ENTRY))
            .saturating_add(CACHED.load(Relaxed) + RESERVE);
        let [disk, limit] = self.free(end).map(|free| free.checked_sub(kept));
        Some(disk?.checked_sub(need.bytes)?.min(limit?.checked_sub(need.growth)?))
    }
}

impl Room {
    /// For a call that writes this region.
    pub fn for_region(dataset: &Dataset, region: &Region) -> Result<Self> {
        let index_bytes_per_chunk = checkpoint::index_bytes_per_chunk(dataset, region)?;
        Ok(Self { index_bytes_per_chunk, ..Self::default() })
    }

    /// Whether the disk would be nearly full after `need`.
    pub fn would_run_low(file: &File, need: Need) -> Result<bool> {
        let Some(disk) = Disk::of(file) else { return Ok(false) };
        Ok(disk.spare(file.allocated_len()?, need).is_none_or(|spare| spare < NEARLY_FULL))
    }

    /// Sees that `len` more bytes will fit into a file, outside any chunks.
    pub fn claim_bytes(file: &File, len: usize) -> Result<()> {
        Self::default().ask(file, Need::of_chunks(0, len))
    }

    /// Sees that a write will fit. It may flush files, so the dataset must be whole at this time.
    pub fn claim(&mut self, dataset: &Dataset, need: Need) -> Result<()> {
        let file = &dataset.file;
        if file.is_parallel() {
            return Ok(());
        }
        let end = file.allocated_len()?.saturating_add(need.growth);
        let end = end.saturating_add(need.chunks.saturating_mul(INDEX_ENTRY));
        let is_covered = self.credit.as_ref().is_some_and(|credit| {
            end <= credit.end
                && need.bytes == need.certain
                && end.saturating_add(RESERVE) <= max_file_len()
                && credit.flushes == checkpoint::flush_count()
                && credit.since.elapsed() < MAX_CREDIT_AGE
        });
        if !is_covered {
            self.credit = None;
            self.ask(file, need)?;
        }
        self.claimed = self.claimed.saturating_add(need.certain);
        let index_bytes = need.chunks.saturating_mul(self.index_bytes_per_chunk);
        self.file.map_or(Ok(()), |id| checkpoint::before_writing(dataset, id, index_bytes))
    }

    /// Accounts for a write that HDF5 may have kept in its cache. On a nearly full disk it may not.
    pub fn after_cached_write(&mut self, file: &File, need: Need) -> Result<()> {
        if self.flushed_at.is_some() {
            // The estimate has been preallocated, and may be far more than the write took.
            return checkpoint::flush(file).map(|()| file.release_preallocated());
        }
        // Only a claim that has asked a disk for an estimate leaves no credit.
        if self.credit.is_none() {
            CACHED.fetch_add(need.bytes, Relaxed);
        }
        self.file.map_or(Ok(()), |id| checkpoint::after_writing(file, id))
    }

    fn ask(&mut self, file: &File, need: Need) -> Result<()> {
        let credit =
            |end| Some(Credit { end, since: Instant::now(), flushes: checkpoint::flush_count() });
        let Some(disk) = Disk::of(file) else {
            self.credit = credit(u64::MAX);
            return Ok(());
        };
        if disk.is_plain && self.file.is_none() {
            self.file = FileId::of_open(&disk.file);
        }
        let mut end = file.allocated_len()?;
        let mut spare = disk.spare(end, need);
        // If another program has taken the reserve too, a flush could fail, and waiting can't harm.
        if self.is_flush_due(spare) && disk.free(end).iter().all(|free| *free >= INDEX_NODES) {
            let mut files = file.io().files_being_written();
            files.retain(|file| Disk::of(file).is_some());
            files.iter().try_for_each(checkpoint::flush)?;
            CACHED.store(0, Relaxed);
            end = file.allocated_len()?;
            spare = disk.spare(end, need);
            self.flushed_at = Some(spare.unwrap_or(0));
        }
        let Some(spare) = spare else {
            let [on_disk, under_limit] = disk.free(end);
            let (place, free) = match on_disk <= under_limit {
                true => ("on the disk", on_disk),
                false => ("under `ulimit -f`", under_limit),
            };
            return Err(no_space(format_args!(
                "{place}: {free} bytes are free, of which {RESERVE} are kept for HDF5's own use, and the write may take {}",
                need.bytes.max(need.growth)
            )));
        };
        self.flushed_at = (spare < NEARLY_FULL).then(|| self.flushed_at.unwrap_or(spare));

        // An estimate is far too high for data that compresses, so it is preallocated only in need.
        let (len, ahead) = match self.flushed_at {
            Some(_) => (need.growth.min(need.bytes), 0),
            None => (
                need.certain,
                (self.claimed / AHEAD_DIVISOR).clamp(self.claimed.min(INDEX_NODES), MAX_AHEAD),
            ),
        };
        let covered = end + len + need.chunks * INDEX_ENTRY + ahead;
        if disk.is_plain {
            preallocate(&disk.file, end.saturating_sub(RECENT)..covered + INDEX_NODES)
                .map_err(|error| no_space(format_args!("on the disk: {error}")))?;
        }
        self.credit = credit(covered).filter(|_| ahead > 0 && need.bytes == need.certain);
        Ok(())
    }

    /// The program may fill HDF5's caches again, so they are flushed ever more often towards the
    /// end.
    fn is_flush_due(&self, spare: Option<u64>) -> bool {
        match (spare, self.flushed_at) {
            (None, _) => true,
            (Some(spare), None) => spare < NEARLY_FULL,
            (Some(spare), Some(then)) => spare < then - then / 8,
        }
    }
}

fn no_space(detail: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Io, format_args!("no space is left {detail}"))
}
