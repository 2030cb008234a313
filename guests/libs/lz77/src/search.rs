//! Finding matches, greedily with a hash table or more thoroughly with hash chains.
//!
//! The tuning constants here change which matches are written, but not what a decoder can read.

use std::arch::wasm32::{u8x16_bitmask, u8x16_ne};

use crate::raw::{WIDE, load};

/// The base-2 logarithm of the entries in [`greedy`]'s hash table, whose 16 KiB fit the L1 cache. A
/// larger table finds more matches, but takes longer to clear and to reach.
const HASH_BITS: u32 = 13;
/// The longest step through data without matches. Longer steps cross noise faster, but overshoot
/// further into what compresses again.
const MAX_STEP: usize = 48;
/// How many bytes at the input's end start no match. LZ4 asks for 12, and wide loads for more.
const END_MARGIN: usize = 2 * WIDE;
/// How many bytes at the input's end stay literals. LZ4's format demands 5, and BloscLZ too wants a
/// block to end with literals.
const LAST_LITERALS: usize = 5;

/// An LZ77 format's limits, and how it writes a sequence.
pub trait Writer {
    /// The shortest match to write. At most 4, since candidates are compared as one u32.
    const MIN_MATCH: usize = 4;
    /// The greatest offset of a match. At most 65,535, since the tables hold 16-bit positions.
    const MAX_OFFSET: usize = 65_535;
    /// How many bytes [`greedy`] hashes, and so the shortest match that it looks for. Shorter ones
    /// save little, and cost time both ways.
    const HASHED_BYTES: u32 = 6;
    /// How slowly [`greedy`] speeds up without matches: its step grows by a byte for each
    /// 2^`SKIP_SHIFT` bytes. A greater shift finds more matches, and is slower on noise.
    const SKIP_SHIFT: u32 = 5;

    /// Writes `count` literals and a match of `len` bytes at `out`, and returns their end.
    ///
    /// # Safety
    ///
    /// `count + 32` bytes must be readable at `literals`, and `out` must have room with
    /// [`SLACK`](crate::SLACK) to spare.
    unsafe fn sequence(
        out: *mut u8,
        literals: *const u8,
        count: usize,
        offset: usize,
        len: usize,
    ) -> *mut u8;
}

/// A multiplicative hash, of so many `bits`, of a word's low `bytes`.
fn slot(word: u64, bytes: u32, bits: u32) -> usize {
    ((word << (64 - 8 * bytes)).wrapping_mul(0x9e37_79b1_85eb_ca87) >> (64 - bits)) as usize
}

/// Parses the input greedily, with one candidate for each place. Writes all sequences that end in a
/// match, and returns their end and how much input they stand for.
///
/// # Safety
///
/// `out` must have room for the whole stream and [`SLACK`](crate::SLACK) more.
#[inline(never)]
pub unsafe fn greedy<W: Writer>(input: &[u8], mut out: *mut u8) -> (*mut u8, usize) {
    let mut table = [0_u16; 1 << HASH_BITS];
    let (base, limit) = (input.as_ptr(), input.len().saturating_sub(END_MARGIN));
    // SAFETY: every call passes a position below `limit`, which leaves 32 bytes to read.
    let word = |at: usize| unsafe { base.add(at).cast::<u64>().read_unaligned() };
    let slot = |word: u64| slot(word, W::HASHED_BYTES, HASH_BITS);
    let start = |word: u64| (word as u32) << (32 - 8 * W::MIN_MATCH);

    let (mut anchor, mut at) = (0, 1);
    while at < limit {
        // The table has the low 16 bits of earlier positions. An entry that is too old just names
        // some other earlier position.
        let here = word(at);
        let entry = &mut table[slot(here)];
        let offset = usize::from((at as u16).wrapping_sub(*entry));
        *entry = at as u16;
        if start(word(at - offset)) != start(here) || offset == 0 || offset > W::MAX_OFFSET {
            at += (((at - anchor) >> W::SKIP_SHIFT) + 1).min(MAX_STEP);
            continue;
        }

        // SAFETY: `offset <= at < limit`, and the caller promises the room.
        unsafe {
            let end = match_end(input, at + W::MIN_MATCH, offset);
            while at > anchor && at > offset && *base.add(at - 1) == *base.add(at - 1 - offset) {
                at -= 1;
            }
            out = W::sequence(out, base.add(anchor), at - anchor, offset, end - at);
            (anchor, at) = (end, end);
        }
        if at < limit {
            table[slot(word(at - 2))] = (at - 2) as u16;
        }
    }
    (out, anchor)
}

/// Like [`greedy`], but with hash chains and lazy matching. It takes the longest of up to `tries`
/// candidates, unless the next byte starts a longer match.
///
/// # Safety
///
/// As for [`greedy`].
pub unsafe fn thorough<W: Writer>(input: &[u8], mut out: *mut u8, tries: u32) -> (*mut u8, usize) {
    let mut chains = Chains::new(input);
    let limit = input.len().saturating_sub(END_MARGIN);
    let (mut anchor, mut at) = (0, 1);
    while at < limit {
        let (mut len, mut offset) = chains.longest(at, 3, W::MAX_OFFSET, tries);
        if offset == 0 {
            at += 1;
            continue;
        }
        while len < Chains::GOOD_ENOUGH && at + 1 < limit {
            match chains.longest(at + 1, len, W::MAX_OFFSET, tries) {
                (_, 0) => break,
                longer => (at, (len, offset)) = (at + 1, longer),
            }
        }
        // SAFETY: `at < limit`, and the caller promises the room.
        out = unsafe { W::sequence(out, input.as_ptr().add(anchor), at - anchor, offset, len) };
        (anchor, at) = (at + len, at + len);
    }
    (out, anchor)
}

/// Hash chains: for each position of the last 64 KiB, the distance back to the previous one whose
/// first four bytes have the same hash.
struct Chains<'a> {
    input: &'a [u8],
    latest: Box<[u32; 1 << 15]>,
    gaps: Box<[u16; 1 << 16]>,
    entered: usize,
}

impl<'a> Chains<'a> {
    /// The length of match that ends the search. A greater one gains a little on very repetitive
    /// data, where it also costs the most time.
    const GOOD_ENOUGH: usize = 256;

    fn new(input: &'a [u8]) -> Self {
        Self { input, latest: Box::new([0; _]), gaps: Box::new([0; _]), entered: 0 }
    }

    fn four(&self, at: usize) -> u32 {
        u32::from_le_bytes(*self.input[at..].first_chunk().expect("matches end before the input"))
    }

    /// The length and offset of the longest match at `at` that is longer than `len`. Without one
    /// the offset is 0.
    fn longest(&mut self, at: usize, mut len: usize, reach: usize, tries: u32) -> (usize, usize) {
        for place in self.entered..=at {
            let latest = &mut self.latest[slot(self.four(place).into(), 4, 15)];
            self.gaps[place & 0xffff] = (place - *latest as usize).min(0xffff) as u16;
            *latest = place as u32;
        }
        self.entered = at + 1;
        let (mut offset, mut best) = (0, 0);
        for _ in 0..tries {
            let gap = usize::from(self.gaps[(at - offset) & 0xffff]);
            offset += gap;
            if gap == 0 || offset >= reach {
                break;
            }
            if self.four(at + len - 3 - offset) != self.four(at + len - 3) {
                continue;
            }
            // SAFETY: no gap leads back beyond the start.
            let found = unsafe { match_end(self.input, at, offset) } - at;
            if found > len {
                (len, best) = (found, offset);
                if len >= Self::GOOD_ENOUGH {
                    break;
                }
            }
        }
        (len, best)
    }
}

/// Where a match ends: the first position from `at` on whose byte differs from the one `offset`
/// before it, or that is near the input's end.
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
