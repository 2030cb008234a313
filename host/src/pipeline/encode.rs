//! From a chunk to a frame, block by block. No compressor's failure can stop that.

use std::sync::{Arc, Mutex};

use h5zwasm_format::frame::{Block, Coding, Cut, Frame, checksum_of_blocks};
use h5zwasm_format::wire::crc32c;
use h5zwasm_format::{Error, ErrorKind, Layout, Result};

use super::Pipeline;
use super::block::{Encoder, stored_len};
use super::fidelity::Fidelity;
use super::plan::{BLOCK_BYTES, Plan};
use crate::base::buffer::{Buffer, Bytes};
use crate::base::lock;
use crate::base::pool::map_here;
use crate::capabilities::Context;

/// The frame, and a failure that left a block raw. With no plan, no compressor runs.
pub(super) fn chunk<'a>(
    pipeline: &Pipeline,
    context: &Arc<Context>,
    plan: Option<&Plan>,
    layout: Layout,
    chunk: &'a [u8],
) -> (Frame<'a, Bytes<'a>>, Option<Error>) {
    let Some(cut) = plan.map(|plan| &plan.cut).filter(|cut| !cut.is_in_order()) else {
        return blocks(pipeline, context, plan, layout, chunk);
    };
    let gathered = || {
        let (array, trailer) = chunk.split_at(layout.byte_len());
        let mut copy = Buffer::stale(array.len())?;
        cut.gather(&layout, array, &mut copy);
        let (frame, failure) = blocks(pipeline, context, plan, layout.clone(), &copy);
        let Frame { layout, cut, blocks, trailer: _, grid, decoded_checksum } = frame;
        let blocks = blocks.into_iter().map(owned).collect::<Result<_>>()?;
        Ok((Frame { layout, cut, blocks, trailer, grid, decoded_checksum }, failure))
    };
    gathered().unwrap_or_else(|error| {
        (blocks(pipeline, context, None, layout.clone(), chunk).0, Some(error))
    })
}

/// A block that borrows nothing.
fn owned<'a>(
    Block { coding, stored, codebook, patches }: Block<Bytes>,
) -> Result<Block<'a, Bytes<'a>>> {
    let stored = match stored {
        Bytes::Borrowed(bytes) => Buffer::copy_of(bytes)?,
        Bytes::Pooled(buffer) => buffer,
    };
    Ok(Block {
        coding,
        stored: Bytes::Pooled(stored),
        codebook,
        patches: patches.into_owned().into(),
    })
}

/// [`chunk`] for one that has its blocks one after the other.
fn blocks<'a>(
    pipeline: &Pipeline,
    context: &Arc<Context>,
    plan: Option<&Plan>,
    layout: Layout,
    chunk: &'a [u8],
) -> (Frame<'a, Bytes<'a>>, Option<Error>) {
    let cut = plan.map_or_else(|| Cut::aiming_for(&layout, BLOCK_BYTES), |plan| plan.cut.clone());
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
        let smaller = |(it, _): &(Block<Bytes>, _)| stored_len(it) < data.len();
        encoder.block(block, data).map_err(note).ok().filter(smaller)
    };
    let encode_block = |(block, data): (Layout, &'a [u8])| {
        let size = block.element().size();
        let exact = |coding, stored: &'a [u8]| {
            (Block::plain(coding, Bytes::Borrowed(stored)), crc32c(&[data]))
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
