//! Dictionary coding: each value of a block that has few distinct ones becomes its rank among them.
//!
//! The dictionary, or palette, is sorted. So a smooth field stays smooth for the predictor, while
//! the gaps between its values close. That suits data that was quantized and then scaled, such as
//! integer counts stored as floats.

use h5zwasm_field::bytes::damaged;
use h5zwasm_predict::{Word, spread, with_word};
use h5zwasm_sdk::{Block, Element, Layout, Result};

/// The most values in a palette. It sizes the decoder's table, 32 KiB for 8-byte elements, so
/// lowering it would break old streams, and raising it old readers.
const MAX_VALUES: usize = 4096;
/// The slots of the encoder's hash table, which stays three quarters empty so that linear probing
/// ends soon. The hash's shift of 50 assumes 2^14 slots.
const SLOTS: usize = 4 * MAX_VALUES;

/// The block of ranks, and the sorted palette as bytes. None if there are too many distinct values,
/// or hardly any gaps between them.
pub fn rank(block: &Block) -> Result<Option<(Block, Vec<u8>)>> {
    let Layout { element, shape } = block.layout();
    if !Element::NUMBERS.contains(element) || element.size() == 1 {
        return Ok(None);
    }
    let found =
        with_word!(element.size(), W => rank_words(block.values::<W>()?, *element), else None);
    let Some((ranks, values)) = found else { return Ok(None) };
    let ranks = match ranks_layout(block.layout(), values.len() / element.size()) {
        narrow if narrow.element == Element::U8 => {
            Block::from_bytes(&narrow, ranks.iter().map(|rank| *rank as u8).collect())
        }
        _ => Block::from_values(shape.clone(), &ranks),
    };
    Ok(Some((ranks?, values)))
}

/// The layout of the ranks for a palette of so many `values`.
pub fn ranks_layout(layout: &Layout, values: usize) -> Layout {
    Layout {
        element: if values <= 256 { Element::U8 } else { Element::U16 },
        shape: layout.shape.clone(),
    }
}

/// Whether the usual values are consecutive integers already, whatever gaps the rare ones have. It
/// asks that of four in five steps in the middle three quarters of a sorted sample.
fn looks_dense<W: Word>(words: &[W]) -> bool {
    let mut sample: Vec<u64> = spread(512, words.len()).map(|at| words[at].into()).collect();
    sample.sort_unstable();
    let all = sample.windows(2).filter(|pair| pair[1] > pair[0]).count();
    let middle = sample[64..448].windows(2).map(|pair| pair[1] - pair[0]).filter(|gap| *gap > 0);
    let (steps, close) =
        middle.fold((0, 0), |(steps, close), gap| (steps + 1, close + usize::from(gap == 1)));
    all > 8 && 5 * close > 4 * steps
}

fn rank_words<W: Word>(words: &[W], element: Element) -> Option<(Vec<u16>, Vec<u8>)> {
    if looks_dense(words) {
        return None;
    }
    // The palette is stored too, so a value must occur 32 times on average to pay for its entry.
    let limit = MAX_VALUES.min(words.len() / 32);
    let (mut table, mut used) = (vec![None::<u64>; SLOTS], Vec::new());
    let mut slots = Vec::with_capacity(words.len());
    for word in words.iter().map(|word| (*word).into()) {
        // Fibonacci hashing: the factor is 2^64 divided by the golden ratio.
        let mut slot = (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 50) as usize;
        while table[slot] != Some(word) {
            match table[slot] {
                Some(_) => slot = (slot + 1) % SLOTS,
                None if used.len() == limit => return None,
                None => {
                    table[slot] = Some(word);
                    used.push((W::wrap(word), slot));
                }
            }
        }
        slots.push(slot as u16);
    }
    let top = W::wrap(u64::from(!element.name().starts_with('u')) << (W::BITS - 1));
    let key = |word: W| -> u64 {
        (if element.name().starts_with('f') { word.ordered() } else { word } ^ top).into()
    };
    used.sort_by_cached_key(|(word, _)| key(*word));
    if key(used.last()?.0) - key(used[0].0) < used.len() as u64 * 5 / 4 {
        return None;
    }
    let mut ranks = vec![0; SLOTS];
    (0..).zip(&used).for_each(|(rank, (_, slot))| ranks[*slot] = rank);
    slots.iter_mut().for_each(|slot| *slot = ranks[usize::from(*slot)]);
    let values: Vec<W> = used.iter().map(|(word, _)| *word).collect();
    Some((slots, bytemuck::cast_slice(&values).into()))
}

/// Undoes [`rank`].
pub fn look_up(ranks: &Block, values: &[u8], output: &Layout) -> Result<Block> {
    let mut block = Block::zeroed(output);
    with_word!(output.element.size(), W => {
        // The table has an entry for any rank modulo its length, so a damaged rank does no harm.
        let mut table = [0; MAX_VALUES];
        let values = values.chunks_exact(size_of::<W>()).map(bytemuck::pod_read_unaligned);
        table.iter_mut().zip(values).for_each(|(it, value)| *it = value);
        match ranks.values::<u16>() {
            Ok(ranks) => gather::<_, W>(ranks, &table, block.values_mut()?),
            Err(_) => gather::<_, W>(ranks.bytes(), &table, block.values_mut()?),
        }
    }, else return Err(damaged()));
    Ok(block)
}

#[inline(never)]
fn gather<R: Copy + Into<usize>, W: Word>(ranks: &[R], table: &[W; MAX_VALUES], out: &mut [W]) {
    // A turn of a loop costs as much as a look-up does, so each does eight.
    let one = |(it, rank): (&mut W, &R)| *it = table[(*rank).into() % MAX_VALUES];
    let ((groups, rest), (ranks, last)) = (out.as_chunks_mut::<8>(), ranks.as_chunks::<8>());
    groups.iter_mut().zip(ranks).for_each(|(out, ranks)| out.iter_mut().zip(ranks).for_each(one));
    rest.iter_mut().zip(last).for_each(one);
}
