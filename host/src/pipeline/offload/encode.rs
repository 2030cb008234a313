//! From chunks to frames on a device. A batch waits twice: for its streams' sizes, and for its
//! frames.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use h5zwasm_format::frame::{Block, Coding, Frame, Step, checksum_of_blocks};
use h5zwasm_format::{Layout, Result};

use super::frames::{Frames, Parts, assemble};
use super::{Offload, Piece};
use crate::base::Direction;
use crate::base::counters::Counter;
use crate::capabilities::cuda::{Copies, Data, DeviceQueue, Strided, checksums, find_constant};
use crate::pipeline::Encoded;
use crate::pipeline::fidelity::Fidelity;
use crate::pipeline::plan::Plan;
use crate::sandbox::{Batch, DeviceBlock};

/// Where a job's chunks come from.
pub enum Source<'a> {
    /// So many, and a function that writes the one with an index.
    Host(usize, &'a dyn Fn(usize, &mut [u8])),
    /// Parts of the array, and the element that fills the rest of each chunk.
    Device(&'a [Piece], &'a [u8]),
}

/// A batch whose chunks are on their way to its device.
struct Loaded {
    queue: Arc<DeviceQueue>,
    values: Data,
    chunks: usize,
}

/// What is known of a block once the compressor is done.
struct Outcome<'a> {
    layout: &'a Layout,
    offset: usize,
    is_constant: bool,
    stream_len: Option<u64>,
    checksum: u32,
}

impl Offload<'_> {
    /// The frames of each batch, or none if all chunks are left to the CPU. Unless they are to
    /// `stay` on the device, they have reached the host.
    pub fn encode(&self, source: &Source, stay: bool) -> Option<Vec<Frames>> {
        let (plan, start) = (self.plan.as_ref().expect("this is for writing"), Instant::now());
        let count = match source {
            Source::Host(count, _) => *count,
            Source::Device(pieces, _) => pieces.len(),
        };
        let all = self.attempt(|| {
            let loaded = self.batches(count).map(|chunks| self.load(source, chunks));
            let loaded = loaded.collect::<Result<Vec<_>>>()?;
            let start = |mut batch: Loaded| {
                let mut frames = self.compress(plan, &mut batch, stay)?;
                if !stay {
                    frames.data.prefetch()?;
                }
                Ok((batch, frames))
            };
            let started = loaded.into_iter().map(start).collect::<Result<Vec<_>>>()?;
            let finish = |(mut batch, mut frames): (Loaded, Frames)| {
                batch.queue.wait()?;
                self.compare(plan, &mut batch, &mut frames)?;
                if stay { Ok(frames) } else { frames.check_sums().map(|()| frames) }
            };
            started.into_iter().map(finish).collect::<Result<Vec<_>>>()
        })?;
        let lens = all.iter().flat_map(|frames| frames.places.iter().flatten().map(Range::len));
        self.count_encoded(lens.collect(), count, start.elapsed());
        Some(all)
    }

    fn load(&self, source: &Source, chunks: Range<usize>) -> Result<Loaded> {
        let (queue, len, owner) = (self.queue()?, self.layout.byte_len(), self.owner());
        let total = chunks.len() * len;
        let (pieces, fill) = match source {
            Source::Device(pieces, fill) => (&pieces[chunks.clone()], fill),
            Source::Host(_, write) => {
                let mut values = Data::filled(&queue, total, owner, |bytes| {
                    bytes.chunks_mut(len).zip(chunks.clone()).for_each(|(to, at)| write(at, to));
                })?;
                values.on_device()?;
                return Ok(Loaded { queue, values, chunks: chunks.len() });
            }
        };
        if let Some(values) = self.in_place(&queue, pieces) {
            return Ok(Loaded { queue, values, chunks: chunks.len() });
        }
        let mut values = Data::blank(&queue, total, owner)?;
        let (base, size) = (values.address()?, fill.len());
        let (mut padding, mut cutting) = (Copies::default(), Copies::default());
        // Sixteen bytes at a time are the fastest to copy.
        let unit = if len % 16 == 0 && 16 % size == 0 { 16 } else { size };
        let mut fill = Data::of(&queue, &fill.repeat(unit / size))?;
        for (piece, address) in pieces.iter().zip((base..).step_by(len)) {
            if piece.part.byte_len() < len {
                let from = Strided::repeating(fill.address()?, len / unit, unit);
                padding.add(&Strided::packed(address, &from.shape, unit), &from);
            }
            cutting.add(&self.chunk_at(address).part(&piece.within), &piece.part);
        }
        padding.run(&queue)?;
        cutting.run(&queue)?;
        Ok(Loaded { queue, values, chunks: chunks.len() })
    }

    fn compress(&self, plan: &Plan, batch: &mut Loaded, stay: bool) -> Result<Frames> {
        let Loaded { queue, values, chunks } = batch;
        let layouts: Vec<Layout> = plan.cut.blocks(self.layout).collect();
        let (base, mut end) = (values.address()?, 0);
        let place = |layout: &Layout| {
            let offset = end;
            end += layout.byte_len() as u64;
            let (stream_size, seen) = (end - offset, self.compressor.info().view(layout.clone()));
            // A stream is stored only if it is shorter than its block, so it has that block's
            // place.
            DeviceBlock { layout: seen, offset, stream_offset: offset, stream_size }
        };
        let all = || layouts.iter().cycle().take(*chunks * layouts.len());
        let blocks: Vec<_> = all().map(place).collect();
        let spans: Vec<_> =
            blocks.iter().map(|it| (base + it.offset, it.stream_size as usize)).collect();

        // These reach the host while the compressor waits for its own results.
        let mut constant = find_constant(queue, &spans, self.layout.element().size())?;
        constant.prefetch()?;
        let is_exact = plan.fidelity == Fidelity::Exact;
        let mut sums = is_exact.then(|| checksums(queue, &spans)).transpose()?;
        sums.as_mut().map(Data::prefetch).transpose()?;

        let mut streams = Data::blank(queue, end as usize, self.owner())?;
        let batch = Batch {
            queue: queue.clone(),
            blocks: &blocks,
            values_len: values.on_device()?.len,
            values: values.on_device()?.clone(),
            streams: streams.on_device()?.clone(),
        };
        let (call, options) = (self.call(Direction::Encode), &plan.stages[0].options);
        let lens =
            self.compressor.encode_batch(&call, options, &batch).map_err(self.blame("encode"))?;

        let (constant, sums) = (constant.words()?, sums.as_mut().map(Data::words).transpose()?);
        let outcome = |(at, layout)| Outcome {
            layout,
            offset: usize::try_from(spans[at as usize].0 - base).expect("it is within the batch"),
            is_constant: constant[at as usize] != 0,
            stream_len: lens[at as usize],
            checksum: sums.as_ref().map_or(0, |sums| sums[at as usize]),
        };
        let outcomes: Vec<_> = (0_u32..).zip(all()).map(outcome).collect();
        let addresses = [values.address()?, streams.address()?];
        let parts = outcomes.chunks(layouts.len()).map(|chunk| self.frame(plan, chunk, addresses));
        assemble(queue, &parts.collect::<Vec<_>>(), stay)
    }

    /// A frame's head, and where its blocks' bytes are. This decides as `pipeline::encode` does.
    fn frame(
        &self,
        plan: &Plan,
        outcomes: &[Outcome],
        [values, streams]: [u64; 2],
    ) -> Option<Parts> {
        let block = |outcome: &Outcome| {
            let Outcome { layout, offset, .. } = *outcome;
            let (coding, base, len) = match outcome.stream_len {
                _ if outcome.is_constant => (Coding::Constant, values, layout.element().size()),
                Some(len) if len < layout.byte_len() as u64 => {
                    let input = self.compressor.info().view(layout.clone());
                    let step = Step { format: plan.chain(layout)[0].format, input };
                    (Coding::Encoded(vec![step]), streams, len as usize)
                }
                Some(_) => (Coding::Raw, values, layout.byte_len()),
                None => return None,
            };
            let block = Block::plain(coding, ());
            Some((block, (base + offset as u64, len)))
        };
        let (blocks, spans): (_, Vec<_>) = outcomes.iter().map(block).collect::<Option<_>>()?;
        let sums = outcomes.iter().map(|outcome| outcome.checksum);
        let decoded_checksum = (plan.fidelity == Fidelity::Exact).then(|| checksum_of_blocks(sums));
        let (layout, cut) = (self.layout.clone(), plan.cut.clone());
        let frame = Frame { layout, cut, blocks, trailer: &[], grid: None, decoded_checksum };
        let head = frame.head(&spans.iter().map(|span| span.1).collect::<Vec<_>>());
        Some(Parts { head, spans, has_streams: frame.has_streams() })
    }

    /// Fails unless the frames are the CPU's, if that must be checked.
    fn compare(&self, plan: &Plan, batch: &mut Loaded, frames: &mut Frames) -> Result<()> {
        let Some(check) = self.cross_check(batch.queue.device) else { return Ok(()) };
        let chunks = batch.values.on_host()?.chunks(self.layout.byte_len());
        for (place, chunk) in frames.places().into_iter().zip(chunks) {
            let Some(place) = place else { continue };
            let (pipeline, layout) = (self.pipeline, self.layout.clone());
            let (frame, failure) =
                crate::pipeline::encode::chunk(pipeline, &self.context, Some(plan), layout, chunk);
            failure.map_or(Ok(()), Err)?;
            if frames.on_host()?[place] != Encoded::new(frame, None).to_vec() {
                return Err(self.disagreement());
            }
        }
        if frames.has_streams {
            check.note_agreement();
        }
        Ok(())
    }

    fn count_encoded(&self, lens: Vec<usize>, chunks: usize, time: Duration) {
        Counter::named("cuda.chunks_encoded").add(lens.len());
        Counter::named("cuda.chunks_declined").add(chunks - lens.len());
        if self.pipeline.position.path.is_empty() {
            let (traffic, each) = (
                self.pipeline.environment.totals.traffic[Direction::Encode as usize],
                time / chunks as u32,
            );
            lens.into_iter().for_each(|len| traffic.add(self.layout.byte_len(), len, each));
        }
    }
}
