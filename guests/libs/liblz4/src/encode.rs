//! Writing LZ4's sequences.

use h5zwasm_lz77::{LONG, SLACK, Writer, copy_roughly, greedy, load, store, thorough};

use crate::{MIN_MATCH, MORE};

/// Appends `input` as one LZ4 block. It compares up to `tries` matches at each place, and is
/// fastest with 1.
pub fn compress_onto(input: &[u8], tries: u32, stream: &mut Vec<u8>) {
    stream.reserve(input.len() + input.len() / 255 + 2 * SLACK);
    // SAFETY: a match never takes more room than it stands for, and literals take one byte more per
    // 255. So the capacity covers the stream and the slack, and all up to `end` has been written.
    unsafe {
        let out = stream.as_mut_ptr().add(stream.len());
        let (end, done) = match tries {
            ..=1 => greedy::<Lz4>(input, out),
            _ => thorough::<Lz4>(input, out, tries),
        };
        let rest = &input[done..];
        end.write((rest.len().min(MORE) << 4) as u8);
        let end = put_more(end.add(1), rest.len());
        end.copy_from_nonoverlapping(rest.as_ptr(), rest.len());
        stream.set_len(end.offset_from_unsigned(stream.as_ptr()) + rest.len());
    }
}

struct Lz4;

impl Writer for Lz4 {
    #[inline(always)]
    unsafe fn sequence(
        out: *mut u8,
        literals: *const u8,
        count: usize,
        offset: usize,
        len: usize,
    ) -> *mut u8 {
        let extra = len - MIN_MATCH;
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
