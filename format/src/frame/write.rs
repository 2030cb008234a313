//! From a frame to its bytes.

use std::iter;
use std::mem::MaybeUninit;
use std::ops::Deref;

use super::{
    BOXES_TAG, CODEBOOKS_TAG, CONSTANT, Codebook, Coding, Cut, Frame, GRID_TAG, PATCHES_TAG, RAW,
    TRAILER_TAG, VERSION, flag,
};
use crate::Result;
use crate::wire::{CHECKSUM_LEN, crc32c, put_layout, put_number, put_string};

/// A frame's bytes before they are joined, so that they are copied only once.
pub struct Pieces<S> {
    head: Vec<u8>,
    blocks: Vec<S>,
}

impl<S: Deref<Target = [u8]>> Pieces<S> {
    /// The pieces of a whole frame. `keep` is given its bytes, without the checksum.
    pub fn of_frame(frame: &[u8], keep: impl FnOnce(&[u8]) -> Result<S>) -> Result<Self> {
        Ok(Self { head: Vec::new(), blocks: vec![keep(&frame[..frame.len() - CHECKSUM_LEN])?] })
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        iter::once(&self.head[..]).chain(self.blocks.iter().map(Deref::deref))
    }

    /// The length of the frame.
    pub fn byte_len(&self) -> usize {
        self.iter().map(<[u8]>::len).sum::<usize>() + CHECKSUM_LEN
    }

    /// Fills `out` with the frame. It panics unless that has [`Self::byte_len`] bytes.
    pub fn write_to(&self, out: &mut [MaybeUninit<u8>]) {
        self.join(out, |place, piece| place.write_copy_of_slice(piece));
    }

    /// The same, for memory that is initialised.
    pub fn copy_to(&self, out: &mut [u8]) {
        self.join(out, |place, piece| {
            place.copy_from_slice(piece);
            place
        });
    }

    /// The checksum is taken of the copy. A raw block is the caller's memory, which might change.
    fn join<'o, T>(&self, mut out: &'o mut [T], copy: impl Fn(&'o mut [T], &[u8]) -> &'o [u8]) {
        let mut copy_next = |piece: &[u8]| {
            copy(out.split_off_mut(..piece.len()).expect("`out` holds the frame"), piece)
        };
        let written: Vec<_> = self.iter().map(&mut copy_next).collect();
        copy(out, &crc32c(&written).to_le_bytes());
    }
}

impl<S: Deref<Target = [u8]>> Frame<'_, S> {
    /// The frame's bytes.
    pub fn into_pieces(self) -> Pieces<S> {
        let lens: Vec<_> = self.blocks.iter().map(|block| block.stored.len()).collect();
        Pieces {
            head: self.head(&lens),
            blocks: self.blocks.into_iter().map(|it| it.stored).collect(),
        }
    }
}

impl<S> Frame<'_, S> {
    /// All that comes before the blocks' stored bytes, which have these lengths. The [`crc32c`] of
    /// the head and those bytes ends the frame.
    pub fn head(&self, lens: &[usize]) -> Vec<u8> {
        let mut head = vec![VERSION, 0];
        put_number(&mut head, self.decoded_len());
        let mut boxes = Vec::new();
        match self.cut {
            Cut::Slabs { axis: 0, pieces: 1 } => {}
            Cut::Slabs { axis, pieces } => {
                head[1] |= flag::CUT;
                put_number(&mut head, axis);
                put_number(&mut head, pieces);
            }
            Cut::Boxes(ref pieces) => pieces.iter().for_each(|it| put_number(&mut boxes, *it)),
        }
        if let Some(checksum) = self.decoded_checksum {
            head[1] |= flag::DECODED_CHECKSUM;
            head.extend(checksum.to_le_bytes());
        }
        let mut patches = Vec::new();
        if self.blocks.iter().any(|block| !block.patches.is_empty()) {
            self.blocks.iter().for_each(|block| put_string(&mut patches, &block.patches));
        }
        let mut codebooks = Vec::new();
        if self.blocks.iter().any(|block| block.codebook.is_some()) {
            for block in &self.blocks {
                put_string(
                    &mut codebooks,
                    &block.codebook.as_ref().map_or(Vec::new(), Codebook::to_bytes),
                );
            }
        }
        let step: Vec<u8> = self.grid.iter().flat_map(|grid| grid.step.to_le_bytes()).collect();
        let sections = [
            (TRAILER_TAG, self.trailer),
            (PATCHES_TAG, &patches),
            (GRID_TAG, &step),
            (CODEBOOKS_TAG, &codebooks),
            (BOXES_TAG, &boxes),
        ];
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
