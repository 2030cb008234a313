//! Appending slices (the API's "frames") along the first axis, while workers encode the chunks that
//! are complete.
//!
//! A row is the slices of one chunk's height. The dataset grows by a row only when all of that
//! row's chunks are encoded, and they are written in the same call. So it never has an unwritten
//! slice at a time when the program could flush it.

use std::collections::VecDeque;
use std::sync::Arc;

use h5zwasm::{Buffer, Direction, Error, ErrorKind, Queue, Result};

use super::chunks::{Chunks, at};
use super::filters::EncodedChunk;
use super::index::{Index, Old};
use super::route::slab_cell;
use super::sink::Sink;
use super::watch::Watch;
use super::{ordinary, write};
use crate::array::memory::{Input, Output};
use crate::array::region::{Axis, Region, Tile};
use crate::hdf5::{Allocation, Dataset, Datatype};
use crate::registered;
use crate::safety::checkpoint;
use crate::safety::room::{Need, Room};

/// Slices in the dataset's type, in C order.
struct Row {
    values: Buffer,
    region: Region,
    element_size: usize,
}

impl Row {
    fn values(&self) -> Input<'_> {
        Input::packed(&self.values, &self.region.shape(), self.element_size)
    }
}

enum RowPart {
    Encoded(Tile, Old, EncodedChunk),
    /// The calling thread has to see to it, or else `H5Dwrite`.
    Plain(Arc<Row>, Tile),
}

/// A row on its way to the file.
struct Pending {
    /// The dataset's length once it is written.
    end: u64,
    parts: Vec<RowPart>,
    missing: usize,
}

struct Workers {
    chunks: Arc<Chunks>,
    queue: Queue<'static, (Arc<Row>, Tile), RowPart>,
    window: usize,
}

pub struct Appender {
    dataset: Dataset,
    chunk: Vec<usize>,
    /// The shape in the file.
    shape: Vec<u64>,
    max_len: u64,
    /// The length that the dataset will have.
    len: u64,
    /// The row that is being filled, which has room up to the end of its chunks.
    open: Option<Row>,
    workers: Option<Workers>,
    pending: VecDeque<Pending>,
    sink: Sink,
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl Appender {
    pub fn new(dataset: Dataset) -> Result<Self> {
        let [shape, greatest] = dataset.extents()?;
        let Some(chunk) = dataset.chunk.clone().filter(|_| greatest[0] > shape[0]) else {
            return Err(invalid("the dataset can't grow; create it with an unlimited first axis"));
        };
        Region::whole(&[&[chunk[0] as u64], &shape[1..]].concat())
            .check(&vec![u64::MAX; shape.len()], dataset.datatype.size())?;
        if !dataset.datatype.is_self_contained() {
            return Err(invalid("a writer can't take variable-length data or references"));
        }
        if dataset.file.is_parallel() {
            return Err(invalid("a writer can't append to a file that is open under MPI"));
        }
        let workers = Chunks::of(&dataset)?.map(Arc::new).map(|chunks| {
            let encoder = Arc::clone(&chunks);
            let queue = chunks
                .filters
                .pool_handle(Direction::Encode)
                .queue(move |(row, tile)| encode(&encoder, row, tile));
            Workers { window: chunks.window(queue.width()), queue, chunks }
        });
        let sink = Sink::new(&dataset, Room::default())?;
        // Python has just asked for the file's id, and HDF5 may flush when that is closed.
        drop(dataset.file.keep_unmarked());
        let (max_len, len, pending) = (greatest[0], shape[0], VecDeque::new());
        Ok(Self { dataset, chunk, shape, max_len, len, open: None, workers, pending, sink })
    }

    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The region of `count` more slices.
    pub fn next(&self, count: u64, element_size: usize) -> Result<Region> {
        let mut region = Region::whole(&self.shape);
        region.0[0] = Axis::range(self.len, count);
        region
            .check(
                &[&[self.max_len], &self.shape[1..]].concat(),
                element_size.max(self.dataset.datatype.size()),
            )
            .map(|()| region)
    }

    /// Copies slices, which must have the shape of [`Self::next`]. After an error, [`Self::len`]
    /// tells how many were taken.
    pub fn append(&mut self, datatype: &Datatype, slices: &Input, watch: &mut Watch) -> Result<()> {
        let (first, end) = (self.len, self.len + slices.shape()[0] as u64);
        let (is_same, size) =
            (datatype.equals(&self.dataset.datatype), self.dataset.datatype.size());
        // After a failed write, no more is taken on until that has succeeded.
        self.commit()?;
        while self.len < end {
            watch.check()?;
            let row_end = (self.len + 1).next_multiple_of(self.chunk[0] as u64).min(self.max_len);
            if self.open.is_none() {
                let region = self.next(row_end - self.len, size)?;
                self.open = Some(Row {
                    values: Buffer::stale(region.len() * size)?,
                    region,
                    element_size: size,
                });
            }
            let count = row_end.min(end) - self.len;
            let Some(row) = &mut self.open else { unreachable!("a row has just been opened") };
            let from = |start: u64| {
                let mut indices = Region::whole(&self.shape);
                indices.0[0] = Axis::range(self.len - start, count);
                indices
            };
            let (values, mut out) = (
                slices.part(&from(first)),
                Output::packed(&mut row.values, &row.region.shape(), size),
            );
            let mut out = out.part(&from(row.region.0[0].start));
            if is_same {
                out.copy_from(&values)
            } else {
                datatype.convert(&values, &self.dataset.datatype, &mut out)?
            }
            self.len += count;
            if self.len == row_end {
                self.submit();
                self.commit()?;
            }
        }
        Ok(())
    }

    /// Writes all complete rows, and flushes the file. It flushes even if a row can't be written.
    pub fn flush(&mut self) -> Result<()> {
        self.collect(0);
        let committed = self.commit();
        let flushed =
            shape_in_file(&self.dataset).and_then(|_| checkpoint::flush(&self.dataset.file));
        flushed.and(committed)
    }

    /// Writes all slices. Nothing may be appended afterwards.
    pub fn finish(&mut self) -> Result<()> {
        self.submit();
        let lost = |appender: &Self, error: Error| match appender.len - appender.shape[0] {
            0 => error,
            count => error.within(format_args!("the last {count} frames are not written")),
        };
        self.flush().map_err(|error| lost(self, error))?;
        self.sink.finish()
    }

    /// Sends the open row on its way, as far as it is filled.
    fn submit(&mut self) {
        let Some(mut row) = self.open.take() else { return };
        row.region.0[0].count = self.len - row.region.0[0].start;
        let (region, row) = (row.region.clone(), Arc::new(row));
        let Some(Workers { window, .. }) = self.workers else {
            let parts = region
                .tiles(&slab_cell(&self.dataset, &self.dataset.datatype, &region))
                .map(|tile| RowPart::Plain(Arc::clone(&row), tile))
                .collect();
            return self.pending.push_back(Pending { end: self.len, parts, missing: 0 });
        };
        let missing = region.tile_count(&self.chunk) as usize;
        self.pending.push_back(Pending { end: self.len, parts: Vec::new(), missing });
        for tile in region.tiles(&self.chunk.clone()) {
            if let Some(workers) = &mut self.workers {
                workers.queue.push((Arc::clone(&row), tile));
            }
            self.collect(window - 1);
        }
    }

    /// Takes the parts that are ready, and works until at most `limit` are not.
    fn collect(&mut self, limit: usize) {
        while let Some(part) = self.workers.as_mut().and_then(|it| it.queue.pop_beyond(limit)) {
            let row =
                self.pending.iter_mut().find(|row| row.missing > 0).expect("each job has a row");
            row.parts.push(part);
            row.missing -= 1;
        }
    }

    /// Writes the rows that are ready. One that fails stays, for the next try.
    fn commit(&mut self) -> Result<()> {
        self.collect(usize::MAX);
        let before = self.shape[0];
        while let Some(mut row) = self.pending.pop_front_if(|row| row.missing == 0) {
            let written = self.write(&mut row).inspect_err(|_| self.pending.push_front(row));
            if let Some(need) = self.sink.settle(&self.dataset).and(written)? {
                self.sink.room.after_cached_write(&self.dataset.file, need)?;
            }
        }
        if self.shape[0] > before && self.dataset.file.is_swmr() {
            self.dataset.publish()
        } else {
            Ok(())
        }
    }

    /// All that can fail for a foreseeable cause comes before the dataset grows. Returns what the
    /// row takes, if HDF5 may have kept it in its cache.
    fn write(&mut self, row: &mut Pending) -> Result<Option<Need>> {
        let Self { dataset, sink, shape, workers, chunk, .. } = self;
        let found = shape_in_file(dataset)?;
        if found != *shape {
            return Err(invalid(format_args!(
                "something else has resized the dataset, from {shape:?} to {found:?}"
            )));
        }
        let grown = [&[row.end], &shape[1..]].concat();
        let chunks = workers.as_ref().map(|workers| &*workers.chunks);
        let mut need = Need::default();
        for part in &mut row.parts {
            if let (RowPart::Plain(row, tile), Some(chunks)) = (&*part, chunks)
                && let Some(merged) = merge(dataset, chunks, row, tile, &grown)?
            {
                *part = merged;
            }
            need += match part {
                RowPart::Encoded(.., encoded) => Need::of_chunks(1, encoded.bytes.len()),
                RowPart::Plain(_, tile) => ordinary::need(dataset, &tile.region)?,
            };
        }
        if sink.allocation != Allocation::Incremental {
            // Growing writes a chunk of fill values first, which may skip the filters.
            let count = Region::whole(&shape[1..]).tile_count(&chunk[1..]);
            need += Need::of_unfiltered(count, dataset.chunk_len().unwrap_or(0));
        }
        let is_cached = row.parts.iter().any(|part| matches!(part, RowPart::Plain(..)));
        if is_cached {
            registered::register_for(dataset)?;
        }
        sink.room.claim(dataset, need)?;
        sink.has_replaced |= !shape[0].is_multiple_of(chunk[0] as u64);

        let mut put = |part: &RowPart| match (part, chunks) {
            (RowPart::Encoded(tile, old, encoded), Some(chunks)) => {
                sink.put(dataset, chunks, tile, *old, encoded)
            }
            (RowPart::Encoded(..), None) => unreachable!("only workers encode"),
            (RowPart::Plain(row, tile), _) => {
                dataset.write(&dataset.datatype, &tile.region, &row.values().part(&tile.indices))
            }
        };
        let written = dataset.resize(&grown).and_then(|()| row.parts.iter().try_for_each(&mut put));
        // If even shrinking fails, the first error is the one to report.
        written.inspect_err(|_| _ = dataset.resize(&found))?;
        *shape = grown;
        Ok(is_cached.then_some(need))
    }
}

/// Encodes a part on this thread, over the slices that its chunk has already. The dataset will have
/// `shape`.
fn merge(
    dataset: &Dataset,
    chunks: &Chunks,
    row: &Row,
    tile: &Tile,
    shape: &[u64],
) -> Result<Option<RowPart>> {
    // HDF5 can't look up a chunk beyond the dataset's end.
    let old = match row.region.0[0].start == tile.origin[0] {
        true => Some((Old::Nothing, None)),
        false => write::prepare(&Index::new(dataset, chunks.byte_len()), chunks, tile, shape)?,
    };
    let Some((old, stored)) = old else { return Ok(None) };
    let encoded =
        chunks.encode(stored, tile, &row.values().part(&tile.indices)).map_err(at(tile))?;
    Ok(Some(RowPart::Encoded(tile.clone(), old, encoded)))
}

fn shape_in_file(dataset: &Dataset) -> Result<Vec<u64>> {
    let [shape, _] =
        dataset.extents().map_err(|error| error.within("close the writer before its file"))?;
    Ok(shape)
}

fn encode(chunks: &Chunks, row: Arc<Row>, tile: Tile) -> RowPart {
    // Only the calling thread can fetch the slices that the chunk has already.
    if row.region.0[0].start != tile.origin[0] {
        return RowPart::Plain(row, tile);
    }
    let values = row.values().part(&tile.indices);
    // Nobody else can change the row, so a whole chunk of it needs no copy.
    let encoded = match values.as_packed().filter(|_| values.shape() == chunks.shape) {
        Some(chunk) => chunks.filters.encode(chunk),
        None => chunks.encode(None, &tile, &values),
    };
    match encoded {
        Ok(encoded) => RowPart::Encoded(tile, Old::Nothing, encoded),
        // Memory has run out, and the calling thread tries again.
        Err(_) => RowPart::Plain(row, tile),
    }
}
