//! Holes: the places of a block whose words are not coded, since the caller stores them apart.
//!
//! They are `auto`'s filler and `quant`'s exact values. A list of holes is a list of runs, which
//! are in order and don't touch.

use std::arch::wasm32::*;
use std::ops::Range;

use bytemuck::{cast, cast_slice, pod_read_unaligned};
use h5zwasm_predict::Word;

/// The runs of words that have this value.
pub fn runs<W: Word>(words: &[W], value: W) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + find(&words[end..], value, true);
        end = start + find(&words[start..], value, false);
        (start < end).then_some(start..end)
    })
}

/// The runs of marks that are set.
pub fn marked(marks: &[bool]) -> Vec<Range<usize>> {
    runs(cast_slice(marks), 1_u8).collect()
}

/// The first place whose word equals `value`, or with `equal` false differs from it. Without such a
/// place it is the end.
#[inline(always)]
fn find<W: Word>(words: &[W], value: W, equal: bool) -> usize {
    let (size, vectors) = (size_of::<W>(), cast_slice::<W, u8>(words).as_chunks::<16>().0);
    let values: v128 = cast([value.into() * (u64::MAX / (u64::MAX >> (64 - W::BITS))); 2]);
    for (index, vector) in vectors.iter().enumerate() {
        let vector = pod_read_unaligned(vector);
        let same = u8x16_bitmask(match size {
            1 => u8x16_eq(vector, values),
            2 => u16x8_eq(vector, values),
            4 => u32x4_eq(vector, values),
            _ => u64x2_eq(vector, values),
        });
        let found = if equal { same } else { !same };
        if found != 0 {
            return (16 * index + found.trailing_zeros() as usize) / size;
        }
    }
    let done = 16 * vectors.len() / size;
    done + words[done..].iter().take_while(|word| (**word == value) != equal).count()
}

/// Hands out the holes of one piece of a block after another.
pub struct Gaps<'a> {
    rest: &'a [Range<usize>],
    found: Vec<Range<usize>>,
}

impl<'a> Gaps<'a> {
    /// Starts at the block's first place.
    pub fn new(holes: &'a [Range<usize>]) -> Self {
        Self { rest: holes, found: Vec::new() }
    }

    /// The holes of the next piece, counted from its start.
    #[inline(always)]
    pub fn within(&mut self, start: usize, len: usize) -> &[Range<usize>] {
        self.found.clear();
        while let [run, rest @ ..] = self.rest
            && run.start < start + len
        {
            self.found.push(run.start.saturating_sub(start)..len.min(run.end - start));
            if run.end > start + len {
                break;
            }
            self.rest = rest;
        }
        &self.found
    }
}

/// The runs between the gaps of so many places. Some may be empty.
#[inline(always)]
pub fn between(gaps: &[Range<usize>], len: usize) -> impl Iterator<Item = Range<usize>> {
    let start = |index: usize| index.checked_sub(1).map_or(0, |before| gaps[before].end);
    (0..=gaps.len()).map(move |index| start(index)..gaps.get(index).map_or(len, |gap| gap.start))
}
