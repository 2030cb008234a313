//! Decoding a checked frame, on a device or with the sandboxed compressors.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use h5zwasm_format::frame::{Decoder, Frame, Outline, RunningChecksum, Step};
use h5zwasm_format::{Layout, Result};

use super::Pipeline;
use crate::base::buffer::{Buffer, room_for};
use crate::base::{Direction, lock, log};
use crate::capabilities::Context;
use crate::sandbox::Compressor;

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
        self.decode_in(&self.pipeline.root_context())
    }

    pub(super) fn decode_in(&self, context: &Arc<Context>) -> Result<Vec<u8>> {
        let len = self.decoded_len();
        let mut chunk = room_for(len)?;
        self.fill(context, &mut chunk.spare_capacity_mut()[..len])?;
        #[expect(unsafe_code, reason = "zeroing the chunk first would cost a pass over it")]
        // SAFETY: `fill` succeeded, so it has written all `len` bytes.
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
        self.fill(&self.pipeline.root_context(), out)
    }

    fn fill(&self, context: &Arc<Context>, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        if self.pipeline.decode_on_device(context, self, out)? {
            return Ok(());
        }
        let start = Instant::now();
        // The user may mend the cause by replacing a compressor, so look again next time.
        self.decode_blocks(context, out).inspect_err(|_| *lock(&self.pipeline.decoders) = None)?;
        self.count(start.elapsed());
        Ok(())
    }

    /// Its array, and into how many blocks each axis of that is divided.
    ///
    /// Blocks by themselves can't be held against the decoded checksum. So there is no answer
    /// unless their compressors are trusted.
    #[doc(hidden)]
    pub fn separable_blocks(&self) -> Option<(&Layout, Vec<usize>)> {
        let Frame { layout, cut, .. } = &self.frame;
        let context = self.pipeline.root_context();
        let compressors = self.decoder(&context).ok()?.compressors;
        compressors.iter().all(|it| it.is_believed()).then(|| (layout, cut.pieces(layout)))
    }

    /// What a later read of some blocks needs, with the checksum that this frame has passed.
    #[doc(hidden)]
    pub fn outline(&self, checksum: RunningChecksum) -> Outline {
        Outline::new(&self.frame, checksum)
    }

    /// Fills each buffer with the block of that index. The indices must ascend.
    #[doc(hidden)]
    pub fn decode_some(&self, blocks: &mut [(usize, Buffer)]) -> Result<()> {
        let (Pipeline { spec, contents, decoders, .. }, start) = (self.pipeline, Instant::now());
        let (context, len) =
            (self.pipeline.root_context(), blocks.iter().map(|it| it.1.len()).sum());
        let places = blocks.iter_mut().map(|(index, block)| (*index, for_decoder(block))).collect();
        let decoded = self.frame.decode_blocks(spec, contents, &self.decoder(&context)?, places);
        decoded.inspect_err(|_| *lock(decoders) = None)?;
        self.count_bytes(len, start.elapsed());
        Ok(())
    }

    pub(super) fn count(&self, time: Duration) {
        self.count_bytes(self.decoded_len(), time);
    }

    fn count_bytes(&self, len: usize, time: Duration) {
        let Pipeline { position, environment, .. } = self.pipeline;
        if position.path.is_empty() {
            environment.totals.traffic[Direction::Decode as usize].add(self.stored_len, len, time);
            log::debug(format_args!(
                "\"{}\" decoded {} bytes to {len}",
                position.label, self.stored_len
            ));
        }
    }

    /// The chunk, in memory that is reused.
    #[doc(hidden)]
    pub fn to_buffer(&self) -> Result<Buffer> {
        self.buffer_from(|out| self.decode_into(out))
    }

    /// The same, with no device.
    pub(super) fn on_cpu(&self, context: &Arc<Context>) -> Result<Buffer> {
        self.buffer_from(|out| self.decode_blocks(context, out))
    }

    fn buffer_from(
        &self,
        decode: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>,
    ) -> Result<Buffer> {
        let mut chunk = Buffer::stale(self.decoded_len())?;
        decode(for_decoder(&mut chunk))?;
        Ok(chunk)
    }

    fn decode_blocks(&self, context: &Arc<Context>, out: &mut [MaybeUninit<u8>]) -> Result<()> {
        let Pipeline { spec, contents, .. } = self.pipeline;
        self.frame.decode_into(spec, contents, &self.decoder(context)?, out)
    }

    fn decoder<'b>(&'b self, context: &'b Arc<Context>) -> Result<SandboxedDecoder<'b>> {
        let Self { pipeline, frame, .. } = self;
        let compressors = match frame.has_streams() {
            true => pipeline.decoders(context)?,
            false => Arc::default(),
        };
        pipeline.has_decoded.store(true, Relaxed);
        Ok(SandboxedDecoder { pipeline, compressors, context })
    }
}

/// Lends bytes to one of this file's decoders.
#[expect(unsafe_code, reason = "std has no safe way to lend bytes for overwriting")]
fn for_decoder(bytes: &mut [u8]) -> &mut [MaybeUninit<u8>] {
    // SAFETY: both types have one layout, and the decoders write only initialised bytes.
    unsafe { &mut *(&raw mut *bytes as *mut [MaybeUninit<u8>]) }
}

/// Decodes a frame's streams in the sandbox, on a call's threads.
struct SandboxedDecoder<'a> {
    pipeline: &'a Pipeline,
    /// One for each stage, or none if the frame has no streams.
    compressors: Arc<[Arc<Compressor>]>,
    context: &'a Arc<Context>,
}

impl Decoder for SandboxedDecoder<'_> {
    fn decode_stage<T>(
        &self,
        index: usize,
        step: &Step,
        stream: &[u8],
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        let compressor = &self.compressors[index];
        let call = self.pipeline.nodes[index].call(self.context, compressor, Direction::Decode);
        compressor.decode(&call, &step.input, step.format, stream, take)
    }

    fn map_blocks<B: Send, R: Send>(
        &self,
        blocks: Vec<B>,
        decode: impl Fn(B) -> R + Send + Sync,
    ) -> Vec<R> {
        self.context.threads.map(blocks, decode)
    }

    fn reset(&self) {
        self.compressors.iter().for_each(|compressor| compressor.discard_instances());
    }
}
