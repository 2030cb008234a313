//! Taking many chunks at once through a compressor that works on a CUDA device.
//!
//! Whatever a device doesn't do is left to the CPU, which gives the same bytes.

mod choice;
mod cross_check;
mod decode;
mod encode;
mod frames;
mod single;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(super) use choice::Cooldown;
pub use decode::Target;
pub use encode::Source;
pub use frames::Frames;

use h5zwasm_format::{Error, Layout, Result};

use super::Pipeline;
use super::plan::Plan;
use crate::base::Direction;
use crate::base::counters::Counter;
use crate::capabilities::cuda::{Data, Device, DeviceQueue, Leaving, Owner, Strided};
use crate::capabilities::{Context, StageCall};
use crate::sandbox::Compressor;

/// Less than this in host memory doesn't pay for the transfers and the waits. It is also the least
/// size of a batch.
const MIN_BYTES: usize = 4 << 20;
/// With so much in a batch, the launches cost little beside the kernels.
const MAX_BATCH_BYTES: usize = 64 << 20;
/// A host array's batches are smaller, as they take pinned memory and the bus sets their pace.
const MAX_STAGED_BATCH_BYTES: usize = 16 << 20;
/// What a guest answers must stay small.
const MAX_BATCH_CHUNKS: usize = 4096;
/// A job has so many batches, each on a queue of its own, so that even one thread overlaps the
/// transfers of one with the kernels of the other.
const BATCHES_PER_JOB: usize = 2;
/// So many threads copy to and from pinned memory about as fast as a device's bus.
const JOBS_PER_DEVICE: usize = 8;
/// A job takes about so many times its chunks' bytes, of device memory and of pinned memory.
const JOB_FOOTPRINT: [usize; 2] = [8, 2];
/// The WIT promises that a buffer starts at a multiple of this.
const BUFFER_ALIGNMENT: u64 = 256;

/// A pipeline and its devices, for one transfer.
pub struct Offload<'a> {
    pipeline: &'a Pipeline,
    context: Arc<Context>,
    compressor: Arc<Compressor>,
    /// For writing.
    plan: Option<Arc<Plan>>,
    layout: &'a Layout,
    devices: Vec<&'static Device>,
    is_required: bool,
    chunks_per_batch: usize,
    turn: AtomicUsize,
    failure: OnceLock<Error>,
}

/// What a device array has of one chunk.
pub struct Piece {
    /// Those elements, in the array.
    pub part: Strided,
    /// Their start, step and count along each axis of the chunk.
    pub within: Vec<[usize; 3]>,
}

impl Offload<'_> {
    /// How many chunks to hand to one call of [`Self::encode`] or [`Self::decode`].
    pub fn chunks_per_job(&self) -> usize {
        BATCHES_PER_JOB * self.chunks_per_batch
    }

    /// How many such calls keep the devices busy, within the caps on their memory.
    pub fn jobs(&self) -> usize {
        let len = self.chunks_per_job() * self.layout.byte_len();
        let on = |device: &&Device| {
            let fitting = device.memory_limits().into_iter().zip(JOB_FOOTPRINT);
            fitting
                .map(|(limit, times)| limit / times / len)
                .fold(JOBS_PER_DEVICE, usize::min)
                .max(1)
        };
        self.devices.iter().map(on).sum()
    }

    /// Says that the transfer ends early, and must not wait for ever for the calls under way.
    pub fn leave(&self) -> Leaving {
        Leaving::new(&self.devices)
    }

    /// Whether all further work would be left to the CPU.
    pub fn has_failed(&self) -> bool {
        self.failure.get().is_some()
    }

    /// Fails if work was left to the CPU after an error, and the user has ruled that out.
    pub fn finish(&self) -> Result<()> {
        let failure = self.failure.get().filter(|_| self.is_required);
        failure.map_or(Ok(()), |cause| Err(choice::required(cause.clone())))
    }

    /// A queue on the device whose turn it is. One that can't be opened, as when another process
    /// has it to itself, is passed over.
    fn queue(&self) -> Result<Arc<DeviceQueue>> {
        let next = || {
            DeviceQueue::open(self.devices[self.turn.fetch_add(1, Relaxed) % self.devices.len()])
        };
        next().or_else(|error| {
            self.devices.iter().find_map(|it| DeviceQueue::open(it).ok()).ok_or(error)
        })
    }

    /// Runs a job, unless an earlier one has failed. None leaves all its chunks to the CPU.
    fn attempt<T>(&self, job: impl FnOnce() -> Result<T>) -> Option<T> {
        let give_up = |cause: Error| {
            Counter::named("cuda.failures").add(1);
            self.pipeline.cooldown.begin(self.pipeline, &cause);
            _ = self.failure.set(cause);
        };
        (!self.has_failed()).then(|| job().map_err(give_up).ok())?
    }

    /// The ranges of a job's chunks that make its batches.
    fn batches(&self, chunks: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
        let len = self.chunks_per_batch;
        (0..chunks).step_by(len).map(move |first| first..chunks.min(first + len))
    }

    /// Whose mark the memory has that the compressor sees.
    fn owner(&self) -> Owner {
        Owner::of(&self.compressor)
    }

    fn call(&self, direction: Direction) -> StageCall {
        self.pipeline.nodes[0].call(&self.context, &self.compressor, direction)
    }

    /// The array's own memory, if these chunks are whole and follow each other in it. Only a trusted
    /// compressor gets that, since any can write to its buffers.
    fn in_place(&self, queue: &Arc<DeviceQueue>, pieces: &[Piece]) -> Option<Data> {
        let (start, len) = (pieces.first()?.part.address, self.layout.byte_len());
        let follows = |(Piece { part, .. }, address): (&Piece, u64)| {
            part.byte_len() == len && part.is_packed() && part.address == address
        };
        let is_fit = self.compressor.is_trusted()
            && start.is_multiple_of(BUFFER_ALIGNMENT)
            && pieces.iter().zip((start..).step_by(len)).all(follows);
        is_fit.then(|| Data::borrowed(queue, start, pieces.len() * len))
    }

    /// The chunk at `address`.
    fn chunk_at(&self, address: u64) -> Strided {
        Strided::packed(address, self.layout.shape(), self.layout.element().size())
    }

    fn blame(&self, direction: &str) -> impl Fn(Error) -> Error {
        move |error| {
            error.within(format_args!("`{}` failed to {direction}", self.compressor.name()))
        }
    }
}

impl Drop for Offload<'_> {
    fn drop(&mut self) {
        self.devices.iter().for_each(|device| device.trim());
    }
}
