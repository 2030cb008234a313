//! Flushing the file wherever a kill would otherwise cost data that was safe before.
//!
//! Outside SWMR, HDF5 changes a file in place, and only a flush makes it whole again. Two things can
//! spoil what an earlier flush has saved:
//!
//! - A filtered chunk that is written again gives up its old place at once, and the next chunk may
//!   take that, while the index on the disk still leads there.
//! - When its cache fills, HDF5 writes some nodes of an index without the others.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use h5zwasm::Result;
use h5zwasm_platform::PerProcess;
use h5zwasm_platform::files::FileId;

use crate::hdf5::{Dataset, File, Id, lock};

/// By how much a dataset's index grows with each chunk, at most.
pub const INDEX_ENTRY: u64 = 128;
/// About what a dataset's header and the path through its index take.
const DATASET_METADATA: u64 = 4 << 10;
/// HDF5's cache has 1 MiB or more, and starts to write when 70% of that has changed.
const MAX_CHANGED_METADATA: u64 = 512 << 10;
/// Beyond this many, the files are forgotten.
const MAX_FILES: usize = 1024;

static FLUSHES: AtomicU64 = AtomicU64::new(0);

/// Flushes a file.
pub fn flush(file: &File) -> Result<()> {
    FLUSHES.fetch_add(1, Relaxed);
    file.flush()
}

/// How often this process has called [`flush`].
pub fn flush_count() -> u64 {
    FLUSHES.load(Relaxed)
}

/// Flushes a file in which chunks have been replaced. Under SWMR, HDF5 keeps the old ones. Other
/// drivers than the plain one may write the whole file for a flush.
pub fn after_replacing(file: &File) -> Result<()> {
    if file.is_swmr() || file.on_disk().is_none() { Ok(()) } else { flush(file) }
}

/// Runs `work`, in which HDF5 may write chunks from its cache, and flushes the file if it has.
pub fn around<T>(dataset: &Dataset, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let file = &dataset.file;
    // An unfiltered chunk keeps its place.
    if !file.is_writable() || file.is_parallel() || dataset.filters()?.is_empty() {
        return work();
    }
    let (before, result) = (file.space_in_use(), work());
    let flushed = if file.space_in_use() == before { Ok(()) } else { after_replacing(file) };
    result.and_then(|value| flushed.map(|()| value))
}

/// What our calls have changed of one file's metadata, since this module last flushed it.
#[derive(Default)]
struct Changes {
    datasets: HashSet<Id>,
    chunks: u64,
}

/// Notes that so many chunks are about to be written to the plain file `id`, and flushes that first if
/// HDF5 might soon write some of its metadata.
pub fn before_writing(dataset: &Dataset, id: FileId, chunks: u64) -> Result<()> {
    static FILES: PerProcess<Mutex<HashMap<FileId, Changes>>> = PerProcess::empty();
    let mut files = lock(FILES.get_or_init(Mutex::default));
    if files.len() > MAX_FILES {
        files.clear();
    }
    let changes = files.entry(id).or_default();
    let len = changes.chunks * INDEX_ENTRY + changes.datasets.len() as u64 * DATASET_METADATA;
    let is_due = len > MAX_CHANGED_METADATA;
    if is_due {
        *changes = Changes::default();
    }
    changes.datasets.insert(dataset.id());
    changes.chunks += chunks;
    drop(files);
    if is_due && !dataset.file.is_swmr() { flush(&dataset.file) } else { Ok(()) }
}
