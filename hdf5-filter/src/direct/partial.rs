//! Reading a part of a chunk, for which only the blocks that it touches are decoded.
//!
//! The frame's checksum covers all its stored bytes, and is checked before any block is decoded.

use std::sync::Arc;

use h5zwasm::{Buffer, Opened, Result};

use super::block_cache::BlockCache;
use super::blocks::Division;
use super::chunks::Chunks;
use super::filters::StoredChunk;
use crate::array::memory::Output;
use crate::array::region::Tile;

/// A tile that has only a part of its chunk.
pub struct Partial<'a> {
    pub chunks: &'a Chunks,
    pub cache: Option<&'a BlockCache>,
    pub tile: &'a Tile,
}

impl Partial<'_> {
    /// Reads it from a chunk that has just come from the file.
    pub fn read(&self, stored: StoredChunk, out: &mut Output) -> Result<()> {
        let (Self { chunks, cache, tile }, stored) = (self, Arc::new(stored));
        match chunks.filters.open(&stored).and_then(|it| Some((Division::of(&it, chunks)?, it))) {
            Some((division, frame)) => {
                cache.inspect(|cache| cache.keep_frame(tile, &stored));
                self.in_blocks(&frame, division.into(), out)
            }
            None => self.as_one_block(&stored, out),
        }
    }

    /// Reads it from a frame that the cache has kept.
    pub fn read_again(&self, stored: &StoredChunk, out: &mut Output) -> Result<()> {
        let frame = self.chunks.filters.reopen(stored);
        match frame.and_then(|it| Some((Division::of(&it, self.chunks)?, it))) {
            Some((division, frame)) => self.in_blocks(&frame, division.into(), out),
            None => self.as_one_block(stored, out),
        }
    }

    fn in_blocks(&self, frame: &Opened, division: Arc<Division>, out: &mut Output) -> Result<()> {
        let (mut missing, mut blocks) = (Vec::new(), Vec::new());
        for overlap in division.overlaps(self.tile) {
            if let Some(block) = self.cache.and_then(|cache| cache.block(&overlap)) {
                division.copy(&overlap, &block, out);
            } else {
                blocks.push((overlap.index, Buffer::stale(division.byte_len(&overlap))?));
                missing.push(overlap);
            }
        }
        frame.decode_some(&mut blocks)?;
        for (overlap, (_, block)) in missing.into_iter().zip(blocks) {
            division.copy(&overlap, &block, out);
            self.cache.inspect(|cache| cache.keep_block(&division, overlap, block));
        }
        Ok(())
    }

    /// This is also the way that says what is wrong with a damaged chunk.
    fn as_one_block(&self, stored: &StoredChunk, out: &mut Output) -> Result<()> {
        let Self { chunks, cache, tile } = *self;
        let Some(cache) = cache.filter(|cache| cache.has_room_for(chunks.byte_len())) else {
            return chunks.decode(stored, tile, out);
        };
        let (division, chunk) = (Arc::new(Division::whole(chunks)), chunks.to_buffer(stored)?);
        chunks.extract(&chunk, tile, out);
        cache.keep_block(&division, division.overlaps(tile).remove(0), chunk);
        Ok(())
    }
}
