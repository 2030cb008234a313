//! The stored form of a chunk. `docs/format.md` specifies it.

mod cut;
mod read;
mod write;

use std::borrow::Cow;

use crate::Layout;
use crate::guard::Grid;
use crate::memory::Bytes;
pub(crate) use cut::{Cut, MAX_BLOCK_BYTES};
pub(crate) use write::CHECKSUM_LEN;
pub use write::Encoded;

const VERSION: u8 = 1;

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

const RAW: usize = 0;
/// Each higher kind is an encoded block, of so many stages more than this.
const CONSTANT: usize = 1;

/// The longest stream that any stage may make of a block of `len` bytes.
pub(crate) fn max_stream_len(len: usize) -> usize {
    (8 * len + (64 << 10)).min(2 * MAX_BLOCK_BYTES - 1)
}

/// The checksum of a decoded chunk, from those of its blocks.
pub(crate) fn checksum_of_blocks(checksums: impl IntoIterator<Item = u32>) -> u32 {
    crate::wire::crc32c(&[&checksums.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>()])
}

pub(crate) struct Frame<'a> {
    pub layout: Layout,
    pub cut: Cut,
    pub blocks: Vec<Block<'a>>,
    pub trailer: &'a [u8],
    /// What encoded blocks are snapped to once they are decoded.
    pub grid: Option<Grid>,
    pub decoded_checksum: Option<u32>,
}

pub(crate) struct Block<'a> {
    pub coding: Coding,
    pub stored: Bytes<'a>,
    /// The exact values that go over an encoded block once it is decoded.
    pub patches: Cow<'a, [u8]>,
}

pub(crate) enum Coding {
    /// The bytes as they came.
    Raw,
    /// One element, which the block repeats.
    Constant,
    /// The output of the last of these stages.
    Encoded(Vec<Step>),
}

/// All that one stage's `decode` must be told.
pub(crate) struct Step {
    pub format: u32,
    pub input: Layout,
}

impl Frame<'_> {
    /// Whether decoding it takes a compressor.
    pub fn has_streams(&self) -> bool {
        self.blocks.iter().any(|block| matches!(block.coding, Coding::Encoded(_)))
    }

    pub fn decoded_len(&self) -> usize {
        self.layout.byte_len() + self.trailer.len()
    }
}
