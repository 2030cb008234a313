//! A greedy LZ4 encoder.

use std::arch::wasm32::{u8x16_bitmask, u8x16_ne};

use crate::raw::{LONG, MIN_MATCH, MORE, SLACK, WIDE, copy_roughly, load, store};

const HASH_BITS: u32 = 13;
/// Matches shorter than this are not looked for. They save little, and cost time both ways.
const HASHED_BYTES: u32 = 6;
/// The search takes steps that grow by a byte for each so many bytes without a match.
const SKIP_SHIFT: u32 = 5;
const MAX_STEP: usize = 48;
/// No match starts in this many bytes at the end. The format asks for 12, wide loads for more.
const END_MARGIN: usize = 2 * WIDE;
/// The format wants a block to end with literals.
const LAST_LITERALS: usize = 5;

/// One block.
pub fn block(input: &[u8]) -> Vec<u8> {
    let mut stream = Vec::<u8>::with_capacity(input.len() + input.len() / 255 + 2 * SLACK);
    let mut table = vec![0_u16; 1 << HASH_BITS];
    // SAFETY: a match never takes more room than it stands for, and literals take one byte more per
    // 255. So the capacity covers the stream and the slack, and all up to `end` has been written.
    unsafe {
        let (end, done) = sequences(input, &mut table, stream.as_mut_ptr());
        let rest = &input[done..];
        end.write((rest.len().min(MORE) << 4) as u8);
        let end = put_more(end.add(1), rest.len());
        end.copy_from_nonoverlapping(rest.as_ptr(), rest.len());
        stream.set_len(end.offset_from_unsigned(stream.as_ptr()) + rest.len());
    }
    stream
}

/// Writes all sequences that end in a match. Returns their end, and how much input they stand for.
///
/// # Safety
///
/// `out` must have room for the whole stream and `SLACK` more.
#[inline(never)]
unsafe fn sequences(input: &[u8], table: &mut [u16], mut out: *mut u8) -> (*mut u8, usize) {
    assert_eq!(table.len(), 1 << HASH_BITS);
    let (base, limit) = (input.as_ptr(), input.len().saturating_sub(END_MARGIN));
    // SAFETY: every call passes a position below `limit`, which leaves 32 bytes to read.
    let word = |at: usize| unsafe { base.add(at).cast::<u64>().read_unaligned() };
    let slot = |word: u64| {
        ((word << (64 - 8 * HASHED_BYTES)).wrapping_mul(0x9e37_79b1_85eb_ca87) >> (64 - HASH_BITS))
            as usize
    };

    let (mut anchor, mut at) = (0, 1);
    while at < limit {
        // The table has the low 16 bits of earlier positions, so every offset is within LZ4's reach.
        // An entry that is too old just names some other earlier position.
        let here = word(at);
        let entry = &mut table[slot(here)];
        let offset = usize::from((at as u16).wrapping_sub(*entry));
        *entry = at as u16;
        if word(at - offset) as u32 != here as u32 || offset == 0 {
            at += (((at - anchor) >> SKIP_SHIFT) + 1).min(MAX_STEP);
            continue;
        }

        // SAFETY: `offset <= at < limit`, and the caller promises the room.
        unsafe {
            let end = match_end(input, at + MIN_MATCH, offset);
            while at > anchor && at > offset && *base.add(at - 1) == *base.add(at - 1 - offset) {
                at -= 1;
            }
            out = put_sequence(out, base.add(anchor), at - anchor, offset, end - at - MIN_MATCH);
            (anchor, at) = (end, end);
        }
        if at < limit {
            table[slot(word(at - 2))] = (at - 2) as u16;
        }
    }
    (out, anchor)
}

/// The first position from `at` on that differs from the byte `offset` before it, or is near the end.
///
/// # Safety
///
/// `offset` must not exceed `at`.
#[inline(always)]
unsafe fn match_end(input: &[u8], mut at: usize, offset: usize) -> usize {
    while at + WIDE + LAST_LITERALS <= input.len() {
        // SAFETY: the loop's condition and the caller's promise keep both loads inside `input`.
        let (here, there) =
            unsafe { (load(input.as_ptr().add(at)), load(input.as_ptr().add(at - offset))) };
        let differences = u8x16_bitmask(u8x16_ne(here, there));
        if differences != 0 {
            return at + differences.trailing_zeros() as usize;
        }
        at += WIDE;
    }
    at
}

/// # Safety
///
/// `count + 32` bytes must be readable at `literals`, and `out` must have room with `SLACK` to spare.
#[inline(always)]
unsafe fn put_sequence(
    out: *mut u8,
    literals: *const u8,
    count: usize,
    offset: usize,
    extra: usize,
) -> *mut u8 {
    // SAFETY: the caller promises this.
    unsafe {
        out.write((count.min(MORE) << 4 | extra.min(MORE)) as u8);
        let mut out = out.add(1);
        if count < MORE {
            store(out, load(literals));
        } else {
            out = put_more(out, count);
            if count < LONG {
                copy_roughly(literals, out, count)
            } else {
                out.copy_from_nonoverlapping(literals, count)
            }
        }
        out.add(count).cast::<[u8; 2]>().write((offset as u16).to_le_bytes());
        put_more(out.add(count + 2), extra)
    }
}

/// Writes the part of a length that its token can't hold.
///
/// # Safety
///
/// `out` must have room for `len / 255 + 1` bytes.
#[inline(always)]
unsafe fn put_more(mut out: *mut u8, len: usize) -> *mut u8 {
    let Some(mut rest) = len.checked_sub(MORE) else { return out };
    loop {
        // SAFETY: the caller promises this.
        unsafe {
            out.write(rest.min(255) as u8);
            out = out.add(1);
        }
        if rest < 255 {
            return out;
        }
        rest -= 255;
    }
}
