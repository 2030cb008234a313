//! Reading: workers fetch and decode chunks, straight into the destination.

use std::sync::Arc;

use h5zwasm::{Buffer, Counter, Direction, Error, ErrorKind, Queue, Result};
use h5zwasm_platform::files::Stamp;

use super::batches::{Array, Batches, Done};
use super::block_cache::BlockCache;
use super::chunks::{Chunks, at, timed};
use super::filters::StoredChunk;
use super::index::{Fetch, Found, Index, Preads, Scanned};
use super::ordinary;
use super::partial::Partial;
use super::route::{Route, slab_cell};
use super::watch::Watch;
use crate::array::memory::{Input, Output};
use crate::array::region::{Region, Tile};
use crate::hdf5::{Dataset, Datatype};

/// A call that lets go of the program's lock first fetches chunks of up to so many bytes in all.
const MAX_BYTES_AHEAD: usize = 128 << 20;
/// And in any case no more chunks than this, even if the workers fetch them.
const MAX_CHUNKS_AHEAD: usize = 1 << 16;

/// The region must lie within the dataset, and `out` have its shape.
pub fn read(
    dataset: &Dataset,
    datatype: &Datatype,
    region: &Region,
    out: &mut Output,
    watch: &mut Watch,
    cache: Option<&BlockCache>,
) -> Result<()> {
    let route = Route::choose(dataset, datatype, region, Direction::Decode, cache.is_some())?;
    let (chunks, converting) = match route {
        Route::Direct(chunks) => (chunks, false),
        Route::Converting(chunks) => (chunks, true),
        Route::Ordinary => return ordinary::read(dataset, datatype, region, out, watch),
    };
    // Once another thread may write, a chunk's address can go out of date.
    let is_steady = watch.lock.is_none() || !dataset.file.is_writable();
    let scanned = is_steady.then(|| Scanned::new(dataset, region, &chunks.shape, cache)).flatten();
    let scanned =
        scanned.and_then(|it| if watch.lock.is_some() { it.apart(dataset) } else { Some(it) });
    let reader = Reader {
        dataset,
        chunks: &chunks,
        index: Index::scanned(dataset, chunks.byte_len(), scanned.as_ref()),
        cache,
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
    pub cache: Option<&'a BlockCache>,
}

enum Source<'a> {
    Chunk(Fetch<'a>),
    /// A frame from the cache.
    Kept(Arc<StoredChunk>),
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
        let (Self { dataset, chunks, cache, .. }, [shape, _]) = (self, self.dataset.extents()?);
        let (count, preads) = (Counter::named("direct.chunks_read"), Preads::counted());
        let is_partial = |tile: &Tile| !tile.covers(&chunks.shape, &shape);
        let work = |(tile, source, mut out): (Tile, Source, Output)| {
            let partial = Partial { chunks, cache: *cache, tile: &tile };
            let result = match source {
                Source::Chunk(fetch) => {
                    count.add(1);
                    match is_partial(&tile) {
                        true => partial.read(fetch, preads, &mut out),
                        false => {
                            fetch.finish(preads).and_then(|it| chunks.decode(&it, &tile, &mut out))
                        }
                    }
                }
                Source::Kept(frame) => partial.read_again(&frame, &mut out),
                Source::Filling(value) => {
                    out.copy_from(&Input::repeating(value, &tile.region.shape()));
                    Ok(())
                }
            };
            result.map_err(at(&tile))
        };
        let tiles =
            out.tiles(region, &chunks.shape).filter(|(tile, _)| !done.contains(&tile.origin));
        let (mut untouched, may_change) = (Done::new(), dataset.file.is_writable());
        chunks.filters.pool_handle(Direction::Decode).with_queue(timed(work), |queue| {
            let window = self.window(queue.width(), watch);
            for (number, (tile, mut out)) in tiles.enumerate() {
                watch.check()?;
                // A read of a file that may change sees one state of it, so it lets go only once.
                if watch.lock.is_some() && !may_change && number > 0 && number % window == 0 {
                    self.drain(queue, watch)?;
                }
                let cache = cache.filter(|_| is_partial(&tile));
                if cache.is_some_and(|cache| cache.read_tile(&tile, &mut out)) {
                    continue;
                }
                let source = match cache.and_then(|cache| cache.frame(&tile)) {
                    Some(frame) => Some(Source::Kept(frame)),
                    None => match self.index.find(&tile.origin).map_err(at(&tile))? {
                        Found::Chunk(fetch) => Some(Source::Chunk(fetch)),
                        Found::Nothing => chunks.filling.as_deref().map(Source::Filling),
                        Found::Unknown => {
                            dataset.read(&dataset.datatype, &tile.region, &mut out)?;
                            continue;
                        }
                    },
                };
                match source {
                    Some(source) => queue.push((tile, source, out)),
                    None => _ = untouched.insert(tile.origin),
                }
                let limit = window - usize::from(watch.lock.is_none());
                std::iter::from_fn(|| queue.pop_beyond(limit)).collect::<Result<()>>()?;
            }
            self.drain(queue, watch)
        })?;
        Ok(untouched)
    }

    /// How many chunks to have under way. The more there are, the less is left to do under the lock.
    fn window(&self, threads: usize, watch: &Watch) -> usize {
        let ahead = match (watch.lock, self.index.file()) {
            (None, _) => 0,
            (Some(_), None) => MAX_BYTES_AHEAD / self.chunks.byte_len(),
            (Some(_), Some(_)) => MAX_CHUNKS_AHEAD,
        };
        ahead.min(MAX_CHUNKS_AHEAD).max(self.chunks.window(threads))
    }

    /// Finishes all jobs, while other threads may call HDF5.
    fn drain<'b, J: Send + 'b>(
        &self,
        queue: &mut Queue<'b, J, Result<()>>,
        watch: &mut Watch,
    ) -> Result<()> {
        let stamp = || self.index.file().map(Stamp::of_open);
        let before = watch.lock.map(|_| stamp());
        watch.unlocked(|watch| {
            std::iter::from_fn(|| queue.pop())
                .try_for_each(|result| result.and_then(|()| watch.check()))
        })?;
        if before.is_some_and(|before| !self.dataset.is_open() && stamp() != before) {
            let message = "the file was closed and changed while it was being read";
            return Err(Error::new(ErrorKind::Io, message));
        }
        Ok(())
    }
}
