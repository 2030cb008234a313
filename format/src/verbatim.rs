//! Verbatim chunks: those that are stored as they came, since the `cd_values` may not describe
//! them.
//!
//! The stored form is a zero byte, the chunk, and a checksum that covers the `cd_values` too. So
//! the chunk can be read in its own dataset, and only there. No frame starts with a zero.

use crate::wire::{CHECKSUM_LEN, crc32c, wrong_checksum};
use crate::{Result, cd_values};

const MARK: u8 = 0;

/// Writes and reads the verbatim chunks of datasets with one set of `cd_values`.
pub struct Verbatim {
    cd_values: Vec<u8>,
}

impl Verbatim {
    /// The words may be anything, also parameters that are damaged.
    pub fn new(words: &[u32]) -> Self {
        Self { cd_values: cd_values::bytes_of(words) }
    }

    /// Hands `join` the parts of the stored form, in order.
    pub fn write<T>(&self, chunk: &[u8], join: impl FnOnce(&[&[u8]]) -> T) -> T {
        join(&[&[MARK], chunk, &self.checksum(chunk)])
    }

    /// The chunk, or none if the stored bytes are a frame.
    pub fn read<'a>(&self, stored: &'a [u8]) -> Result<Option<&'a [u8]>> {
        let [MARK, rest @ ..] = stored else { return Ok(None) };
        match rest.split_last_chunk() {
            Some((chunk, checksum)) if *checksum == self.checksum(chunk) => Ok(Some(chunk)),
            _ => Err(wrong_checksum("the chunk")),
        }
    }

    fn checksum(&self, chunk: &[u8]) -> [u8; CHECKSUM_LEN] {
        crc32c(&[&self.cd_values, &[MARK], chunk]).to_le_bytes()
    }
}
