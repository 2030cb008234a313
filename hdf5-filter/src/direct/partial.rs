//! Reading a part of a chunk, for which only the blocks that it touches are decoded.
//!
//! The first read checks all of the stored frame. With a cache, later ones fetch and check only
//! their own blocks.

use std::sync::Arc;

use h5zwasm::{Buffer, Result};

use super::block_cache::{BlockCache, Known};
use super::blocks::Division;
use super::chunks::Chunks;
use super::filters::StoredChunk;
use super::index::{Fetch, Preads};
use crate::array::memory::Output;
use crate::array::region::Tile;

/// A tile that has only a part of its chunk.
pub struct Partial<'a> {
    pub chunks: &'a Chunks,
    pub cache: Option<&'a BlockCache>,
    pub tile: &'a Tile,
}

impl Partial<'_> {
    /// Reads it from the file.
    pub fn read(&self, fetch: Fetch, preads: Preads, out: &mut Output) -> Result<()> {
        let Self { chunks, cache, tile } = *self;
        if let (Fetch::From(file, place), Some(known)) =
            (&fetch, cache.and_then(|it| it.known(tile)))
        {
            return self.in_blocks(&known.division, out, |blocks| {
                let mut frame = Buffer::stale(known.outline.frame_len())?;
                known.outline.fetch(
                    blocks.iter().map(|it| it.0),
                    &mut frame,
                    |offset, bytes| preads.read(file, place.address + offset as u64, bytes),
                )?;
                chunks.filters.reopen(&frame)?.decode_some(blocks)
            });
        }
        let stored = Arc::new(fetch.finish(preads)?);
        let opened = chunks.filters.open_for_parts(&stored);
        let divided = opened.and_then(|it| Some((Arc::new(Division::of(&it.0, chunks)?), it)));
        let Some((division, (frame, checksum))) = divided else {
            return self.as_one_block(&stored, out);
        };
        self.in_blocks(&division, out, |blocks| frame.decode_some(blocks))?;
        let known = || Known { division, outline: frame.outline(checksum) };
        cache.inspect(|cache| cache.keep_frame(tile, &stored, known()));
        Ok(())
    }

    /// Reads it from a frame that the cache has kept.
    pub fn read_again(&self, stored: &StoredChunk, out: &mut Output) -> Result<()> {
        let frame = self.chunks.filters.reopen(&stored.bytes)?;
        match Division::of(&frame, self.chunks) {
            Some(it) => self.in_blocks(&it.into(), out, |blocks| frame.decode_some(blocks)),
            None => self.as_one_block(stored, out),
        }
    }

    /// `decode` fills the blocks that the cache lacks.
    fn in_blocks(
        &self,
        division: &Arc<Division>,
        out: &mut Output,
        decode: impl FnOnce(&mut [(usize, Buffer)]) -> Result<()>,
    ) -> Result<()> {
        let (mut missing, mut blocks) = (Vec::new(), Vec::new());
        for overlap in division.overlaps(self.tile) {
            if let Some(block) = self.cache.and_then(|cache| cache.block(&overlap)) {
                division.copy(&overlap, &block, out);
            } else {
                blocks.push((overlap.index, Buffer::stale(division.byte_len(&overlap))?));
                missing.push(overlap);
            }
        }
        decode(&mut blocks)?;
        for (overlap, (_, block)) in missing.into_iter().zip(blocks) {
            division.copy(&overlap, &block, out);
            self.cache.inspect(|cache| cache.keep_block(division, overlap, block));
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
