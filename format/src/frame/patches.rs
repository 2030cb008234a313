//! Patches: the values of a block that are stored exactly, since a lossy stage didn't keep them.
//!
//! They come in groups, each with a mask of its places and then its values.

use std::ops::Range;

use crate::wire::{Reader, put_number};
use crate::{Error, Result};

/// The mask has a bit for each element, rather than runs.
const BITS: u8 = 1;
/// One value goes to all places of the mask.
const SHARED: u8 = 2;

/// So many values get a mask of their own if they are frequent: usually the fill value and NaN.
const MAX_SHARED: usize = 3;

/// Stores the elements of `block` at `places`, which ascend.
pub fn write(block: &[u8], size: usize, mut places: Vec<u32>) -> Vec<u8> {
    let value = |place: u32| &block[place as usize * size..][..size];
    let (count, mut out) = (block.len() / size, Vec::new());
    for _ in 0..MAX_SHARED {
        let Some(shared) = most_frequent(places.iter().map(|place| value(*place)), places.len())
        else {
            break;
        };
        let same: Vec<u32>;
        (same, places) = places.iter().partition(|place| value(**place) == shared);
        put_mask(&mut out, SHARED, &same, count);
        out.extend(shared);
    }
    if !places.is_empty() {
        put_mask(&mut out, 0, &places, count);
        places.iter().for_each(|place| out.extend(value(*place)));
    }
    out
}

/// A value that makes up an eighth or more of a sample of the `len` values.
fn most_frequent<'a>(values: impl Iterator<Item = &'a [u8]>, len: usize) -> Option<&'a [u8]> {
    let mut sample: Vec<_> = values.step_by((len / 256) | 1).collect();
    sample.sort_unstable();
    let run = sample.chunk_by(|a, b| a == b).max_by_key(|run| run.len())?;
    (run.len() > 2 && 8 * run.len() >= sample.len()).then_some(run[0])
}

fn put_mask(out: &mut Vec<u8>, kind: u8, places: &[u32], count: usize) {
    let runs = || places.chunk_by(|a, b| a + 1 == *b);
    let (start, mut end) = (out.len(), 0);
    out.push(kind);
    put_number(out, runs().count());
    for run in runs() {
        put_number(out, run[0] as usize - end);
        put_number(out, run.len());
        end = run[0] as usize + run.len();
    }
    if out.len() - start - 1 > count.div_ceil(8) {
        out.truncate(start);
        out.push(kind | BITS);
        out.resize(start + 1 + count.div_ceil(8), 0);
        places.iter().for_each(|&place| out[start + 1 + place as usize / 8] |= 1 << (place % 8));
    }
}

/// Writes untrusted patches over a decoded block of elements of `size` bytes.
pub fn apply(patches: &[u8], block: &mut [u8], size: usize) -> Result<()> {
    let (count, mut reader) = (block.len() / size, Reader::new(patches));
    // Each group may cost a pass over the block, so their number is bounded.
    for _ in 0..=MAX_SHARED {
        let Some((&kind, mask)) = reader.rest().split_first() else { break };
        if kind & !(BITS | SHARED) != 0 {
            return Err(unfit());
        }
        // The values lie behind the mask.
        reader = each_run(kind, mask, count, |_| Ok(()))?;
        let shared = (kind & SHARED != 0).then(|| reader.take(size)).transpose()?;
        each_run(kind, mask, count, |run| {
            let places = &mut block[run.start * size..run.end * size];
            match shared {
                Some(value) => {
                    places.chunks_exact_mut(size).for_each(|it| it.copy_from_slice(value))
                }
                None => places.copy_from_slice(reader.take(places.len())?),
            }
            Ok(())
        })?;
    }
    if reader.rest().is_empty() { Ok(()) } else { Err(unfit()) }
}

/// Visits the places of a mask, and returns what follows it.
fn each_run(
    kind: u8,
    mask: &[u8],
    count: usize,
    mut visit: impl FnMut(Range<usize>) -> Result<()>,
) -> Result<Reader<'_>> {
    let mut reader = Reader::new(mask);
    if kind & BITS != 0 {
        let bits = reader.take(count.div_ceil(8))?;
        let mut set = (0..count).filter(|place| bits[place / 8] >> (place % 8) & 1 != 0);
        return set.try_for_each(|place| visit(place..place + 1)).map(|()| reader);
    }
    let mut end = 0_usize;
    for _ in 0..reader.number()? {
        let start = end.saturating_add(reader.number()?);
        end = start.saturating_add(reader.number()?);
        if end > count {
            return Err(unfit());
        }
        visit(start..end)?;
    }
    Ok(reader)
}

fn unfit() -> Error {
    Error::corrupt("a block's exact values don't fit it")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn exactly_the_given_places_are_restored(
            cells in prop::collection::vec((0_u8..8, any::<u8>()), 1..600),
            density in any::<u8>(),
        ) {
            let block: Vec<u8> = cells.iter().flat_map(|cell| [cell.0, 1]).collect();
            let chosen = |cell: &(u8, u8)| cell.1 < density;
            let places = (0..).zip(&cells).filter(|(_, cell)| chosen(cell)).map(|it| it.0);
            let mut patched = vec![0; block.len()];
            apply(&write(&block, 2, places.collect()), &mut patched, 2).unwrap();
            let expected = cells.iter().flat_map(|cell| if chosen(cell) { [cell.0, 1] } else { [0, 0] });
            prop_assert_eq!(patched, expected.collect::<Vec<_>>());
        }

        #[test]
        fn junk_never_panics(junk in prop::collection::vec(0_u8..6, 0..30)) {
            let _ = apply(&junk, &mut [0; 20], 2);
        }
    }
}
