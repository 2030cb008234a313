//! Choosing the way for one transfer.

use std::collections::HashSet;
use std::sync::Mutex;

use h5zwasm::{Counter, Direction, Result, log};
use h5zwasm_platform::PerProcess;

use super::chunks::Chunks;
use super::index::{Index, Old};
use crate::array::region::Region;
use crate::hdf5::{Dataset, Datatype, Id, lock};
use crate::safety::checkpoint;

/// What goes through HDF5 or a conversion goes in slabs of about this size. That bounds the memory
/// for it, and the wait after an interrupt.
const SLAB_BYTES: usize = 32 << 20;
/// Beyond this many, the chunks whose masks have been checked are forgotten.
const MAX_CHECKED: usize = 1 << 16;

pub enum Route {
    Direct(Chunks),
    /// Direct, with the numbers converted on the calling thread.
    Converting(Chunks),
    Ordinary,
}

impl Route {
    pub fn choose(
        dataset: &Dataset,
        datatype: &Datatype,
        region: &Region,
        direction: Direction,
    ) -> Result<Self> {
        let route = match Chunks::of(dataset)? {
            // HDF5's chunk cache serves a run of these better.
            Some(chunks)
                if is_part_of_one(region, &chunks.shape, &dataset.extents()?[0])
                    && dataset.missing_filter().is_none()
                    && !(direction == Direction::Encode
                        && may_lose_mask(dataset, &chunks, region)?) =>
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

fn is_part_of_one(region: &Region, chunk: &[usize], shape: &[u64]) -> bool {
    region.tile_count(chunk) == 1 && !region.tiles(chunk).all(|tile| tile.covers(chunk, shape))
}

/// Whether the region's one chunk has skipped a registered filter. If HDF5 itself writes such a
/// chunk again, at the same length, it keeps the old mask and later reads wrong values.
fn may_lose_mask(dataset: &Dataset, chunks: &Chunks, region: &Region) -> Result<bool> {
    // Asking drives a changed chunk out of HDF5's cache, so it is done once for each.
    type Checked = HashSet<(Id, Vec<u64>)>;
    static CHECKED: PerProcess<Mutex<Checked>> = PerProcess::empty();
    let Some(tile) = region.tiles(&chunks.shape).next().filter(|_| !chunks.filters.write_frames())
    else {
        return Ok(false);
    };
    let (checked, key) = (CHECKED.get_or_init(Mutex::default), (dataset.id(), tile.origin));
    if lock(checked).contains(&key) {
        return Ok(false);
    }
    let index = Index::new(dataset, chunks.byte_len());
    if let Some(Old::Skipped { .. }) =
        checkpoint::around(dataset, || Ok(index.old(&key.1, &chunks.filters)))?
    {
        return Ok(true);
    }
    let mut checked = lock(checked);
    if checked.len() >= MAX_CHECKED {
        checked.clear();
    }
    checked.insert(key);
    Ok(false)
}

/// The cell of a grid of slabs, each of whole chunks.
pub fn slab_cell(dataset: &Dataset, datatype: &Datatype, region: &Region) -> Vec<usize> {
    let size = datatype.size().max(dataset.datatype.size()).max(1);
    region.coarse_cell(dataset.chunk.as_deref(), SLAB_BYTES / size)
}
