//! The CUDA devices that a user grants to a compressor. This exists only in WebAssembly builds.
//!
//! Any compressor may use [`count`] and [`Queue::open`] within `encode` and `decode`. One that also
//! implements [`DeviceCompressor`] is handed many blocks that are on a device already.
//! `wit/cuda/cuda.wit` describes each function. Only a [`Module`] may be kept from call to call.

use crate::wit::device_bindings::h5zwasm::cuda::device;
use crate::{Compressor, Layout, Result};

pub use device::{Argument, Buffer, Event, Geometry, Module, Place, Queue, count};

/// Blocks of one type of element, on one device.
#[non_exhaustive]
pub struct Batch<'a> {
    /// The host's work on the buffers is in this queue.
    pub queue: &'a Queue,
    /// Where each lies.
    pub blocks: Vec<BlockAt>,
    /// The blocks' elements.
    pub values: &'a Buffer,
    /// Their streams.
    pub streams: &'a Buffer,
}

/// One block of a [`Batch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BlockAt {
    /// Its type and shape.
    pub layout: Layout,
    /// Into the values. It is a multiple of the element's size.
    pub offset: u64,
    /// Into the streams, with any alignment.
    pub stream_offset: u64,
    /// When encoding, the room that there is.
    pub stream_size: u64,
}

/// A compressor's kernels, for stages that declare the trait "device". They must give the same
/// bytes as its code for the CPU. Export it with `export!(Codec, device)`.
pub trait DeviceCompressor: Compressor {
    /// Returns the size of each stream, or none to leave that block to the CPU. For a stream that
    /// doesn't fit, any size beyond the room will do.
    fn encode_batch(options: &Self::Options, batch: &Batch) -> Result<Vec<Option<u64>>>;

    /// Tells for each block whether it is done. The others, such as damaged ones, go to the CPU.
    fn decode_batch(format: u32, batch: &Batch) -> Result<Vec<bool>>;
}

impl Buffer {
    /// The place so many bytes into it.
    pub fn at(&self, offset: u64) -> Place<'_> {
        Place { buffer: self, offset }
    }
}
