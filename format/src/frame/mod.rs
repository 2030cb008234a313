//! Frames: the stored form of a chunk.
//!
//! A chunk is cut into blocks, and each block goes through the stages of the spec on its own. The
//! frame has a head that describes the blocks, then their stored bytes, and last a checksum.

mod codebook;
mod cut;
mod decode;
mod grid;
#[cfg(not(target_family = "wasm"))]
mod outline;
pub mod patches;
mod read;
pub mod scale;
mod write;

use std::borrow::Cow;

use crate::Layout;
use crate::wire::crc32c;
pub use codebook::{Codebook, Split};
pub use cut::{Cut, MAX_BLOCK_BYTES, blocks_within};
pub use decode::Decoder;
pub use grid::Grid;
#[cfg(not(target_family = "wasm"))]
pub use outline::{Outline, RunningChecksum};
pub use read::checked_body;
pub use write::Pieces;

const VERSION: u8 = 1;

/// The bits of a frame's second byte. Each says that an optional field is there.
mod flag {
    pub const CUT: u8 = 1;
    pub const DECODED_CHECKSUM: u8 = 2;
    pub const SECTIONS: u8 = 4;
    pub const PADDED: u8 = 8;
    pub const ALL: u8 = 15;
}

/// The tag of the section that holds the bytes after the array.
const TRAILER_TAG: usize = 1;
/// The tag of the section that holds each block's exact values.
const PATCHES_TAG: usize = 2;
/// The tag of the section that holds the step of the grid.
const GRID_TAG: usize = 3;
/// The tag of the section that holds each block's codebook.
const CODEBOOKS_TAG: usize = 4;
/// The tag of the section that holds a cut into boxes.
const BOXES_TAG: usize = 5;

/// The kind of a raw block, in the block table.
const RAW: usize = 0;
/// The kind of a constant block. An encoded block's kind is this plus its number of stages.
const CONSTANT: usize = 1;

/// The longest stream that any stage may make of a block of `len` bytes.
pub fn max_stream_len(len: usize) -> usize {
    len.saturating_mul(8).saturating_add(64 << 10).min(2 * MAX_BLOCK_BYTES - 1)
}

/// The checksum of a decoded chunk, from the checksums of its blocks.
pub fn checksum_of_blocks(checksums: impl IntoIterator<Item = u32>) -> u32 {
    crc32c(&[&checksums.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>()])
}

/// A frame's contents. `S` holds a block's stored bytes, which a reader borrows from the input.
pub struct Frame<'a, S = &'a [u8]> {
    /// The chunk's array.
    pub layout: Layout,
    /// How the array is cut into blocks.
    pub cut: Cut,
    /// The blocks, in the order of the cut.
    pub blocks: Vec<Block<'a, S>>,
    /// The bytes that follow the array in the chunk, such as a checksum of HDF5's.
    pub trailer: &'a [u8],
    /// The grid that encoded blocks are snapped to once they are decoded.
    pub grid: Option<Grid>,
    /// The [`checksum_of_blocks`] of the decoded array, if the writer knew what that would be.
    pub decoded_checksum: Option<u32>,
}

/// One block of a frame.
pub struct Block<'a, S = &'a [u8]> {
    /// What the stored bytes are.
    pub coding: Coding,
    /// The stored bytes.
    pub stored: S,
    /// What the numbers mean that an encoded block decodes to, if they are codes.
    pub codebook: Option<Codebook>,
    /// The [exact values](patches) that go over an encoded block once it is decoded.
    pub patches: Cow<'a, [u8]>,
}

/// What a block's stored bytes are.
pub enum Coding {
    /// The block itself.
    Raw,
    /// One element, which the block repeats.
    Constant,
    /// The stream of the last of these stages.
    Encoded(Vec<Step>),
}

/// All that one stage's `decode` must be told, besides its stream.
pub struct Step {
    /// The compressor's own number for the format of the stream.
    pub format: u32,
    /// The array that the stage was given, and must give back.
    pub input: Layout,
}

impl<S> Block<'_, S> {
    /// A block that needs nothing but its stored bytes.
    pub fn plain(coding: Coding, stored: S) -> Self {
        Self { coding, stored, codebook: None, patches: Cow::default() }
    }
}

impl<S> Frame<'_, S> {
    /// Whether the chunk is just its blocks as the stages decode them, one after the other.
    pub fn is_plain(&self) -> bool {
        // No `..` here, so that a new field can't be forgotten by those who run only the stages.
        let Self { layout: _, cut, blocks, trailer, grid, decoded_checksum: _ } = self;
        let is_plain = |Block { coding: _, stored: _, codebook, patches }: &Block<S>| {
            codebook.is_none() && patches.is_empty()
        };
        cut.is_in_order() && trailer.is_empty() && grid.is_none() && blocks.iter().all(is_plain)
    }

    /// Whether decoding the frame takes a compressor.
    pub fn has_streams(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block.coding, Coding::Encoded(_)))
    }

    /// The length of the chunk.
    pub fn decoded_len(&self) -> usize {
        self.layout.byte_len() + self.trailer.len()
    }
}
