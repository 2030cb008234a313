//! LZF, and BloscLZ, which adds longer matches and a longer reach to it.
//!
//! A control byte below 32 announces one literal more than its value. In any other, the top three
//! bits are a match's length less 2, and if they are 7 the next byte adds to them. The low five
//! bits and one more byte are the offset less 1. BloscLZ goes on adding to the length for as long
//! as the bytes are 255. It follows the greatest offset with two big-endian bytes that add to it,
//! and ignores the top bits of the first control byte.

use h5zwasm_lz77::{SLACK, WIDE, Writer, copy_match, greedy, load, store};

/// The most literals behind one control byte. The format's 32 are just two vectors.
const MAX_RUN: usize = 2 * WIDE;
/// The greatest offset that 13 bits hold.
const NEAR: usize = 1 << 13;
/// The shortest match whose length takes a byte of its own.
const LONG_MATCH: usize = 9;
/// LZF's longest match, since it has only one byte to add to the length.
const MAX_LZF_MATCH: usize = LONG_MATCH + 255;

/// LZF itself.
pub type Lzf = Format<false>;
/// Blosc's default codec.
pub type BloscLz = Format<true>;
/// The codec for LZF, or with `BLOSC` for BloscLZ.
pub struct Format<const BLOSC: bool>;

impl<const BLOSC: bool> Format<BLOSC> {
    /// Appends the stream for `input`.
    pub fn compress_onto(input: &[u8], stream: &mut Vec<u8>) {
        stream.reserve(input.len() + input.len() / 4 + 2 * SLACK);
        // SAFETY: no match takes more room than it stands for, and literals take one byte more per
        // run. Two runs start at least 4 bytes apart, so the capacity is enough.
        let done = unsafe {
            let (end, done) = greedy::<Self>(input, stream.as_mut_ptr().add(stream.len()));
            stream.set_len(end.offset_from_unsigned(stream.as_ptr()));
            done
        };
        Self::literals_onto(&input[done..], stream);
    }

    /// Appends a stream that has no matches, and so is longer than `input`.
    pub fn literals_onto(input: &[u8], stream: &mut Vec<u8>) {
        for run in input.chunks(MAX_RUN) {
            stream.push(run.len() as u8 - 1);
            stream.extend_from_slice(run);
        }
    }

    /// Appends a stream's contents and returns true, or returns false if they are more than `len`
    /// bytes. It returns nothing for a damaged stream.
    #[inline(never)]
    pub fn decompress_onto(mut stream: &[u8], len: usize, out: &mut Vec<u8>) -> Option<bool> {
        out.reserve(len + SLACK);
        let (start, mut at) = (out.spare_capacity_mut().as_mut_ptr().cast::<u8>(), 0);
        let mut control = usize::from(*stream.split_off_first()?) & if BLOSC { 31 } else { 255 };
        loop {
            if control < MAX_RUN {
                let count = control + 1;
                let rest = stream.get(count..)?;
                // SAFETY: `at <= len`, the slack takes a whole run, and the stream has what is
                // read.
                unsafe {
                    if stream.len() >= MAX_RUN {
                        store(start.add(at), load(stream.as_ptr()));
                        store(start.add(at + WIDE), load(stream.as_ptr().add(WIDE)));
                    } else {
                        start.add(at).copy_from_nonoverlapping(stream.as_ptr(), count);
                    }
                }
                (at, stream) = (at + count, rest);
                if at > len {
                    return Some(false);
                }
            } else {
                let (count, offset) = Self::read_match(control, &mut stream)?;
                if offset > at {
                    return None;
                }
                if count > len - at {
                    return Some(false);
                }
                // SAFETY: the match starts inside what has been written, and ends inside the room.
                unsafe { copy_match(start.add(at), offset, count) };
                at += count;
            }
            let Some(next) = stream.split_off_first() else { break };
            control = usize::from(*next);
        }
        // SAFETY: so many bytes have been written.
        unsafe { out.set_len(out.len() + at) };
        Some(true)
    }

    #[inline(always)]
    fn read_match(control: usize, stream: &mut &[u8]) -> Option<(usize, usize)> {
        let mut byte = || stream.split_off_first().map(|byte| usize::from(*byte));
        let mut count = (control >> 5) + 2;
        let mut more = count == LONG_MATCH;
        while more {
            let added = byte()?;
            count = (count + added).min(1 << 31);
            more = BLOSC && added == 255;
        }
        let mut offset = ((control & 31) << 8 | byte()?) + 1;
        if BLOSC && offset == NEAR {
            offset += byte()? << 8 | byte()?;
        }
        Some((count, offset))
    }

    /// Writes a match at `out`, and returns its end.
    ///
    /// # Safety
    ///
    /// `out` must have room for `len / 255 + 5` bytes.
    #[inline(always)]
    unsafe fn put_match(mut out: *mut u8, offset: usize, len: usize) -> *mut u8 {
        // SAFETY: the caller promises this.
        let mut put = |byte: usize| unsafe {
            out.write(byte as u8);
            out = out.add(1);
        };
        let near = offset.min(NEAR) - 1;
        put((len.min(LONG_MATCH) - 2) << 5 | near >> 8);
        if let Some(mut rest) = len.checked_sub(LONG_MATCH) {
            while BLOSC && rest >= 255 {
                put(255);
                rest -= 255;
            }
            put(rest);
        }
        put(near);
        if BLOSC && offset >= NEAR {
            put((offset - NEAR) >> 8);
            put(offset - NEAR);
        }
        out
    }
}

impl<const BLOSC: bool> Writer for Format<BLOSC> {
    const MIN_MATCH: usize = if BLOSC { 4 } else { 3 };
    const MAX_OFFSET: usize = if BLOSC { 65_535 } else { NEAR };
    const HASHED_BYTES: u32 = if BLOSC { 6 } else { 3 };
    const SKIP_SHIFT: u32 = if BLOSC { 5 } else { 7 };

    #[inline(always)]
    unsafe fn sequence(
        mut out: *mut u8,
        mut literals: *const u8,
        mut count: usize,
        offset: usize,
        mut len: usize,
    ) -> *mut u8 {
        // SAFETY: the caller promises this.
        unsafe {
            while count > 0 {
                let run = count.min(MAX_RUN);
                out.write(run as u8 - 1);
                store(out.add(1), load(literals));
                store(out.add(1 + WIDE), load(literals.add(WIDE)));
                (out, literals, count) = (out.add(1 + run), literals.add(run), count - run);
            }
            while !BLOSC && len > MAX_LZF_MATCH {
                let part = MAX_LZF_MATCH.min(len - Self::MIN_MATCH);
                (out, len) = (Self::put_match(out, offset, part), len - part);
            }
            Self::put_match(out, offset, len)
        }
    }
}
