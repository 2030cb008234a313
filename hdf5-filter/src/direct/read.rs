//! Reading: workers fetch and decode chunks, straight into the destination.

use h5zwasm::{Buffer, Counter, Direction, Result};

use super::batches::{Array, Batches, Done};
use super::chunks::{Chunks, at};
use super::index::{Fetch, Found, Index};
use super::ordinary;
use super::route::{Route, slab_cell};
use super::watch::Watch;
use crate::array::memory::{Input, Output};
use crate::array::region::{Region, Tile};
use crate::hdf5::{Dataset, Datatype};

/// The region must lie within the dataset, and `out` have its shape.
pub fn read(
    dataset: &Dataset,
    datatype: &Datatype,
    region: &Region,
    out: &mut Output,
    watch: &mut Watch,
) -> Result<()> {
    let (chunks, converting) = match Route::choose(dataset, datatype, region, Direction::Decode)? {
        Route::Direct(chunks) => (chunks, false),
        Route::Converting(chunks) => (chunks, true),
        Route::Ordinary => return ordinary::read(dataset, datatype, region, out, watch),
    };
    let file = Index::file_for(dataset, region, &chunks.shape);
    let reader = Reader {
        dataset,
        chunks: &chunks,
        index: Index::scanned(dataset, chunks.byte_len(), file.as_ref()),
    };
    if !converting {
        return reader.read(region, out, watch).map(drop);
    }
    for (slab, mut out) in out.tiles(region, &slab_cell(dataset, datatype, region)) {
        let (shape, size) = (slab.region.shape(), chunks.element_size);
        let mut values = Buffer::stale(slab.region.len() * size)?;
        if chunks.filling.is_none() {
            values.fill(0);
        }
        let untouched =
            reader.read(&slab.region, &mut Output::packed(&mut values, &shape, size), watch)?;
        let values = Input::packed(&values, &shape, size);
        if untouched.is_empty() {
            dataset.datatype.convert(&values, datatype, &mut out)?;
            continue;
        }
        for (tile, mut out) in out.tiles(&slab.region, &chunks.shape) {
            if !untouched.contains(&tile.origin) {
                dataset.datatype.convert(&values.part(&tile.indices), datatype, &mut out)?;
            }
        }
    }
    Ok(())
}

/// A dataset whose chunks can be read directly.
pub struct Reader<'a> {
    pub dataset: &'a Dataset,
    pub chunks: &'a Chunks,
    pub index: Index<'a>,
}

enum Source<'a> {
    Chunk(Fetch<'a>),
    Filling(&'a [u8]),
}

impl Reader<'_> {
    /// Returns the chunks whose places stay as they are, as HDF5 leaves those of unwritten chunks
    /// if there is no fill value.
    fn read(&self, region: &Region, out: &mut Output, watch: &mut Watch) -> Result<Done> {
        let (dataset, chunks) = (self.dataset, self.chunks);
        let done = match chunks.filters.offload(
            Direction::Decode,
            region.len() * chunks.element_size,
            None,
        )? {
            Some(offload) => {
                let parts =
                    out.tiles(region, &chunks.shape).map(|(tile, out)| (tile, Array::Host(out)));
                Batches { dataset, chunks, offload, region }.read(&self.index, parts, watch)?
            }
            None => Done::new(),
        };
        self.on_cpu(region, &done, out, watch)
    }

    /// The same for the chunks that are not done yet.
    pub fn on_cpu(
        &self,
        region: &Region,
        done: &Done,
        out: &mut Output,
        watch: &mut Watch,
    ) -> Result<Done> {
        let (dataset, chunks) = (self.dataset, self.chunks);
        let [count, preads] = ["direct.chunks_read", "direct.preads"].map(Counter::named);
        let work = move |(tile, source, mut out): (Tile, Source, Output)| match source {
            Source::Chunk(fetch) => {
                count.add(1);
                fetch
                    .finish(preads)
                    .and_then(|stored| chunks.decode(stored, &tile, &mut out))
                    .map_err(at(&tile))
            }
            Source::Filling(value) => {
                out.copy_from(&Input::repeating(value, &tile.region.shape()));
                Ok(())
            }
        };
        let tiles =
            out.tiles(region, &chunks.shape).filter(|(tile, _)| !done.contains(&tile.origin));
        let mut untouched = Done::new();
        chunks.filters.pool_handle(Direction::Decode).with_queue(work, |queue| {
            let window = chunks.window(queue.width());
            for (tile, mut out) in tiles {
                watch.check()?;
                match (self.index.find(&tile.origin).map_err(at(&tile))?, &chunks.filling) {
                    (Found::Chunk(fetch), _) => queue.push((tile, Source::Chunk(fetch), out)),
                    (Found::Nothing, Some(value)) => {
                        queue.push((tile, Source::Filling(value), out))
                    }
                    (Found::Nothing, None) => _ = untouched.insert(tile.origin),
                    (Found::Unknown, _) => {
                        dataset.read(&dataset.datatype, &tile.region, &mut out)?
                    }
                }
                while let Some(result) = queue.pop_beyond(window - 1) {
                    result?;
                }
            }
            std::iter::from_fn(|| queue.pop())
                .try_for_each(|result| result.and_then(|()| watch.check()))
        })?;
        Ok(untouched)
    }
}
