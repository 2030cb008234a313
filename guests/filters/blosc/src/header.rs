//! The 16 bytes that start a Blosc buffer, and what they mean for its blocks.
//!
//! Blosc 1's format fixes all constants here.

use h5zwasm_blosc::Codec;
use h5zwasm_registered::{cut_short, damaged};
use h5zwasm_sdk::{Error, Result};
use h5zwasm_transpose::{bits, bytes};

/// The version of Blosc's format, in the header's first byte.
pub const FORMAT: u8 = 2;
/// The version of the codec's format, in the second byte. It is 1 for every codec.
const CODEC_FORMAT: u8 = 1;

// The flags, in the third byte. Its top three bits name the codec.
pub const BYTE_SHUFFLE: u8 = 1;
/// The flag for data that follows the header as it is.
pub const VERBATIM: u8 = 2;
pub const BIT_SHUFFLE: u8 = 4;
const RESERVED: u8 = 8;
/// The flag for blocks in one part. Without it, a whole block is compressed in as many parts as an
/// element has bytes.
pub const UNSPLIT: u8 = 16;

/// The fewest bytes that Blosc compresses, and the shortest part that it splits a block into.
pub const MIN_PART_LEN: usize = 128;
/// The widest element, in bytes, whose blocks Blosc splits.
const MAX_PARTS: usize = 16;

#[derive(Clone, Copy)]
pub struct Header {
    pub flags: u8,
    pub codec: Codec,
    /// The bytes of an element.
    pub size: usize,
    pub len: usize,
    pub block_len: usize,
}

impl Header {
    pub const LEN: usize = 16;

    pub fn read(stream: &[u8]) -> Result<Self> {
        let ([[format, codec_format, flags, size], numbers @ ..], _) = stream.as_chunks() else {
            return Err(cut_short());
        };
        let [len, block_len, stored_len] =
            numbers.first_chunk().ok_or_else(cut_short)?.map(usize::from_le_bytes);
        let is_known = (1..=FORMAT).contains(format) && *codec_format == CODEC_FORMAT;
        let codec = Codec::STORED.get(usize::from(flags >> 5));
        let Some(&codec) = codec.filter(|_| is_known && flags & RESERVED == 0) else {
            return Err(Error::corrupt("the chunk is damaged, or not in the format of Blosc 1"));
        };
        if stored_len > stream.len() {
            return Err(cut_short());
        }
        if *size == 0 || block_len == 0 {
            return Err(damaged("its header has a length of 0"));
        }
        Ok(Self { flags: flags & 31, codec, size: usize::from(*size), len, block_len })
    }

    /// Writes the header over the start of an otherwise complete Blosc buffer.
    pub fn write(self, stream: &mut [u8]) {
        let flags = self.flags | self.codec.stored_number() << 5;
        let [len, block_len, stored_len] =
            [self.len, self.block_len, stream.len()].map(usize::to_le_bytes);
        let header = [[FORMAT, CODEC_FORMAT, flags, self.size as u8], len, block_len, stored_len];
        stream[..Self::LEN].copy_from_slice(header.as_flattened());
    }

    /// How many parts a block of `len` bytes has.
    pub fn parts(self, len: usize) -> usize {
        let is_worth_it = self.size <= MAX_PARTS && len / self.size >= MIN_PART_LEN;
        if self.flags & UNSPLIT == 0 && len == self.block_len && is_worth_it {
            self.size
        } else {
            1
        }
    }

    /// Whether a block of `len` bytes is rearranged at all.
    pub fn shuffles(self, len: usize) -> bool {
        let has_bit_planes = len >= self.size && (len / self.size).is_multiple_of(8);
        self.has_byte_planes() || self.flags & BIT_SHUFFLE != 0 && has_bit_planes
    }

    fn has_byte_planes(self) -> bool {
        self.flags & BYTE_SHUFFLE != 0 && self.size > 1
    }

    pub fn shuffle(self, block: &[u8], out: &mut Vec<u8>) {
        if self.has_byte_planes() {
            return bytes::append_planes(self.size, block, out);
        }
        let (elements, rest) = block.split_at(block.len() / self.size * self.size);
        bits::append_planes(self.size, elements, out);
        out.extend_from_slice(rest);
    }

    pub fn unshuffle(self, block: &[u8], out: &mut Vec<u8>) {
        if self.has_byte_planes() {
            return bytes::append_elements(self.size, block, out);
        }
        let count = block.len() / self.size;
        let (planes, rest) = block.split_at(count * self.size);
        bits::append_elements(self.size, count, planes, out);
        out.extend_from_slice(rest);
    }
}
