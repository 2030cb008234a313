//! Flushing the file wherever a kill would otherwise cost data that was safe before.
//!
//! Outside SWMR, HDF5 changes a file in place, and only a flush makes it whole again. Two things
//! can spoil what an earlier flush has saved:
//!
//! - A filtered chunk that is written again gives up its old place at once, and the next chunk may
//!   take that, while the index on the disk still leads there.
//! - When its metadata cache fills, HDF5 writes some nodes of an index without the others.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use h5zwasm::Result;
use h5zwasm_platform::PerProcess;
use h5zwasm_platform::files::FileId;

use crate::array::region::Region;
use crate::hdf5::{Dataset, File, Id, Stored, lock};

/// By how much a dataset's index grows with each chunk, at most.
pub const INDEX_ENTRY: u64 = 128;
/// About what a node of an index takes in HDF5's metadata cache, and so does a dataset's header.
const INDEX_NODE: u64 = 4 << 10;
/// That cache has 1 MiB or more, and may write a changed node once 70% has passed through since.
const MAX_CACHE_TRAFFIC: u64 = 512 << 10;
/// Beyond this many, the files and the ids of datasets are forgotten.
const MAX_REMEMBERED: usize = 1 << 16;

static FLUSHES: AtomicU64 = AtomicU64::new(0);

/// What has passed through a file's metadata cache, since the first write of ours after a flush.
#[derive(Default)]
struct Traffic {
    datasets: HashSet<Id>,
    index_bytes: u64,
}

impl Traffic {
    fn is_over_limit(&self) -> bool {
        self.index_bytes.saturating_add(self.datasets.len() as u64 * INDEX_NODE) > MAX_CACHE_TRAFFIC
    }
}

fn unflushed_files() -> MutexGuard<'static, HashMap<FileId, Traffic>> {
    static FILES: PerProcess<Mutex<HashMap<FileId, Traffic>>> = PerProcess::empty();
    lock(FILES.get_or_init(Mutex::default))
}

/// Flushes a file.
pub fn flush(file: &File) -> Result<()> {
    FLUSHES.fetch_add(1, Relaxed);
    file.flush()?;
    if let Some(id) = file.id_on_disk() {
        unflushed_files().remove(&id);
    }
    Ok(())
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

/// Whether a chunk that is written again can get another place. An unfiltered one keeps its own.
fn may_move_chunks(dataset: &Dataset) -> Result<bool> {
    let file = &dataset.file;
    Ok(file.is_writable()
        && !file.is_parallel()
        && (dataset.as_virtual()?.is_some() || !dataset.filters()?.is_empty()))
}

/// Runs `work`, in which HDF5 may write chunks from its cache, and flushes the file if it has.
pub fn around<T>(dataset: &Dataset, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if !may_move_chunks(dataset)? {
        return work();
    }
    let file = &dataset.file;
    let (before, result) = (file.space_in_use(), work());
    let flushed = if file.space_in_use() == before { Ok(()) } else { after_replacing(file) };
    result.and_then(|value| flushed.map(|()| value))
}

/// Runs `read`, which reads a region or else an unknown part of a dataset. The nodes of the index
/// that it loads must not push changed ones out of the cache.
pub fn around_read<T>(
    dataset: &Dataset,
    region: Option<&Region>,
    read: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let file = &dataset.file;
    let has_changes = || !unflushed_files().is_empty() && file.is_writable() && !file.is_swmr();
    if let Some(id) = has_changes().then(|| file.id_on_disk()).flatten() {
        let chunks = match (&dataset.chunk, region) {
            (Some(chunk), Some(region)) => region.tile_count(chunk),
            (None, _) if dataset.as_virtual()?.is_none() => 1,
            _ => u64::MAX,
        };
        let is_due = unflushed_files().get_mut(&id).is_some_and(|traffic| {
            traffic.index_bytes =
                chunks.saturating_mul(INDEX_NODE).saturating_add(traffic.index_bytes);
            traffic.is_over_limit()
        });
        if is_due {
            flush(file)?;
        }
    }
    around(dataset, read)
}

/// Runs `write`, which writes a region through HDF5's chunk cache.
///
/// HDF5 empties that cache when the dataset is closed, and doesn't flush the file then. Programs
/// often open a dataset for just one call. So the first write through an id ends with a flush if it
/// changes stored chunks, and only later ones may leave such chunks in the cache.
pub fn around_cached_write(
    dataset: &Dataset,
    region: &Region,
    write: impl FnOnce() -> Result<()>,
) -> Result<()> {
    static WRITTEN: PerProcess<Mutex<HashSet<Id>>> = PerProcess::empty();
    let is_first = || {
        let mut written = lock(WRITTEN.get_or_init(Mutex::default));
        if written.len() > MAX_REMEMBERED {
            written.clear();
        }
        written.insert(dataset.id())
    };
    let has_stored = |chunk: &Vec<usize>| {
        region.tiles(chunk).any(|tile| !matches!(dataset.stored(&tile.origin), Stored::Nothing))
    };
    if may_move_chunks(dataset)? && is_first() && dataset.chunk.as_ref().is_none_or(has_stored) {
        let (result, flushed) = (write(), after_replacing(&dataset.file));
        return result.and(flushed);
    }
    around(dataset, write)
}

/// How much of the index HDF5 handles for each chunk of a region. Chunks that follow each other in
/// C order share a node, and each run of them starts in another.
pub fn index_bytes_per_chunk(dataset: &Dataset, region: &Region) -> Result<u64> {
    let (chunk, [shape, _]) = (dataset.chunk.as_deref().unwrap_or_default(), dataset.extents()?);
    let mut run = 1_u64;
    for ((axis, &size), extent) in region.0.iter().zip(chunk).zip(shape).rev() {
        let is_dense = axis.step <= size as u64;
        let touched = if is_dense { Region(vec![*axis]).tile_count(&[size]) } else { 1 };
        run = run.saturating_mul(touched.max(1));
        if touched < extent.div_ceil(size as u64) {
            break;
        }
    }
    Ok(INDEX_ENTRY + INDEX_NODE / run)
}

/// Notes that a write to the plain file `id` is about to change so many bytes of an index. The file
/// is flushed first if HDF5 might soon write some of its metadata.
pub fn before_writing(dataset: &Dataset, id: FileId, index_bytes: u64) -> Result<()> {
    if unflushed_files().get(&id).is_some_and(Traffic::is_over_limit) && !dataset.file.is_swmr() {
        flush(&dataset.file)?;
    }
    let mut files = unflushed_files();
    if files.len() > MAX_REMEMBERED {
        files.clear();
    }
    let traffic = files.entry(id).or_default();
    traffic.datasets.insert(dataset.id());
    traffic.index_bytes = traffic.index_bytes.saturating_add(index_bytes);
    Ok(())
}

/// Flushes the plain file `id` if a single write has changed so much that HDF5 may have written
/// some.
pub fn after_writing(file: &File, id: FileId) -> Result<()> {
    let is_due = unflushed_files().get(&id).is_some_and(Traffic::is_over_limit);
    if is_due && !file.is_swmr() { flush(file) } else { Ok(()) }
}
