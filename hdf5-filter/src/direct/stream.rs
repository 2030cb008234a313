//! Appending frames along the first axis, while workers encode the chunks that are complete.
//!
//! A row is the frames of one chunk's height. The dataset grows by a row only when all of that row's
//! chunks are encoded, and they are written in the same call. So it never has an unwritten frame
//! at a time when the program could flush it.

use std::collections::VecDeque;
use std::sync::Arc;

use h5zwasm::{Buffer, Error, ErrorKind, Queue, Result};

use super::chunks::Chunks;
use super::filters::Frame;
use super::memory::{Input, Output};
use super::region::{Axis, Region, Tile};
use super::watch::Watch;
use super::write::Sink;
use crate::hdf5::{Dataset, Datatype};

/// Frames in the dataset's type, in C order.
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

enum Piece {
    Encoded(Tile, Frame),
    /// For `H5Dwrite`, with its indices into the row.
    Plain(Arc<Row>, Region),
}

/// A row on its way to the file.
struct Pending {
    /// The dataset's length once it is written.
    end: u64,
    pieces: Vec<Piece>,
    missing: usize,
}

struct Workers {
    queue: Queue<'static, (Arc<Row>, Tile), Piece>,
    window: usize,
}

pub struct Stream {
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

impl Stream {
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
            let queue =
                chunks.filters.crew(true).queue(move |(row, tile)| encode(&encoder, row, tile));
            Workers { window: chunks.window(queue.width()), queue }
        });
        let (max_len, len, pending) = (greatest[0], shape[0], VecDeque::new());
        Ok(Self {
            dataset,
            chunk,
            shape,
            max_len,
            len,
            open: None,
            workers,
            pending,
            sink: Sink::default(),
        })
    }

    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// The region of `count` more frames.
    pub fn next(&self, count: u64) -> Result<Region> {
        let mut region = Region::whole(&self.shape);
        region.0[0] = Axis::range(self.len, count);
        region
            .check(&[&[self.max_len], &self.shape[1..]].concat(), self.dataset.datatype.size())
            .map(|()| region)
    }

    /// Copies frames, which must have the shape of [`Self::next`]. After an error, [`Self::len`]
    /// tells how many were taken.
    pub fn append(&mut self, datatype: &Datatype, frames: &Input, watch: &mut Watch) -> Result<()> {
        let (first, end) = (self.len, self.len + frames.shape()[0] as u64);
        let (is_same, size) =
            (datatype.equals(&self.dataset.datatype), self.dataset.datatype.size());
        // After a failed write, no more is taken on until that has succeeded.
        self.commit()?;
        while self.len < end {
            watch.check()?;
            let row_end = (self.len + 1).next_multiple_of(self.chunk[0] as u64).min(self.max_len);
            if self.open.is_none() {
                let region = self.next(row_end - self.len)?;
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
                frames.part(&from(first)),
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

    /// Writes all complete rows, and flushes the dataset.
    pub fn flush(&mut self) -> Result<()> {
        self.collect(0);
        self.commit()?;
        shape_in_file(&self.dataset)?;
        self.dataset.flush()
    }

    /// Writes all frames. Nothing may be appended afterwards.
    pub fn finish(&mut self) -> Result<()> {
        self.submit();
        let lost = |stream: &Self, error: Error| match stream.len - stream.shape[0] {
            0 => error,
            count => error.within(format_args!("the last {count} frames are not written")),
        };
        self.flush().map_err(|error| lost(self, error))?;
        self.sink.finish()
    }

    /// Sends the open row on its way, as far as it is filled.
    fn submit(&mut self) {
        let Some(mut row) = self.open.take() else { return };
        let start = row.region.0[0].start;
        row.region.0[0].count = self.len - start;
        let (region, row) = (row.region.clone(), Arc::new(row));
        // A row whose first frames are in the file already is for HDF5 to merge.
        let window = self
            .workers
            .as_ref()
            .map(|it| it.window)
            .filter(|_| start.is_multiple_of(self.chunk[0] as u64));
        let Some(window) = window else {
            let all = Region(region.0.iter().map(|axis| Axis::range(0, axis.count)).collect());
            return self.pending.push_back(Pending {
                end: self.len,
                pieces: vec![Piece::Plain(row, all)],
                missing: 0,
            });
        };
        let missing = region.tile_count(&self.chunk) as usize;
        self.pending.push_back(Pending { end: self.len, pieces: Vec::new(), missing });
        for tile in region.tiles(&self.chunk.clone()) {
            self.workers
                .iter_mut()
                .zip([tile])
                .for_each(|(workers, tile)| workers.queue.push((Arc::clone(&row), tile)));
            self.collect(window - 1);
        }
    }

    /// Takes the pieces that are ready, and works until at most `limit` are not.
    fn collect(&mut self, limit: usize) {
        while let Some(piece) = self.workers.as_mut().and_then(|it| it.queue.pop_beyond(limit)) {
            let row =
                self.pending.iter_mut().find(|row| row.missing > 0).expect("each job has a row");
            row.pieces.push(piece);
            row.missing -= 1;
        }
    }

    /// Writes the rows that are ready. One that fails stays, for the next try.
    fn commit(&mut self) -> Result<()> {
        self.collect(usize::MAX);
        let before = self.shape[0];
        while let Some(row) = self.pending.pop_front_if(|row| row.missing == 0) {
            if let Err(error) = self.write(&row) {
                self.pending.push_front(row);
                return Err(error);
            }
        }
        if self.shape[0] > before && self.dataset.file.is_swmr() {
            self.dataset.flush()
        } else {
            Ok(())
        }
    }

    fn write(&mut self, row: &Pending) -> Result<()> {
        let Self { dataset, sink, shape, .. } = self;
        let found = shape_in_file(dataset)?;
        if found != *shape {
            return Err(invalid(format_args!(
                "something else has resized the dataset, from {shape:?} to {found:?}"
            )));
        }
        let len = |piece: &Piece| match piece {
            Piece::Encoded(_, frame) => frame.bytes.len(),
            Piece::Plain(row, indices) => indices.len() * row.element_size,
        };
        sink.room.claim(&dataset.file, row.pieces.len(), row.pieces.iter().map(len).sum())?;
        dataset.resize(&[&[row.end], &shape[1..]].concat())?;
        let written = row.pieces.iter().try_for_each(|piece| match piece {
            Piece::Encoded(tile, frame) => sink.put(dataset, tile, frame),
            Piece::Plain(row, indices) => dataset.write(
                &dataset.datatype,
                &row.region.pick(indices),
                &row.values().part(indices),
            ),
        });
        // If even shrinking fails, the first error is the one to report.
        written.inspect(|()| shape[0] = row.end).inspect_err(|_| _ = dataset.resize(&found))
    }
}

fn shape_in_file(dataset: &Dataset) -> Result<Vec<u64>> {
    let [shape, _] =
        dataset.extents().map_err(|error| error.within("close the writer before its file"))?;
    Ok(shape)
}

fn encode(chunks: &Chunks, row: Arc<Row>, tile: Tile) -> Piece {
    let values = row.values().part(&tile.indices);
    // Nobody else can change the row, so a whole chunk of it needs no copy.
    let frame = match values.as_packed().filter(|_| values.shape() == chunks.shape) {
        Some(chunk) => chunks.filters.encode(chunk),
        None => chunks.encode(None, &tile, &values),
    };
    match frame {
        Ok(frame) => Piece::Encoded(tile, frame),
        // Memory has run out, which HDF5 may yet get around.
        Err(_) => Piece::Plain(row, tile.indices),
    }
}
