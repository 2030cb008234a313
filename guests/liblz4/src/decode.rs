//! An LZ4 decoder that checks every length and offset.

use std::arch::wasm32::u8x16_swizzle;

use crate::raw::{LONG, MIN_MATCH, MORE, SLACK, WIDE, copy_roughly, load, store};

/// For each offset up to 16, the swizzle that repeats so many bytes across a vector.
static PATTERNS: [[u8; WIDE]; WIDE + 1] = {
    let mut patterns = [[0; WIDE]; WIDE + 1];
    let mut index = WIDE;
    while index < WIDE * (WIDE + 1) {
        patterns[index / WIDE][index % WIDE] = (index % WIDE % (index / WIDE)) as u8;
        index += 1;
    }
    patterns
};

/// For each offset below 16, its largest multiple that fits a vector.
static STRIDES: [u8; WIDE] = [0, 16, 16, 15, 16, 15, 12, 14, 16, 9, 10, 11, 12, 13, 14, 15];

/// The `len` bytes that `stream` stands for, or none if it stands for no such thing.
pub fn block(stream: &[u8], len: usize) -> Option<Vec<u8>> {
    let mut block = Vec::with_capacity(len + SLACK);
    // SAFETY: the capacity is what `sequences` asks for, and on success it has written `len` bytes.
    unsafe {
        sequences(stream, block.as_mut_ptr(), len)?;
        block.set_len(len);
    }
    Some(block)
}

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

/// # Safety
///
/// `offset` must be positive, so many bytes before `to` must have been written, and `to` must have
/// room for `count + 32` bytes.
#[inline(always)]
unsafe fn copy_match(to: *mut u8, offset: usize, count: usize) {
    // SAFETY: the caller promises this. A load may take in bytes beyond those written so far, but
    // the swizzle drops them, or they land beyond the match.
    unsafe {
        let from = to.sub(offset);
        let first = u8x16_swizzle(load(from), load(PATTERNS[offset.min(WIDE)].as_ptr()));
        store(to, first);
        if count <= WIDE {
            return;
        }
        if offset >= WIDE {
            return copy_roughly(from.add(WIDE), to.add(WIDE), count - WIDE);
        }
        let stride = usize::from(STRIDES[offset]);
        let mut done = stride;
        while done < count {
            store(to.add(done), first);
            store(to.add(done + stride), first);
            done += 2 * stride;
        }
    }
}
