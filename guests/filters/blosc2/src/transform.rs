//! What Blosc2 calls filters: the changes that a block goes through before its codec.

use h5zwasm_sdk::{Error, Result};
use h5zwasm_transpose::{bits, bytes};

pub const NONE: u8 = 0;
pub const SHUFFLE: u8 = 1;
const BIT_SHUFFLE: u8 = 2;
/// Each value's bits against those of an earlier one.
const DELTA: u8 = 3;
/// It differs from the next by starting anew after the last multiple of 16 bytes in each part.
const FIRST_BYTE_DELTA: u8 = 34;
/// Each byte less the one before it, in as many parts as an element has bytes.
const BYTE_DELTA: u8 = 35;
/// These round floats and integers, and leave nothing to undo.
const ROUNDING: [u8; 2] = [4, 36];
pub const WRITTEN: [u8; 5] = [NONE, SHUFFLE, BIT_SHUFFLE, DELTA, BYTE_DELTA];

/// One transform, for elements of `size` bytes.
#[derive(Clone, Copy)]
pub struct Transform {
    id: u8,
    size: usize,
}

impl Transform {
    /// There is none where blocks stay as they are. `meta` is the byte that is stored with the id.
    pub fn new(id: u8, meta: u8, size: usize) -> Result<Option<Self>> {
        match id {
            _ if id == NONE || ROUNDING.contains(&id) => Ok(None),
            SHUFFLE | FIRST_BYTE_DELTA | BYTE_DELTA if meta > 0 => {
                Ok(Some(Self { id, size: meta.into() }))
            }
            SHUFFLE | BIT_SHUFFLE | DELTA | FIRST_BYTE_DELTA | BYTE_DELTA => {
                Ok(Some(Self { id, size }))
            }
            _ => Err(Error::unsupported(format_args!(
                "the chunk is damaged, or needs Blosc2's filter {id}, which only the native filter has"
            ))),
        }
    }

    pub fn needs_first_block(self) -> bool {
        self.id == DELTA
    }

    /// Appends the transformed `block`. `first` is the buffer's first block, unless this is that.
    pub fn apply(self, block: &[u8], first: Option<&[u8]>, out: &mut Vec<u8>) {
        let (size, start) = (self.size, out.len());
        match self.id {
            SHUFFLE if size > 1 => return bytes::append_planes(size, block, out),
            BIT_SHUFFLE => {
                let (elements, rest) = block.split_at(block.len() / (8 * size) * (8 * size));
                bits::append_planes(size, elements, out);
                return out.extend_from_slice(rest);
            }
            _ => out.extend_from_slice(block),
        }
        let out = &mut out[start..];
        if self.id == DELTA {
            let (lag, len) = self.delta_reach(block.len(), first);
            let pairs = out[..len].iter_mut().skip(lag).zip(first.unwrap_or(block));
            pairs.for_each(|(byte, earlier)| *byte ^= earlier);
        } else if self.id == BYTE_DELTA && block.len() >= size {
            let len = block.len() / size;
            for (out, part) in out.chunks_exact_mut(len).zip(block.chunks_exact(len)).take(size) {
                out[1..]
                    .iter_mut()
                    .zip(part)
                    .for_each(|(byte, last)| *byte = byte.wrapping_sub(*last));
            }
        }
    }

    /// Appends the block that [`Self::apply`] has made this of.
    pub fn undo(self, block: &[u8], first: Option<&[u8]>, out: &mut Vec<u8>) {
        let (size, start) = (self.size, out.len());
        match self.id {
            SHUFFLE if size > 1 => return bytes::append_elements(size, block, out),
            BIT_SHUFFLE => {
                let count = block.len() / (8 * size) * 8;
                let (planes, rest) = block.split_at(count * size);
                bits::append_elements(size, count, planes, out);
                return out.extend_from_slice(rest);
            }
            _ => out.extend_from_slice(block),
        }
        let (out, part_len) = (&mut out[start..], block.len() / size);
        match (self.id, first, self.delta_reach(block.len(), first)) {
            (DELTA, Some(first), (_, len)) => {
                out[..len].iter_mut().zip(first).for_each(|(byte, earlier)| *byte ^= earlier)
            }
            (DELTA, None, (lag, len)) => (lag..len).for_each(|at| out[at] ^= out[at - lag]),
            (BYTE_DELTA | FIRST_BYTE_DELTA, ..) if part_len > 0 => {
                let restart = if self.id == BYTE_DELTA { 0 } else { part_len / 16 * 16 };
                for part in out.chunks_exact_mut(part_len).take(size) {
                    <[_; 2]>::from(part.split_at_mut(restart)).into_iter().for_each(add_up);
                }
            }
            _ => {}
        }
    }

    /// How far back the earlier byte lies, and the bytes of the block's whole words.
    fn delta_reach(self, len: usize, first: Option<&[u8]>) -> (usize, usize) {
        let word = match self.size {
            size @ (2 | 4) => size,
            size if size.is_multiple_of(8) => 8,
            _ => 1,
        };
        (if first.is_some() { 0 } else { word }, len / word * word)
    }
}

fn add_up(bytes: &mut [u8]) {
    bytes.iter_mut().fold(0_u8, |sum, byte| {
        *byte = byte.wrapping_add(sum);
        *byte
    });
}
