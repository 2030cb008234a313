//! Choosing the way for one transfer.

use std::collections::HashSet;
use std::sync::Mutex;

use h5zwasm::{Counter, Direction, Result, log};
use h5zwasm_platform::PerProcess;

use super::chunks::Chunks;
use super::index::{Index, Old};
use crate::array::region::{Region, Tile};
use crate::hdf5::{Dataset, Datatype, Id, lock};
use crate::safety::checkpoint;

/// What goes through HDF5 or a conversion goes in slabs of about this size. That bounds the memory
/// for it, and the wait after an interrupt.
const SLAB_BYTES: usize = 32 << 20;
/// Beyond this many, the chunks that have been met are forgotten.
const MAX_MET: usize = 1 << 16;

pub enum Route {
    Direct(Chunks),
    /// Direct, with the numbers converted on the calling thread.
    Converting(Chunks),
    Ordinary,
}

impl Route {
    /// `has_cache` says that the caller keeps decoded blocks itself.
    pub fn choose(
        dataset: &Dataset,
        datatype: &Datatype,
        region: &Region,
        direction: Direction,
        has_cache: bool,
    ) -> Result<Self> {
        let route = match Chunks::of(dataset)? {
            Some(chunks)
                if !has_cache && is_for_hdf5s_cache(dataset, &chunks, region, direction)? =>
            {
                Self::Ordinary
            }
            Some(chunks) if datatype.equals(&dataset.datatype) => Self::Direct(chunks),
            Some(chunks) if datatype.is_number() && dataset.datatype.is_number() => {
                Self::Converting(chunks)
            }
            Some(_) => {
                log::info(
                    "using ordinary HDF5 calls, as the array has another type than the dataset",
                );
                Self::Ordinary
            }
            None => Self::Ordinary,
        };
        if matches!(route, Self::Ordinary) {
            Counter::named("direct.ordinary_calls").add(1);
        }
        Ok(route)
    }
}

/// Whether this is a part of one chunk, where HDF5's cache would serve a run of such calls better.
fn is_for_hdf5s_cache(
    dataset: &Dataset,
    chunks: &Chunks,
    region: &Region,
    direction: Direction,
) -> Result<bool> {
    static READ: Met = Met(PerProcess::empty());
    let (chunk, [shape, _]) = (&chunks.shape, dataset.extents()?);
    let only = region.tiles(chunk).next().filter(|_| region.tile_count(chunk) == 1);
    let Some(tile) = only.filter(|tile| !tile.covers(chunk, &shape)) else { return Ok(false) };
    if dataset.missing_filter().is_some() {
        return Ok(false);
    }
    if direction == Direction::Encode {
        return Ok(!may_lose_mask(dataset, chunks, &tile)?);
    }
    // Looking a chunk up would drive it out of the cache if it has been changed there. Otherwise
    // the first read takes only its blocks, since there may be no second one.
    let may_go_by_blocks = chunks.filters.write_frames() && !dataset.file.is_writable();
    let fits = chunks.byte_len() <= dataset.cache_bytes()?;
    Ok(fits && (!may_go_by_blocks || !READ.insert(dataset, &tile)))
}

/// Whether a tile's chunk has skipped a registered filter. If HDF5 itself writes such a chunk
/// again, at the same length, it keeps the old mask and later reads wrong values.
fn may_lose_mask(dataset: &Dataset, chunks: &Chunks, tile: &Tile) -> Result<bool> {
    // Asking drives a changed chunk out of HDF5's cache, so it is done once for each.
    static CHECKED: Met = Met(PerProcess::empty());
    if chunks.filters.write_frames() || CHECKED.contains(dataset, tile) {
        return Ok(false);
    }
    let index = Index::new(dataset, chunks.byte_len());
    let old = checkpoint::around(dataset, || Ok(index.old(&tile.origin, &chunks.filters)))?;
    if let Some(Old::Skipped { .. }) = old {
        return Ok(true);
    }
    CHECKED.insert(dataset, tile);
    Ok(false)
}

/// Chunks that have been met, by their dataset's id and their origin.
struct Met(PerProcess<Mutex<HashSet<ChunkKey>>>);

type ChunkKey = (Id, Vec<u64>);

impl Met {
    fn contains(&'static self, dataset: &Dataset, tile: &Tile) -> bool {
        lock(self.0.get_or_init(Mutex::default)).contains(&(dataset.id(), tile.origin.clone()))
    }

    /// Tells whether the tile's chunk is new.
    fn insert(&'static self, dataset: &Dataset, tile: &Tile) -> bool {
        let mut met = lock(self.0.get_or_init(Mutex::default));
        if met.len() >= MAX_MET {
            met.clear();
        }
        met.insert((dataset.id(), tile.origin.clone()))
    }
}

/// The cell of a grid of slabs, each of whole chunks.
pub fn slab_cell(dataset: &Dataset, datatype: &Datatype, region: &Region) -> Vec<usize> {
    let size = datatype.size().max(dataset.datatype.size()).max(1);
    region.coarse_cell(dataset.chunk.as_deref(), SLAB_BYTES / size)
}
