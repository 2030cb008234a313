//! Writing: workers encode chunks, and the caller hands them to HDF5 in order.

use h5zwasm::{Buffer, Direction, Result};

use super::batches::{Array, Batches, Done};
use super::chunks::{Chunks, at, timed};
use super::filters::{EncodedChunk, StoredChunk};
use super::index::{Admission, Fetch, Found, Index, Old};
use super::ordinary;
use super::route::{Route, slab_cell};
use super::sink::Sink;
use super::watch::Watch;
use crate::array::memory::{Input, Output};
use crate::array::region::{Region, Tile};
use crate::hdf5::{Dataset, Datatype};
use crate::safety::checkpoint;
use crate::safety::room::{Need, Room};

/// The region must lie within the dataset, and `data` have its shape.
pub fn write(
    dataset: &Dataset,
    datatype: &Datatype,
    region: &Region,
    data: &Input,
    watch: &mut Watch,
) -> Result<()> {
    match Route::choose(dataset, datatype, region, Direction::Encode, false)? {
        Route::Direct(chunks) => {
            Sink::with(dataset, region, |sink| direct(dataset, &chunks, region, data, sink, watch))
        }
        Route::Converting(chunks) => Sink::with(dataset, region, |sink| {
            region.tiles(&slab_cell(dataset, datatype, region)).try_for_each(|slab| {
                let (shape, size) = (slab.region.shape(), chunks.element_size);
                let mut values = Buffer::stale(slab.region.len() * size)?;
                let mut converted = Output::packed(&mut values, &shape, size);
                datatype.convert(&data.part(&slab.indices), &dataset.datatype, &mut converted)?;
                let values = Input::packed(&values, &shape, size);
                direct(dataset, &chunks, &slab.region, &values, sink, watch)
            })
        }),
        Route::Ordinary => checkpoint::around_cached_write(dataset, region, || {
            let room = &mut Room::for_region(dataset, region)?;
            ordinary::write(dataset, datatype, region, data, room, watch)
        }),
    }
}

/// What a tile's chunk replaces, and the old chunk itself if the tile must be merged into that.
/// There is no answer if only HDF5 can write the tile.
pub fn prepare(
    index: &Index,
    chunks: &Chunks,
    tile: &Tile,
    shape: &[u64],
) -> Result<Option<(Old, Option<StoredChunk>)>> {
    Ok(match index.admit(chunks, tile, shape) {
        Admission::Ordinary => None,
        Admission::Whole(old) => Some((old, None)),
        Admission::Merge(old) => match index.find(&tile.origin).map_err(at(tile))? {
            Found::Chunk(Fetch::Done(stored)) => Some((old, Some(stored))),
            _ => None,
        },
    })
}

fn direct(
    dataset: &Dataset,
    chunks: &Chunks,
    region: &Region,
    data: &Input,
    sink: &mut Sink,
    watch: &mut Watch,
) -> Result<()> {
    let done = match chunks.filters.offload(
        Direction::Encode,
        region.len() * chunks.element_size,
        None,
    )? {
        Some(offload) => {
            Batches { dataset, chunks, offload, region }.write(&Array::Host(data), sink, watch)?
        }
        None => Done::new(),
    };
    on_cpu(dataset, chunks, (region, &done), data, sink, watch)
}

/// Writes the chunks of a region that are not done yet.
pub fn on_cpu(
    dataset: &Dataset,
    chunks: &Chunks,
    (region, done): (&Region, &Done),
    data: &Input,
    sink: &mut Sink,
    watch: &mut Watch,
) -> Result<()> {
    let ([shape, _], index) = (dataset.extents()?, Index::new(dataset, chunks.byte_len()));
    let work = |(tile, (old, stored), values): (Tile, (Old, Option<StoredChunk>), Input)| {
        let encoded = chunks.encode(stored, &tile, &values).map_err(at(&tile))?;
        Ok((tile, old, encoded))
    };
    let put = |result: Result<(Tile, Old, EncodedChunk)>, sink: &mut Sink, watch: &mut Watch| {
        let (tile, old, encoded) = result?;
        watch.check()?;
        sink.room.claim(dataset, Need::of_chunks(1, encoded.bytes.len())).map_err(at(&tile))?;
        sink.put(dataset, chunks, &tile, old, &encoded)
    };
    chunks.filters.pool_handle(Direction::Encode).with_queue(timed(work), |queue| {
        let window = chunks.window(queue.width());
        for tile in region.tiles(&chunks.shape).filter(|tile| !done.contains(&tile.origin)) {
            let values = data.part(&tile.indices);
            match prepare(&index, chunks, &tile, &shape)? {
                Some(old) => queue.push((tile, old, values)),
                None => {
                    sink.has_replaced = true;
                    ordinary::write(
                        dataset,
                        &dataset.datatype,
                        &tile.region,
                        &values,
                        &mut sink.room,
                        watch,
                    )?;
                }
            }
            std::iter::from_fn(|| queue.pop_beyond(window - 1))
                .try_for_each(|it| put(it, sink, watch))?;
        }
        std::iter::from_fn(|| queue.pop()).try_for_each(|it| put(it, sink, watch))
    })
}
