//! Writing: workers encode chunks, and the caller hands them to HDF5 in order.

use std::ops::Range;

use h5zwasm::device::Frames;
use h5zwasm::{Buffer, Counter, Error, Result};

use super::batches::{Array, Batches, Done};
use super::chunks::{Chunks, at, stored_raw};
use super::filters::{Frame, StoredChunk};
use super::index::{Fetch, Found, Index};
use super::memory::{Input, Output};
use super::plain;
use super::region::{Region, Tile};
use super::room::Room;
use super::route::{Route, slab_cell};
use super::watch::Watch;
use crate::hdf5::{Dataset, Datatype, Handover};

/// The region must lie within the dataset, and `data` have its shape.
pub fn write(
    dataset: &Dataset,
    datatype: &Datatype,
    region: &Region,
    data: &Input,
    watch: &mut Watch,
) -> Result<()> {
    let (mut sink, cell) = (Sink::default(), slab_cell(dataset, datatype, region));
    match Route::choose(dataset, datatype, region)? {
        Route::Direct(chunks) => direct(dataset, &chunks, region, data, &mut sink, watch)?,
        Route::Converting(chunks) => {
            for slab in region.tiles(&cell) {
                let (shape, size) = (slab.region.shape(), chunks.element_size);
                let mut values = Buffer::stale(slab.region.len() * size)?;
                let mut converted = Output::packed(&mut values, &shape, size);
                datatype.convert(&data.part(&slab.indices), &dataset.datatype, &mut converted)?;
                direct(
                    dataset,
                    &chunks,
                    &slab.region,
                    &Input::packed(&values, &shape, size),
                    &mut sink,
                    watch,
                )?;
            }
        }
        Route::Ordinary => {
            for slab in region.tiles(&cell) {
                watch.check()?;
                dataset.write(datatype, &slab.region, &data.part(&slab.indices))?;
            }
        }
    }
    sink.finish()
}

/// Where frames go into the file.
pub struct Sink {
    pub room: Room,
    written: Counter,
    failure: Option<Error>,
}

impl Default for Sink {
    fn default() -> Self {
        Self {
            room: Room::default(),
            written: Counter::named("direct.chunks_written"),
            failure: None,
        }
    }
}

impl Sink {
    /// Room for the frame must have been claimed.
    pub fn put(&mut self, dataset: &Dataset, tile: &Tile, frame: &Frame) -> Result<()> {
        if frame.is_plain {
            plain::write(dataset, &tile.origin, frame).map_err(at(tile))?;
        } else {
            dataset.write_chunk(&tile.origin, &frame.bytes).map_err(at(tile))?;
            self.written.add(1);
        }
        self.failure = self.failure.take().or_else(|| frame.failure.clone());
        Ok(())
    }

    /// Claims room for one of a device's frames, and writes it.
    pub fn put_from(
        &mut self,
        dataset: &Dataset,
        tile: &Tile,
        frames: &mut Frames,
        place: Range<usize>,
        handover: Handover,
    ) -> Result<()> {
        self.room.claim(&dataset.file, 1, place.len())?;
        if handover == Handover::Device {
            let (device, address) = frames.on_device()?;
            dataset.write_chunk_from(
                &tile.origin,
                device,
                address + place.start as u64,
                place.len(),
            )?;
        } else if handover == Handover::Copy {
            dataset.write_chunk(&tile.origin, &Buffer::copy_of(&frames.on_host()?[place])?)?;
        } else {
            dataset.write_chunk(&tile.origin, &frames.on_host()?[place])?;
        }
        self.written.add(1);
        Ok(())
    }

    /// Reports a compressor's failure, now that it can cost no data.
    pub fn finish(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), |cause| Err(stored_raw(cause)))
    }
}

fn direct(
    dataset: &Dataset,
    chunks: &Chunks,
    region: &Region,
    data: &Input,
    sink: &mut Sink,
    watch: &mut Watch,
) -> Result<()> {
    let done = match chunks.filters.offload(true, region.len() * chunks.element_size, None)? {
        Some(offload) => {
            Batches { dataset, chunks, offload, region }.write(&Array::Host(data), sink, watch)?
        }
        None => Done::new(),
    };
    let ([shape, _], mut index) = (dataset.extents()?, Index::new(dataset, chunks.byte_len()));
    let work = |(tile, old, values): (Tile, Option<StoredChunk>, Input)| {
        let frame = chunks.encode(old, &tile, &values).map_err(at(&tile))?;
        Ok((tile, frame))
    };
    let mut put = |result: Result<(Tile, Frame)>| {
        let (tile, frame) = result?;
        watch.check()?;
        sink.room.claim(&dataset.file, 1, frame.bytes.len()).map_err(at(&tile))?;
        sink.put(dataset, &tile, &frame)
    };
    chunks.filters.crew(true).with_queue(work, |queue| {
        let window = chunks.window(queue.width());
        for tile in region.tiles(&chunks.shape).filter(|tile| !done.contains(&tile.origin)) {
            let values = data.part(&tile.indices);
            let old = match (
                index.may_replace(&tile.origin, &chunks.filters),
                tile.covers(&chunks.shape, &shape),
            ) {
                (false, _) => Found::Unknown,
                (true, true) => Found::Nothing,
                (true, false) => index.find(&tile.origin).map_err(at(&tile))?,
            };
            match old {
                Found::Nothing => queue.push((tile, None, values)),
                Found::Chunk(Fetch::Done(old)) => queue.push((tile, Some(old), values)),
                _ => dataset.write(&dataset.datatype, &tile.region, &values)?,
            }
            std::iter::from_fn(|| queue.pop_beyond(window - 1)).try_for_each(&mut put)?;
        }
        std::iter::from_fn(|| queue.pop()).try_for_each(&mut put)
    })
}
