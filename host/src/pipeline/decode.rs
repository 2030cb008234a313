//! From a checked frame back to the chunk, block by block.

use std::mem::{self, MaybeUninit};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::Pipeline;
use crate::contents::swap_bytes;
use crate::frame::{Block, Coding, Frame, Step, checksum_of_blocks};
use crate::guard::patches;
use crate::memory::room_for;
use crate::runtime::lock;
use crate::sandbox::{Compressor, Lender};
use crate::wire::crc32c;
use crate::{Buffer, Error, Result, log};

/// A frame whose checksum and structure are sound.
pub struct Opened<'a> {
    pipeline: &'a Pipeline,
    pub(super) frame: Frame<'a>,
    stored_len: usize,
}

impl<'a> Opened<'a> {
    pub(super) fn new(pipeline: &'a Pipeline, frame: Frame<'a>, stored_len: usize) -> Self {
        Self { pipeline, frame, stored_len }
    }

    /// The length of the chunk.
    pub fn decoded_len(&self) -> usize {
        self.frame.decoded_len()
    }

    /// Whether decoding checks the values against a checksum of those that were written.
    #[doc(hidden)]
    pub fn has_decoded_checksum(&self) -> bool {
        self.frame.decoded_checksum.is_some()
    }

    /// The chunk.
    pub fn decode(&self) -> Result<Vec<u8>> {
        let len = self.decoded_len();
        let mut chunk = room_for(len)?;
        self.decode_into(&mut chunk.spare_capacity_mut()[..len])?;
        #[expect(unsafe_code, reason = "zeroing the chunk first would cost a pass over it")]
        // SAFETY: `decode_into` succeeded, so it has written all `len` bytes.
        unsafe {
            chunk.set_len(len);
        }
        Ok(chunk)
    }

    /// Writes the chunk to `out`. On success every byte of `out` has been written.
    ///
    /// # Panics
    ///
    /// If `out` doesn't have [`Self::decoded_len`] bytes.
    pub fn decode_into(&self, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        if self.pipeline.decode_on_device(self, out)? {
            return Ok(());
        }
        let start = Instant::now();
        // The user may mend the cause by replacing a compressor, so look again next time.
        self.decode_blocks(out).inspect_err(|_| *lock(&self.pipeline.decoders) = None)?;
        self.count(start.elapsed());
        Ok(())
    }

    pub(super) fn count(&self, time: Duration) {
        let (Pipeline { place, runtime, .. }, len) = (self.pipeline, self.decoded_len());
        if place.path.is_empty() {
            runtime.0.totals.traffic[1].add(self.stored_len, len, time);
            log::debug(format_args!(
                "\"{}\" decoded {} bytes to {len}",
                place.label, self.stored_len
            ));
        }
    }

    /// The chunk, in memory that is reused.
    #[doc(hidden)]
    pub fn to_buffer(&self) -> Result<Buffer> {
        self.buffer_from(Self::decode_into)
    }

    /// The same, with no device.
    pub(super) fn on_cpu(&self) -> Result<Buffer> {
        self.buffer_from(Self::decode_blocks)
    }

    fn buffer_from(
        &self,
        decode: fn(&Self, &mut [MaybeUninit<u8>]) -> Result<()>,
    ) -> Result<Buffer> {
        let mut chunk = Buffer::stale(self.decoded_len())?;
        #[expect(unsafe_code, reason = "std has no safe way to lend bytes for overwriting")]
        // SAFETY: both types have one layout, and both decoders write only initialised bytes.
        decode(self, unsafe { &mut *(&raw mut *chunk as *mut [MaybeUninit<u8>]) })?;
        Ok(chunk)
    }

    fn decode_blocks(&self, mut out: &mut [MaybeUninit<u8>]) -> Result<()> {
        let Self { pipeline, frame, .. } = self;
        let share = pipeline.share();
        let encoded = frame.has_streams();
        let decoders = if encoded { share.apply(|| pipeline.decoders())? } else { Arc::default() };

        pipeline.has_decoded.store(true, Relaxed);

        let mut jobs = Vec::with_capacity(frame.blocks.len());
        for (block, layout) in frame.blocks.iter().zip(frame.cut.blocks(&frame.layout)) {
            let (place, rest) = mem::take(&mut out).split_at_mut(layout.byte_len());
            jobs.push((block, place));
            out = rest;
        }
        out.write_copy_of_slice(frame.trailer);

        let failure = OnceLock::new();
        let swap = pipeline.contents.swapped_size();
        let checksums = pipeline.runtime.0.pool.map(&share, jobs, |(block, place)| {
            if failure.get().is_some() {
                return None;
            }
            restore(block, (&decoders, &pipeline.nodes), frame, swap, place)
                .map_err(|error| failure.set(error))
                .ok()
        });
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        if frame
            .decoded_checksum
            .is_some_and(|stored| stored != checksum_of_blocks(checksums.into_iter().flatten()))
        {
            decoders.iter().for_each(|decoder| decoder.discard_instances());
            return Err(Error::corrupt(format_args!(
                "\"{}\" decoded other data than was written (its checksum is wrong). One of these \
                 compressors is faulty, or not the one that wrote the file",
                pipeline.spec
            )));
        }
        Ok(())
    }
}

/// Each stage's compressor, and its node.
type Decoders<'a> = (&'a [Arc<Compressor>], &'a [Arc<dyn Lender>]);

/// Fills `place` with the block, and returns its checksum.
fn restore(
    block: &Block,
    decoders: Decoders,
    frame: &Frame,
    swap: Option<usize>,
    place: &mut [MaybeUninit<u8>],
) -> Result<u32> {
    match &block.coding {
        Coding::Raw => Ok(crc32c(&[place.write_copy_of_slice(&block.stored)])),
        Coding::Constant => Ok(repeat(&block.stored, place)),
        Coding::Encoded(steps) => undo(steps, decoders, &block.stored, &mut |decoded| {
            let written = place.write_copy_of_slice(decoded);
            if let Some(grid) = frame.grid {
                grid.snap_all(frame.layout.element(), written);
            }
            patches::apply(&block.patches, written, frame.layout.element().size())?;
            if let Some(size) = swap {
                swap_bytes(written, size);
            }
            Ok(if frame.decoded_checksum.is_some() { crc32c(&[written]) } else { 0 })
        }),
    }
}

/// Takes `data` back through the stages, the last one first, and then to `finish`.
fn undo(
    steps: &[Step],
    decoders: Decoders,
    data: &[u8],
    finish: &mut dyn FnMut(&[u8]) -> Result<u32>,
) -> Result<u32> {
    let Some((step, earlier)) = steps.split_last() else { return finish(data) };
    let (decoder, node) = (&decoders.0[earlier.len()], &decoders.1[earlier.len()]);
    decoder
        .decode(node, &step.input, step.format, data, |decoded| {
            undo(earlier, decoders, decoded, finish)
        })
        .map_err(|error| error.within(format_args!("`{}` failed to decode", decoder.name())))?
}

/// Fills `place` with copies of `element`, and returns its checksum.
fn repeat(element: &[u8], place: &mut [MaybeUninit<u8>]) -> u32 {
    let run = element.repeat(place.len().min(16 << 10).div_ceil(element.len()));
    let written =
        place.chunks_mut(run.len()).map(|part| &*part.write_copy_of_slice(&run[..part.len()]));
    crc32c(&written.collect::<Vec<_>>())
}
