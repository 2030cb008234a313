//! Packing of bit fields of up to 56 bits, from the lowest bit of each byte on.

use h5zwasm_sdk::Result;

use crate::bytes::sound;

/// The most bits of one bit field. With the up to 7 bits before it in its first byte, it fits one
/// 64-bit load or store.
pub const MAX_BITS: u32 = 56;
/// How many zero bytes follow a reader's data, so that a load needn't stop at the end. It covers
/// the vector loads for one group's plain bits in [`crate::numbers`], and is not stored.
pub(crate) const PADDING: usize = 128;

/// A mask of the lowest `bits` bits.
#[inline(always)]
pub fn ones(bits: u32) -> u64 {
    (1_u64 << bits) - 1
}

/// Packs bit fields into bytes.
#[derive(Default)]
pub struct BitWriter {
    bytes: Vec<u8>,
    len: usize,
    pending: u64,
    pending_bits: u32,
}

impl BitWriter {
    /// A writer of at most `len` bytes.
    pub fn new(len: usize) -> Self {
        Self { bytes: vec![0; len + 8], len: 0, pending: 0, pending_bits: 0 }
    }

    /// Adds a value, which must fit its bits.
    #[inline(always)]
    pub fn put(&mut self, value: u64, bits: u32) {
        self.pending |= value << self.pending_bits;
        self.pending_bits += bits;
        self.bytes[self.len..][..8].copy_from_slice(&self.pending.to_le_bytes());
        self.len += self.pending_bits as usize / 8;
        self.pending >>= self.pending_bits & !7;
        self.pending_bits &= 7;
    }

    /// Adds the low `bits` of each word, two words at a time. Their count must be even, and
    /// `2 * bits` at most [`MAX_BITS`].
    #[inline(never)]
    pub(crate) fn put_all(&mut self, words: &[u32], bits: u32) {
        // A local writer can live in registers.
        let mut writer = std::mem::take(self);
        for pair in words.as_chunks::<2>().0 {
            let [first, second] = pair.map(|it| u64::from(it) & ones(bits));
            writer.put(first | second << bits, 2 * bits);
        }
        *self = writer;
    }

    /// The bytes, of which the last is filled up with zeros.
    #[inline(always)]
    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.truncate(self.len + usize::from(self.pending_bits > 0));
        self.bytes
    }
}

/// Unpacks bit fields. Past the end of a damaged stream it reads zeros.
#[derive(Clone, Copy)]
pub struct BitReader<'a> {
    bytes: &'a [u8],
    at: u64,
}

/// The bytes with zeros behind them, as [`BitReader`] needs them.
pub fn padded(bytes: &[u8]) -> Vec<u8> {
    [bytes, &[0; PADDING]].concat()
}

impl<'a> BitReader<'a> {
    /// A reader of what [`padded`] returned.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    /// At least the next [`MAX_BITS`] bits.
    #[inline(always)]
    pub fn peek(&self) -> u64 {
        // With a start that can't overflow, one comparison does.
        let start = (self.at / 8) as usize & usize::MAX >> 1;
        let bytes = self.bytes.get(start..start + 8).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes)) >> (self.at % 8)
    }

    /// Moves past so many bits.
    #[inline(always)]
    pub fn skip(&mut self, bits: u32) {
        self.at += u64::from(bits);
    }

    /// Makes sure that the last bit field ended in the last byte.
    pub fn finish(self) -> Result<()> {
        sound(self.at.div_ceil(8) + PADDING as u64 == self.bytes.len() as u64)
    }

    /// Reads the next bit field.
    #[inline(always)]
    pub fn take(&mut self, bits: u32) -> u64 {
        let value = self.peek() & ones(bits);
        self.skip(bits);
        value
    }
}
