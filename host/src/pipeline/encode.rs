//! From a chunk to a frame, block by block. No compressor's failure can stop that.

use std::borrow::Cow;
use std::sync::Mutex;

use super::Pipeline;
use super::plan::{BLOCK_BYTES, Plan, Stage};
use crate::contents::swap_bytes;
use crate::frame::{Block, Coding, Cut, Frame, Step, checksum_of_blocks, max_stream_len};
use crate::memory::copy_of;
use crate::runtime::lock;
use crate::sandbox::{Compressor, Planned};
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
    let given_up = |failure: &Option<Error>| {
        failure
            .as_ref()
            .is_some_and(|error| matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Memory))
    };
    let compress = |block: &Layout, data: &[u8]| {
        // Once time or memory has run out, the rest of the chunk stays raw.
        let plan = plan.filter(|_| !given_up(&lock(&failure)))?;
        let result = compress_block(plan, block, data, pipeline.contents.swapped_size());
        let note = |error: Error| {
            let mut failure = lock(&failure);
            if !given_up(&failure) {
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

/// The steps that a block went through, and the last stage's output.
type Compressed = (Vec<Step>, Vec<u8>);

fn compress_block(
    plan: &Plan,
    block: &Layout,
    data: &[u8],
    swap: Option<usize>,
) -> Result<Compressed> {
    let mut data = Cow::Borrowed(data);
    if let Some(size) = swap {
        data = copy_of(&data)?.into();
        swap_bytes(data.to_mut(), size);
    }
    through_stages(
        &plan.stages,
        plan.chain(block),
        block.clone(),
        &data,
        max_stream_len(data.len()),
    )
}

fn through_stages(
    stages: &[Stage],
    chain: &[Planned],
    layout: Layout,
    data: &[u8],
    cap: usize,
) -> Result<Compressed> {
    let ([Stage { compressor, options }, later @ ..], [planned, later_chain @ ..]) =
        (stages, chain)
    else {
        return Ok((Vec::new(), copy_of(data)?));
    };
    let input = compressor.info().view(layout);
    let blame = |error: Error| {
        compressor.discard_instances();
        error.within(format_args!("`{}` failed to encode", compressor.name()))
    };
    let pass_on = |stream: &[u8]| {
        check_stream(compressor, planned, &input, data, stream).map_err(blame)?;
        let layout = planned.output.clone().unwrap_or_else(|| Layout::bytes(stream.len()));
        through_stages(later, later_chain, layout, stream, cap)
    };
    let (mut steps, stream) =
        compressor.encode(options, &input, data, cap, pass_on).map_err(blame)??;
    steps.insert(0, Step { format: planned.format, input });
    Ok((steps, stream))
}

fn check_stream(
    compressor: &Compressor,
    planned: &Planned,
    input: &Layout,
    data: &[u8],
    stream: &[u8],
) -> Result<()> {
    if let Some(promised) =
        planned.output.as_ref().map(Layout::byte_len).filter(|len| *len != stream.len())
    {
        return Err(Error::failed(format_args!(
            "it promised {promised} bytes and returned {}",
            stream.len()
        )));
    }
    if !compressor.is_trusted() {
        let same = compressor.decode(input, planned.format, stream, |back| back == data);
        if !same.map_err(|error| error.within("it can't decode its own output"))? {
            return Err(Error::failed("its output decodes to other data"));
        }
    }
    Ok(())
}
