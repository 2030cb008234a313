//! From a frame to its bytes.

use std::mem::MaybeUninit;

use super::{CONSTANT, Coding, Cut, Frame, GRID_TAG, PATCHES_TAG, RAW, TRAILER_TAG, VERSION, flag};
use crate::memory::{Buffer, Bytes};
use crate::wire::{crc32c, put_layout, put_number, put_string};
use crate::{Error, Result};

pub(crate) const CHECKSUM_LEN: usize = 4;

/// An encoded chunk, still in pieces, so that it can go straight to where it is wanted.
pub struct Encoded<'a> {
    pieces: Vec<Bytes<'a>>,
    pub(crate) failure: Option<Error>,
}

impl Encoded<'_> {
    /// A copy of a frame that is whole already.
    pub(crate) fn copy_of(frame: &[u8]) -> Result<Self> {
        let body = Buffer::copy_of(&frame[..frame.len() - CHECKSUM_LEN])?;
        Ok(Self { pieces: vec![Bytes::Pooled(body)], failure: None })
    }

    /// Why some blocks are raw, if a compressor has failed on them. The frame is whole all the same.
    pub fn failure(&self) -> Option<&Error> {
        self.failure.as_ref()
    }

    /// The length of the frame. It never equals that of the chunk.
    pub fn byte_len(&self) -> usize {
        self.pieces.iter().map(|piece| piece.len()).sum::<usize>() + CHECKSUM_LEN
    }

    /// Fills `out` with the frame.
    ///
    /// # Panics
    ///
    /// If `out` doesn't have [`Self::byte_len`] bytes.
    pub fn write_to(&self, mut out: &mut [MaybeUninit<u8>]) {
        let mut written: Vec<&[u8]> = Vec::with_capacity(self.pieces.len());
        for piece in &self.pieces {
            let (place, rest) = out.split_at_mut(piece.len());
            written.push(place.write_copy_of_slice(piece));
            out = rest;
        }
        out.write_copy_of_slice(&crc32c(&written).to_le_bytes());
    }

    /// The frame, in memory that is reused.
    #[doc(hidden)]
    pub fn to_buffer(&self) -> Result<Buffer> {
        let mut frame = Buffer::stale(self.byte_len())?;
        let (body, checksum) = frame.split_at_mut(self.byte_len() - CHECKSUM_LEN);
        self.pieces.iter().fold(0, |at, piece| {
            body[at..][..piece.len()].copy_from_slice(piece);
            at + piece.len()
        });
        checksum.copy_from_slice(&crc32c(&[body]).to_le_bytes());
        Ok(frame)
    }

    /// The frame.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut frame = Vec::with_capacity(self.byte_len());
        self.pieces.iter().for_each(|piece| frame.extend_from_slice(piece));
        frame.extend(crc32c(&[&frame]).to_le_bytes());
        frame
    }
}

impl<'a> Frame<'a> {
    pub(crate) fn write(self) -> Encoded<'a> {
        let head =
            self.head(&self.blocks.iter().map(|block| block.stored.len()).collect::<Vec<_>>());
        let stored = self.blocks.into_iter().map(|block| block.stored);
        Encoded { pieces: [Bytes::Small(head)].into_iter().chain(stored).collect(), failure: None }
    }

    /// All that comes before the blocks' bytes, which have these lengths.
    pub(crate) fn head(&self, lens: &[usize]) -> Vec<u8> {
        let mut head = vec![VERSION, 0];
        put_number(&mut head, self.decoded_len());
        if self.cut != Cut::WHOLE {
            head[1] |= flag::CUT;
            put_number(&mut head, self.cut.axis);
            put_number(&mut head, self.cut.pieces);
        }
        if let Some(checksum) = self.decoded_checksum {
            head[1] |= flag::DECODED_CHECKSUM;
            head.extend(checksum.to_le_bytes());
        }
        let mut patches = Vec::new();
        if self.blocks.iter().any(|block| !block.patches.is_empty()) {
            self.blocks.iter().for_each(|block| put_string(&mut patches, &block.patches));
        }
        let step: Vec<u8> = self.grid.iter().flat_map(|grid| grid.step.to_le_bytes()).collect();
        let sections = [(TRAILER_TAG, self.trailer), (PATCHES_TAG, &patches), (GRID_TAG, &step)];
        let sections = sections.iter().filter(|(_, bytes)| !bytes.is_empty());
        if let count @ 1.. = sections.clone().count() {
            head[1] |= flag::SECTIONS;
            put_number(&mut head, count);
            for (tag, bytes) in sections {
                put_number(&mut head, *tag);
                put_string(&mut head, bytes);
            }
        }
        for ((block, layout), len) in
            self.blocks.iter().zip(self.cut.blocks(&self.layout)).zip(lens)
        {
            match &block.coding {
                Coding::Raw => put_number(&mut head, RAW),
                Coding::Constant => put_number(&mut head, CONSTANT),
                Coding::Encoded(steps) => {
                    put_number(&mut head, CONSTANT + steps.len());
                    for step in steps {
                        put_number(&mut head, step.format as usize);
                        put_layout(&mut head, &step.input, Some(layout.shape()));
                    }
                    put_number(&mut head, *len);
                }
            }
        }
        // HDF5 keeps a chunk's old "not filtered" mark unless its stored length changes.
        if head.len() + lens.iter().sum::<usize>() + CHECKSUM_LEN == self.decoded_len() {
            head[1] |= flag::PADDED;
            head.push(0);
        }
        head
    }
}
