//! Choosing the way for one transfer.

use h5zwasm::{Counter, Result, log};

use super::chunks::Chunks;
use super::region::Region;
use crate::hdf5::{Dataset, Datatype};

/// What goes through HDF5 or a conversion goes in slabs of about this size. That bounds the memory
/// for it, and the wait after an interrupt.
const SLAB_BYTES: usize = 32 << 20;

pub enum Route {
    Direct(Chunks),
    /// Direct, with the numbers converted on the calling thread.
    Converting(Chunks),
    Ordinary,
}

impl Route {
    pub fn choose(dataset: &Dataset, datatype: &Datatype, region: &Region) -> Result<Self> {
        let route = match Chunks::of(dataset)? {
            // HDF5's chunk cache serves a run of these better.
            Some(chunks)
                if is_part_of_one(region, &chunks.shape, &dataset.extents()?[0])
                    && dataset.missing_filter().is_none() =>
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

/// The cell of a grid of slabs, each of whole chunks.
pub fn slab_cell(dataset: &Dataset, datatype: &Datatype, region: &Region) -> Vec<usize> {
    let size = datatype.size().max(dataset.datatype.size()).max(1);
    region.coarse_cell(dataset.chunk.as_deref(), SLAB_BYTES / size)
}
