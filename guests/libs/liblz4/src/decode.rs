//! An LZ4 decoder that checks every length and offset.

use h5zwasm_lz77::{LONG, SLACK, WIDE, copy_match, copy_roughly, load, store};

use crate::{MIN_MATCH, MORE};

/// Appends the `len` bytes that `stream` stands for, or fails if it stands for no such thing.
pub fn decompress_onto(stream: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    out.reserve(len + SLACK);
    // SAFETY: the capacity is what `sequences` asks for, and on success it has written `len` bytes.
    unsafe {
        sequences(stream, out.as_mut_ptr().add(out.len()), len)?;
        out.set_len(out.len() + len);
    }
    Some(())
}

/// Decodes an LZ4 block's sequences into exactly `len` bytes at `start`.
///
/// # Safety
///
/// `start` must have room for `len + SLACK` bytes.
#[inline(never)]
unsafe fn sequences(mut stream: &[u8], start: *mut u8, len: usize) -> Option<()> {
    // How much has been written. It never exceeds `len` at the start of a move.
    let mut at = 0;
    loop {
        let token = usize::from(*stream.split_off_first()?);
        let mut count = token >> 4;
        if count < MORE && stream.len() >= WIDE {
            // SAFETY: the stream has 16 bytes left, and the slack takes them.
            unsafe { store(start.add(at), load(stream.as_ptr())) };
        } else {
            count = whole_length(count, &mut stream)?;
            if count > stream.len() || count > len - at {
                return None;
            }
            // SAFETY: both sides have `count` bytes, and for the rough copy 32 more.
            unsafe {
                if count < LONG && stream.len() - count >= 2 * WIDE {
                    copy_roughly(stream.as_ptr(), start.add(at), count);
                } else {
                    start.add(at).copy_from_nonoverlapping(stream.as_ptr(), count);
                }
            }
        }
        at += count;
        let Some((offset, rest)) = stream[count..].split_first_chunk() else {
            return (stream.len() == count && at == len).then_some(());
        };
        stream = rest;

        let offset = usize::from(u16::from_le_bytes(*offset));
        let count = whole_length(token & 15, &mut stream)? + MIN_MATCH;
        if offset.wrapping_sub(1) >= at || at + count > len {
            return None;
        }
        // SAFETY: the match starts inside what has been written, and ends inside the block.
        unsafe { copy_match(start.add(at), offset, count) };
        at += count;
    }
}

/// A token's length field with its continuation. It stays far enough below 2^32 to be added to.
#[inline(always)]
fn whole_length(mut len: usize, stream: &mut &[u8]) -> Option<usize> {
    let mut more = len == MORE;
    while more {
        let byte = *stream.split_off_first()?;
        len = (len + usize::from(byte)).min(1 << 31);
        more = byte == 255;
    }
    Some(len)
}
