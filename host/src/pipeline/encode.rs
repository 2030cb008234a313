//! From a chunk to a frame, block by block. No compressor's failure can stop that.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use h5zwasm_format::frame::{Block, Coding, Cut, Frame, checksum_of_blocks, patches};
use h5zwasm_format::wire::crc32c;
use h5zwasm_format::{Contents, Error, ErrorKind, Layout, Result};

use super::chain::{self, Check};
use super::fidelity::Fidelity;
use super::plan::{BLOCK_BYTES, Plan};
use super::{Pipeline, options};
use crate::base::buffer::{Buffer, Bytes};
use crate::base::lock;
use crate::base::pool::map_here;
use crate::capabilities::Context;
use crate::pipeline::guard::{Extremes, Guard};
use crate::sandbox::Options;

/// The frame, and a failure that left a block raw. With no plan, no compressor runs.
pub(super) fn chunk<'a>(
    pipeline: &Pipeline,
    context: &Arc<Context>,
    plan: Option<&Plan>,
    layout: Layout,
    chunk: &'a [u8],
) -> (Frame<'a, Bytes<'a>>, Option<Error>) {
    let cut = plan.map_or_else(|| Cut::aiming_for(&layout, BLOCK_BYTES), |plan| plan.cut);
    let mut trailer = chunk;
    let take = |block: Layout| {
        let (data, rest) = trailer.split_at(block.byte_len());
        trailer = rest;
        (block, data)
    };
    let jobs: Vec<_> = cut.blocks(&layout).map(take).collect();
    let (encoder, failure) =
        match plan.map(|plan| Encoder::new(pipeline, context, plan, &jobs)).transpose() {
            Ok(encoder) => (encoder, Mutex::new(None)),
            Err(error) => (None, Mutex::new(Some(error))),
        };

    let given_up = |failure: &Option<Error>| {
        failure
            .as_ref()
            .is_some_and(|error| matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Memory))
    };
    let compress = |block: &Layout, data: &[u8]| {
        // Once time or memory has run out, the rest of the chunk stays raw.
        let encoder = encoder.as_ref().filter(|_| !given_up(&lock(&failure)))?;
        let note = |error: Error| {
            let mut failure = lock(&failure);
            if !given_up(&failure) {
                *failure = Some(error);
            }
        };
        let smaller = |(it, _): &(Block<Bytes>, _)| it.stored.len() + it.patches.len() < data.len();
        encoder.block(block, data).map_err(note).ok().filter(smaller)
    };
    let encode_block = |(block, data): (Layout, &'a [u8])| {
        let size = block.element().size();
        let exact = |coding, stored: &'a [u8]| {
            (
                Block { coding, stored: Bytes::Borrowed(stored), patches: Cow::default() },
                crc32c(&[data]),
            )
        };
        if data[size..] == data[..data.len() - size] {
            return exact(Coding::Constant, &data[..size]);
        }
        compress(&block, data).unwrap_or_else(|| exact(Coding::Raw, data))
    };
    let encoded = match jobs.len() > 1 && pipeline.may_lead_ranks(context) {
        true => map_here(jobs, encode_block),
        false => context.threads.map(jobs, encode_block),
    };
    let (blocks, checksums): (_, Vec<u32>) = encoded.into_iter().unzip();

    let predictable =
        plan.is_none_or(|plan| plan.fidelity != Fidelity::Unbounded && !plan.is_self_guarding());
    let grid = plan.and_then(Plan::grid);
    let decoded_checksum = predictable.then(|| checksum_of_blocks(checksums));
    (Frame { layout, cut, blocks, trailer, grid, decoded_checksum }, lock(&failure).take())
}

/// A plan at work on one chunk.
struct Encoder<'a> {
    context: &'a Arc<Context>,
    plan: &'a Plan,
    contents: &'a Contents,
    guard: Option<Guard<'a>>,
    /// The options of the first stage, with this chunk's `abs`.
    options: Cow<'a, Options>,
}

impl<'a> Encoder<'a> {
    fn new(
        pipeline: &'a Pipeline,
        context: &'a Arc<Context>,
        plan: &'a Plan,
        blocks: &[(Layout, &[u8])],
    ) -> Result<Self> {
        let (first, contents) = (&plan.stages[0], &pipeline.contents);
        let guard =
            |abs| Guard { element: plan.layout.element(), abs, fill: first.fill.as_deref() };
        let mut options = Cow::Borrowed(&first.options);
        let guard = match plan.fidelity {
            Fidelity::Exact | Fidelity::Unbounded => None,
            Fidelity::Abs(abs) => {
                if let Some(grid) = plan.grid() {
                    options = Cow::Owned(options::with_abs(
                        &options,
                        first.compressor.info(),
                        grid.slack(),
                    ));
                }
                Some(guard(abs))
            }
            Fidelity::Rel(rel) => {
                let scan = |block: &(_, &[u8])| {
                    Ok(guard(0.0).extremes(&little_endian(block.1, contents)?))
                };
                let parts = context.threads.map(blocks.iter().collect(), scan);
                let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
                let abs = (rel * Extremes::range(parts.into_iter())).min(f64::MAX);
                options = Cow::Owned(options::with_abs(&options, first.compressor.info(), abs));
                Some(guard(abs))
            }
        };
        Ok(Self { context, plan, contents, guard, options })
    }

    /// The encoded block, and the checksum of what a reader will make of it.
    fn block(&self, layout: &Layout, data: &[u8]) -> Result<(Block<'static, Bytes<'static>>, u32)> {
        let values = little_endian(data, self.contents)?;
        let run = |values: &[u8], check: Check| {
            let (steps, stream) =
                chain::encode(self.context, self.plan, &self.options, layout, values, check)?;
            let coding = Coding::Encoded(steps);
            Ok::<_, Error>(Block { coding, stored: Bytes::Pooled(stream), patches: Cow::default() })
        };
        let Some(guard) = &self.guard else {
            let exact = self.plan.fidelity == Fidelity::Exact;
            let checksum = crc32c(&[data]);
            return Ok((run(&values, if exact { Check::Same } else { Check::Decodes })?, checksum));
        };
        if self.plan.is_self_guarding() {
            // Such a frame has no checksum of its values.
            return Ok((run(&values, Check::Bound(guard))?, 0));
        }
        let (grid, mut decoded) = (self.plan.grid(), Buffer::default());
        let snapped = grid.map(|grid| guard.snapped(grid, &values)).transpose()?;
        let values = snapped.as_deref().unwrap_or(&values);
        let mut block = run(&guard.hide(values)?, Check::Keep(&mut decoded))?;
        if let Some(grid) = grid {
            grid.snap_all(layout.element(), &mut decoded);
        }
        block.patches = guard.patches(values, &decoded, grid.is_some()).into();
        patches::apply(&block.patches, &mut decoded, layout.element().size())?;
        self.contents.swap_bytes(&mut decoded);
        Ok((block, crc32c(&[&decoded])))
    }
}

fn little_endian<'a>(data: &'a [u8], contents: &Contents) -> Result<Bytes<'a>> {
    if !contents.needs_swap() {
        return Ok(Bytes::Borrowed(data));
    }
    let mut copy = Buffer::copy_of(data)?;
    contents.swap_bytes(&mut copy);
    Ok(Bytes::Pooled(copy))
}
