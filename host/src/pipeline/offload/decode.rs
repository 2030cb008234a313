//! From checked frames to chunks on a device.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use h5zwasm_format::Result;
use h5zwasm_format::frame::{Coding, Frame, checksum_of_blocks};

use super::{Offload, Piece};
use crate::base::Direction;
use crate::base::counters::Counter;
use crate::capabilities::cuda::{Copies, Data, DeviceQueue, Strided, checksums};
use crate::pipeline::Opened;
use crate::sandbox::{Batch, DeviceBlock};

/// Each block's bytes start at a multiple of this, so that raw ones are quick to copy.
const ALIGNMENT: usize = 16;

/// Where a job's chunks go.
pub enum Target<'a> {
    /// To a function, with their index.
    Host(&'a mut dyn FnMut(usize, &[u8])),
    /// Into parts of the array.
    Device(&'a [Piece]),
}

/// A batch whose stored bytes are on their way to its device.
struct Loaded<'a> {
    queue: Arc<DeviceQueue>,
    chunks: Range<usize>,
    frames: Vec<&'a Frame<'a>>,
    streams: Data,
    values: Data,
    /// Whether the values are the target's own memory.
    is_in_place: bool,
    /// For each chunk, whether the device has done all that it was asked so far.
    is_done: Vec<bool>,
    /// The checksums of all blocks, if any frame has a checksum of its values.
    sums: Option<Data>,
}

impl Offload<'_> {
    /// Tells for each chunk whether it is done. The CPU must decode the others, and say what is
    /// wrong with them. Their parts of a device array may have changed.
    pub fn decode(&self, chunks: &[Opened], mut target: Target) -> Vec<bool> {
        let start = Instant::now();
        self.pipeline.has_decoded.store(true, Relaxed);
        let done = self.attempt(|| {
            let loaded =
                self.batches(chunks.len()).map(|range| self.load_frames(chunks, range, &target));
            let mut loaded = loaded.collect::<Result<Vec<_>>>()?;
            for batch in &mut loaded {
                self.expand(batch)?;
                self.send_on(batch, &target)?;
            }
            let done = loaded.into_iter().map(|batch| self.deliver(batch, chunks, &mut target));
            Ok(done.collect::<Result<Vec<_>>>()?.concat())
        });
        let Some(done) = done else { return vec![false; chunks.len()] };
        let count = done.iter().filter(|is_done| **is_done).count();
        Counter::named("cuda.chunks_decoded").add(count);
        Counter::named("cuda.chunks_declined").add(done.len() - count);
        for (chunk, _) in chunks.iter().zip(&done).filter(|(_, is_done)| **is_done) {
            chunk.count(start.elapsed() / count as u32);
        }
        done
    }

    fn load_frames<'a>(
        &self,
        all: &'a [Opened],
        chunks: Range<usize>,
        target: &Target,
    ) -> Result<Loaded<'a>> {
        let (queue, owner) = (self.queue()?, self.owner());
        let frames: Vec<&Frame> = all[chunks.clone()].iter().map(|it| &it.frame).collect();
        let stored = || frames.iter().flat_map(|frame| &frame.blocks).map(|block| &block.stored);
        let len = stored().map(|bytes| bytes.len().next_multiple_of(ALIGNMENT)).sum();
        let mut streams = Data::filled(&queue, len, owner, |mut rest| {
            for bytes in stored() {
                let len = bytes.len().next_multiple_of(ALIGNMENT);
                let (place, gap) =
                    rest.split_off_mut(..len).expect("it was counted").split_at_mut(bytes.len());
                place.copy_from_slice(bytes);
                gap.fill(0);
            }
        })?;
        streams.on_device()?;
        let in_place = match target {
            Target::Device(pieces) => self.in_place(&queue, &pieces[chunks.clone()]),
            Target::Host(_) => None,
        };
        let (is_in_place, len) = (in_place.is_some(), frames.len() * self.layout.byte_len());
        let values = in_place.map_or_else(|| Data::blank(&queue, len, owner), Ok)?;
        // The host's guard works on the CPU.
        let is_done = frames.iter().map(|frame| frame.is_plain()).collect();
        Ok(Loaded { queue, chunks, frames, streams, values, is_in_place, is_done, sums: None })
    }

    /// Restores all blocks.
    fn expand(&self, batch: &mut Loaded) -> Result<()> {
        let Loaded { queue, frames, streams, values, is_done, .. } = batch;
        let (to, from, mut copies) = (values.address()?, streams.address()?, Copies::default());
        // The encoded blocks and their chunks, by the stream's format.
        let mut encoded = BTreeMap::<u32, (Vec<DeviceBlock>, Vec<usize>)>::new();
        let (mut spans, mut offset, mut stream_offset) = (Vec::new(), 0, 0);
        for (chunk, frame) in frames.iter().enumerate() {
            for (block, layout) in frame.blocks.iter().zip(frame.cut.blocks(self.layout)) {
                let (len, size) = (layout.byte_len(), layout.element().size());
                match &block.coding {
                    _ if !is_done[chunk] => {}
                    Coding::Raw => copies.bytes(to + offset, from + stream_offset, len),
                    Coding::Constant => copies.add(
                        &Strided::packed(to + offset, &[len / size], size),
                        &Strided::repeating(from + stream_offset, len / size, size),
                    ),
                    // Kernels are outside the sandbox, so they get no layout on a file's word
                    // alone.
                    Coding::Encoded(steps)
                        if steps[0].input != self.compressor.info().view(layout) =>
                    {
                        is_done[chunk] = false;
                    }
                    Coding::Encoded(steps) => {
                        let (blocks, chunks) = encoded.entry(steps[0].format).or_default();
                        let (layout, stream_size) =
                            (steps[0].input.clone(), block.stored.len() as u64);
                        blocks.push(DeviceBlock { layout, offset, stream_offset, stream_size });
                        chunks.push(chunk);
                    }
                }
                spans.push((to + offset, len));
                offset += len as u64;
                stream_offset += block.stored.len().next_multiple_of(ALIGNMENT) as u64;
            }
        }
        copies.run(queue)?;
        for (format, (blocks, chunks)) in &encoded {
            let batch = Batch {
                queue: queue.clone(),
                blocks,
                values_len: values.on_device()?.len,
                values: values.on_device()?.clone(),
                streams: streams.on_device()?.clone(),
            };
            let answers =
                self.compressor.decode_batch(&self.call(Direction::Decode), *format, &batch);
            let answers = answers.map_err(self.blame("decode"))?;
            chunks.iter().zip(answers).for_each(|(chunk, answer)| is_done[*chunk] &= answer);
        }
        if frames.iter().any(|frame| frame.decoded_checksum.is_some()) {
            values.address()?;
            batch.sums.insert(checksums(queue, &spans)?).prefetch()?;
        }
        Ok(())
    }

    /// Starts the chunks on their way to the target.
    fn send_on(&self, batch: &mut Loaded, target: &Target) -> Result<()> {
        let Target::Device(pieces) = target else { return batch.values.prefetch() };
        if batch.is_in_place {
            return Ok(());
        }
        let addresses = (batch.values.address()?..).step_by(self.layout.byte_len());
        let mut copies = Copies::default();
        let places = pieces[batch.chunks.clone()].iter().zip(addresses).zip(&batch.is_done);
        for ((piece, address), _) in places.filter(|(_, is_done)| **is_done) {
            copies.add(&piece.part, &self.chunk_at(address).part(&piece.within));
        }
        copies.run(&batch.queue)
    }

    fn deliver(&self, mut batch: Loaded, all: &[Opened], target: &mut Target) -> Result<Vec<bool>> {
        batch.queue.wait()?;
        if let Some(sums) = &mut batch.sums {
            let mut sums = sums.words()?.into_iter();
            for (frame, is_done) in batch.frames.iter().zip(&mut batch.is_done) {
                let found = checksum_of_blocks(sums.by_ref().take(frame.blocks.len()));
                *is_done &= frame.decoded_checksum.is_none_or(|stored| stored == found);
            }
        }
        if let Some(check) = self.cross_check(batch.queue.device) {
            let values = batch.values.on_host()?.chunks(self.layout.byte_len());
            for ((chunk, values), is_done) in
                all[batch.chunks.clone()].iter().zip(values).zip(&mut batch.is_done)
            {
                let expected = is_done.then(|| chunk.on_cpu(&self.context).ok()).flatten();
                *is_done = expected.is_some();
                if expected.is_some_and(|expected| *expected != *values) {
                    return Err(self.disagreement());
                }
            }
            if batch
                .frames
                .iter()
                .zip(&batch.is_done)
                .any(|(it, is_done)| *is_done && it.has_streams())
            {
                check.note_agreement();
            }
        }
        if let Target::Host(take) = target {
            let chunks = batch.chunks.zip(batch.values.on_host()?.chunks(self.layout.byte_len()));
            let done = chunks.zip(&batch.is_done).filter(|(_, is_done)| **is_done);
            done.for_each(|((at, chunk), _)| take(at, chunk));
        }
        Ok(batch.is_done)
    }
}
