//! Handing chunks to CUDA devices, many at a time. Those that aren't done here take the usual way.

use std::cell::Cell;
use std::collections::{HashSet, VecDeque};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use h5zwasm::device::{Frames, Offload, Piece, Source, Strided, Target};
use h5zwasm::{Counter, Direction, Error, Result};
use h5zwasm_platform::thread::spawn_in;

use super::chunks::{Chunks, at};
use super::index::{Admission, Fetch, Found, Index, Old, Preads};
use super::sink::Sink;
use super::watch::{self, Watch};
use crate::array::memory::{Input, Output};
use crate::array::region::{Region, Tile};
use crate::hdf5::{Dataset, Handover};

/// The origins of the chunks that need no more work.
pub type Done = HashSet<Vec<u64>>;

/// An array that has a region's shape, or a tile's part of one.
pub enum Array<T> {
    Host(T),
    Device(Strided),
}

/// One transfer's share of the devices.
pub struct Batches<'a> {
    pub dataset: &'a Dataset,
    pub chunks: &'a Chunks,
    pub offload: Offload<'a>,
    pub region: &'a Region,
}

/// A job's parts, which are all of one kind.
fn split<'a, T>(parts: impl Iterator<Item = (&'a Tile, Array<T>)>) -> (Vec<T>, Vec<Piece>) {
    let (mut on_host, mut on_device) = (Vec::new(), Vec::new());
    for (tile, part) in parts {
        match part {
            Array::Host(part) => on_host.push(part),
            Array::Device(part) => {
                on_device.push(Piece { part, within: tile.within_cell().picks() })
            }
        }
    }
    (on_host, on_device)
}

impl Batches<'_> {
    pub fn write(&self, array: &Array<&Input>, sink: &mut Sink, watch: &mut Watch) -> Result<Done> {
        let Self { dataset, chunks, offload, region } = self;
        let handover = dataset.handover();
        let fill = chunks.filling.clone().unwrap_or_else(|| vec![0; chunks.element_size]);
        let work = |job: Vec<(Tile, Array<Input>)>| {
            let (tiles, parts): (Vec<_>, Vec<_>) = job.into_iter().unzip();
            let (inputs, pieces) = split(tiles.iter().zip(parts));
            let compose =
                |at: usize, chunk: &mut [u8]| chunks.compose(chunk, &tiles[at], &inputs[at]);
            let source = match pieces.is_empty() {
                true => Source::Host(inputs.len(), &compose),
                false => Source::Device(&pieces, &fill),
            };
            let frames = offload.encode(&source, handover == Handover::Device).unwrap_or_default();
            (tiles, frames)
        };

        let ([shape, _], index) = (dataset.extents()?, Index::new(dataset, chunks.byte_len()));
        let replaces = Cell::new(false);
        let admit = |tile: Tile| {
            // Merging is left to the CPU, and so is replacing a chunk that has skipped a filter.
            let Admission::Whole(old @ (Old::Nothing | Old::Filtered)) =
                index.admit(chunks, &tile, &shape)
            else {
                return None;
            };
            replaces.set(replaces.get() || old == Old::Filtered);
            let part = match array {
                Array::Host(values) => Array::Host(values.part(&tile.indices)),
                Array::Device(values) => Array::Device(values.part(&tile.indices.picks())),
            };
            Some((tile, part))
        };
        let mut done = Done::new();
        let put = |(tiles, all): (Vec<Tile>, Vec<Frames>), watch: &mut Watch| {
            let mut tiles = tiles.into_iter();
            for mut frames in all {
                for (place, tile) in frames.places().into_iter().zip(tiles.by_ref()) {
                    let Some(place) = place else { continue };
                    watch.check()?;
                    sink.put_from(dataset, &tile, &mut frames, place, handover)
                        .map_err(at(&tile))?;
                    done.insert(tile.origin);
                }
            }
            Ok(())
        };
        let tiles = region.tiles(&chunks.shape).filter_map(admit);
        let result = self.run(Direction::Encode, tiles, work, put, watch);
        sink.has_replaced |= replaces.get();
        result.map(|()| done)
    }

    /// `parts` has each tile of the region.
    pub fn read<'b>(
        &self,
        index: &Index,
        parts: impl Iterator<Item = (Tile, Array<Output<'b>>)>,
        watch: &mut Watch,
    ) -> Result<Done> {
        let Self { chunks, offload, .. } = self;
        let (count, preads) = (Counter::named("direct.chunks_read"), Preads::counted());
        // The usual way will say what is wrong with a chunk that can't be fetched or opened.
        let work = |job: Vec<(Tile, Fetch, Array<Output>)>| {
            let fetch =
                |(tile, fetch, part): (_, Fetch, _)| Some((tile, fetch.finish(preads).ok()?, part));
            let (stored, parts): (Vec<_>, Vec<_>) = job
                .into_iter()
                .filter_map(fetch)
                .map(|(tile, it, part)| ((tile, it), part))
                .unzip();
            let open = |((tile, stored), part)| Some(((tile, chunks.filters.open(stored)?), part));
            let pairs = stored.iter().map(|(tile, stored)| (tile, stored)).zip(parts);
            let ((tiles, opened), parts): ((Vec<&Tile>, Vec<_>), Vec<_>) =
                pairs.filter_map(open).unzip();
            let (mut outputs, pieces) = split(tiles.iter().copied().zip(parts));
            let mut take =
                |at: usize, chunk: &[u8]| chunks.extract(chunk, tiles[at], &mut outputs[at]);
            let target =
                if pieces.is_empty() { Target::Host(&mut take) } else { Target::Device(&pieces) };
            let answers = offload.decode(&opened, target);
            let done = tiles.iter().zip(answers).filter(|(_, is_done)| *is_done);
            done.map(|(tile, _)| tile.origin.clone()).collect::<Vec<_>>()
        };
        let admit = |(tile, part): (Tile, _)| match index.find(&tile.origin) {
            Ok(Found::Chunk(fetch)) => Some((tile, fetch, part)),
            _ => None,
        };
        let mut done = Done::new();
        let note = |origins: Vec<_>, watch: &mut Watch| {
            count.add(origins.len());
            done.extend(origins);
            watch.check()
        };
        self.run(Direction::Decode, parts.filter_map(admit), work, note, watch)?;
        Ok(done)
    }

    /// Makes jobs of the items, and shows `take` their results in order.
    ///
    /// Each job has a thread of its own, which mostly waits for its device. The caller runs none,
    /// so it is always free to hand frames to HDF5, and to notice an interrupt if a kernel hangs.
    fn run<T: Send, R: Send>(
        &self,
        direction: Direction,
        items: impl Iterator<Item = T>,
        work: impl Fn(Vec<T>) -> R + Sync,
        mut take: impl FnMut(R, &mut Watch) -> Result<()>,
        watch: &mut Watch,
    ) -> Result<()> {
        let (offload, threads) = (&self.offload, self.chunks.filters.pool_handle(direction));
        let (work, window) = (&threads.under_grant(work), offload.jobs().min(threads.width()));
        let (mut items, mut running, mut leaving) = (items.peekable(), VecDeque::new(), None);
        thread::scope(|scope| {
            let mut go = || loop {
                while running.len() < window && !offload.has_failed() && items.peek().is_some() {
                    let job = items.by_ref().take(offload.chunks_per_job()).collect();
                    let (sender, receiver) = mpsc::channel();
                    // A job whose thread doesn't start is left to the CPU.
                    if spawn_in(scope, "h5zwasm-cuda", move || _ = sender.send(work(job))).is_ok() {
                        running.push_back(receiver);
                    }
                }
                let Some(oldest) = running.front() else { return Ok(()) };
                match oldest.recv_timeout(watch::INTERVAL) {
                    Ok(result) => take(result, watch).map(|()| running.pop_front()).map(drop)?,
                    Err(RecvTimeoutError::Timeout) => watch.check()?,
                    Err(error) => return Err(Error::failed(error)),
                }
            };
            go().inspect_err(|_| leaving = Some(offload.leave()))
        })?;
        offload.finish()
    }
}
