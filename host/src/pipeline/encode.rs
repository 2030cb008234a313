//! From a chunk to a frame, block by block. No compressor's failure can stop that.

use std::borrow::Cow;
use std::sync::Mutex;

use super::Pipeline;
use super::plan::{BLOCK_BYTES, Plan, Stage};
use crate::contents::swap_bytes;
use crate::frame::{Block, Coding, Cut, Frame, Step, checksum_of_blocks, max_stream_len};
use crate::runtime::lock;
use crate::sandbox::Planned;
use crate::wire::crc32c;
use crate::{Error, ErrorKind, Layout, Result};

/// The frame, and a failure that left a block raw. With no plan, no compressor runs.
pub(super) fn chunk<'a>(
    pipeline: &Pipeline,
    plan: Option<&Plan>,
    layout: Layout,
    chunk: &'a [u8],
) -> (Frame<'a>, Option<Error>) {
    let cut = plan.map_or_else(|| Cut::aiming_for(&layout, BLOCK_BYTES), |plan| plan.cut);
    let mut trailer = chunk;
    let take = |block: Layout| {
        let (data, rest) = trailer.split_at(block.byte_len());
        trailer = rest;
        (block, data)
    };
    let jobs = cut.blocks(&layout).map(take).collect();

    let failure = Mutex::new(None::<Error>);
    let timed_out = |failure: &Option<Error>| {
        failure.as_ref().is_some_and(|error| error.kind() == ErrorKind::Timeout)
    };
    let compress = |block: &Layout, data: &[u8]| {
        // One missed deadline is enough for a chunk.
        let plan = plan.filter(|_| !timed_out(&lock(&failure)))?;
        let result = through_stages(plan, block, data, pipeline.contents.swapped_size());
        let note = |error: Error| {
            let mut failure = lock(&failure);
            if !timed_out(&failure) {
                *failure = Some(error);
            }
        };
        result.map_err(note).ok().filter(|(_, stream)| stream.len() < data.len())
    };
    let encode_block = |(block, data): (Layout, &'a [u8])| {
        let checksum = crc32c(&[data]);
        let size = block.element().size();
        let (coding, stored) = if data[size..] == data[..data.len() - size] {
            (Coding::Constant, data[..size].into())
        } else if let Some((steps, stream)) = compress(&block, data) {
            (Coding::Encoded(steps), stream.into())
        } else {
            (Coding::Raw, data.into())
        };
        (Block { coding, stored }, checksum)
    };
    let (blocks, checksums): (_, Vec<u32>) =
        pipeline.runtime.0.pool.map(jobs, encode_block).into_iter().unzip();

    let decoded_checksum = Some(checksum_of_blocks(checksums));
    (Frame { layout, cut, blocks, trailer, decoded_checksum }, lock(&failure).take())
}

fn through_stages(
    plan: &Plan,
    block: &Layout,
    data: &[u8],
    swap: Option<usize>,
) -> Result<(Vec<Step>, Vec<u8>)> {
    let cap = max_stream_len(data.len());
    let mut data = Cow::Borrowed(data);
    if let Some(size) = swap {
        swap_bytes(data.to_mut(), size);
    }
    let mut steps = Vec::with_capacity(plan.stages.len());
    let mut layout = block.clone();
    for (stage, planned) in plan.stages.iter().zip(plan.chain(block)) {
        let input = stage.compressor.info().view(layout);
        let stream = checked_encode(stage, planned, &input, &data, cap).map_err(|error| {
            stage.compressor.discard_instances();
            error.within(format_args!("`{}` failed to encode", stage.compressor.name()))
        })?;
        layout = planned.output.clone().unwrap_or_else(|| Layout::bytes(stream.len()));
        data = stream.into();
        steps.push(Step { format: planned.format, input });
    }
    Ok((steps, data.into_owned()))
}

fn checked_encode(
    stage: &Stage,
    planned: &Planned,
    input: &Layout,
    data: &[u8],
    cap: usize,
) -> Result<Vec<u8>> {
    let Stage { compressor, options } = stage;
    let stream = compressor.encode(options, input, data, cap)?;
    if let Some(promised) =
        planned.output.as_ref().map(Layout::byte_len).filter(|len| *len != stream.len())
    {
        return Err(Error::failed(format_args!(
            "it promised {promised} bytes and returned {}",
            stream.len()
        )));
    }
    if !compressor.is_trusted() {
        let back = compressor.decode(input, planned.format, &stream);
        if back.map_err(|error| error.within("it can't decode its own output"))? != data {
            return Err(Error::failed("its output decodes to other data"));
        }
    }
    Ok(stream)
}
