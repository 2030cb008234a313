//! A quick test for long-range repeats, which an LZ77 coder would find and a sample doesn't show.
//!
//! It hashes short passages at regular places of the block, and looks up others among them. If many
//! are found, `auto` tries Zstandard in full although its sample promised little.

use h5zwasm_predict::spread;
use h5zwasm_sdk::Block;

/// One element in this many starts a passage that enters the hash table. A greater stride is
/// faster, but leaves fewer hits to estimate from.
const STRIDE: usize = 8;
/// How many passages are looked up. If a tenth of the block repeats, about 25 of them hit.
const PROBES: usize = 2048;
/// About how many bits of information a passage holds, so that it doesn't recur by chance. With
/// more, shorter repeats would go unseen.
const PASSAGE_BITS: usize = 48;

/// Whether over a tenth of the block occurs elsewhere in it too. `coded_len` is the block's length
/// when coded without matches, which tells how much information a byte holds.
pub fn abound(block: &Block, coded_len: usize) -> bool {
    let (data, size) = (block.bytes(), block.layout().element.size());
    let len = (PASSAGE_BITS * (data.len() / coded_len) / 8).clamp(8, 64).next_multiple_of(8);
    let places = data.len().saturating_sub(len + size) / size;
    let passage = |at: usize| &data[at * size..][..len];
    let mut table = vec![0_u32; (places / STRIDE).max(1).next_power_of_two()];
    let mask = table.len() - 1;
    let slot = |at: usize| {
        let words = passage(at).as_chunks().0.iter().copied().map(u64::from_le_bytes);
        let hash = words.fold(0_u64, |hash, word| {
            (hash.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        (hash >> 40) as usize & mask
    };
    (0..places).step_by(STRIDE).for_each(|at| table[slot(at)] = at as u32);
    // A run of one value costs next to nothing anyway.
    let recurs = |&at: &usize| {
        let other = table[slot(at)] as usize;
        other != at && passage(other) == passage(at) && passage(at + 1) != passage(at)
    };
    10 * STRIDE * spread(PROBES, places).filter(recurs).count() > PROBES
}
