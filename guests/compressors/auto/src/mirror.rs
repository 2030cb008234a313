//! Floats whose second half along an axis mirrors the first, as in a simulation of a symmetric body.
//!
//! The two halves were computed apart, so they differ in their last bits and perhaps in sign, and
//! an LZ77 coder finds few matches. Here the second half is stored as its differences.

use h5zwasm_field::bytes::{Reader, damaged, put_string};
use h5zwasm_predict::{Word, extents, spread, with_word};
use h5zwasm_sdk::{Block, Element, Layout, Result};

const SAMPLES: usize = 32;
/// A value's image must predict it better than its neighbour does by so many bits.
const MIN_GAIN: u32 = 8;
/// The decoder refuses a shorter axis, so each half is much smaller than the block.
const MIN_EXTENT: usize = 4;
/// A smaller block would not pay for two streams.
const MIN_COUNT: usize = 1024;

/// A block's rows along one axis. A row has all the positions of the faster axes.
struct Fold {
    extent: usize,
    row: usize,
    /// Those of the first half, and of the differences.
    layouts: [Layout; 2],
}

impl Fold {
    fn new(layout: &Layout, axis: usize) -> Option<Self> {
        let all = extents::<4>(&layout.shape);
        let extent = *all.get(axis).filter(|extent| **extent >= MIN_EXTENT)?;
        let integer = match layout.element {
            Element::F32 => Element::I32,
            Element::F64 => Element::I64,
            _ => return None,
        };
        let layouts =
            [(layout.element, extent.div_ceil(2)), (integer, extent / 2)].map(|(element, half)| {
                Layout {
                    element,
                    shape: (0..4).rev().map(|it| if it == axis { half } else { all[it] }).collect(),
                }
            });
        Some(Self { extent, row: all[..axis].iter().product(), layouts })
    }

    fn pays<W: Word>(&self, words: &[W]) -> bool {
        let is_near = |at: &usize| {
            let position = at / self.row % self.extent;
            let at_position = |other: usize| words[at - position * self.row + other * self.row];
            let bits = |other| {
                Into::<u64>::into(difference(words[*at], at_position(other)).zigzag())
                    .checked_ilog2()
                    .unwrap_or(0)
            };
            bits(self.extent - 1 - position) + MIN_GAIN <= bits(position.saturating_sub(1))
        };
        4 * spread(SAMPLES, words.len()).filter(is_near).count() > 3 * SAMPLES
    }

    /// For each position of the slower axes: its start in the block and in both halves.
    fn slabs(&self, count: usize) -> impl Iterator<Item = [usize; 3]> {
        let rows = [self.extent, self.extent.div_ceil(2), self.extent / 2];
        (0..count / (self.extent * self.row)).map(move |slab| rows.map(|it| slab * it * self.row))
    }

    /// Shows `visit` each value of the second half: its place, that of its image, and its own place
    /// among the differences.
    fn each_image(&self, count: usize, mut visit: impl FnMut(usize, usize, usize)) {
        for [start, _, half] in self.slabs(count) {
            for nth in 0..self.extent / 2 {
                let [place, image] = [self.extent - 1 - nth, nth].map(|it| start + it * self.row);
                (0..self.row).for_each(|x| visit(place + x, image + x, half + nth * self.row + x));
            }
        }
    }
}

/// Twice the difference of the magnitudes' bits, plus 1 if the signs differ.
fn difference<W: Word>(value: W, image: W) -> W {
    let (value, image): (u64, u64) = (value.into(), image.into());
    W::wrap(value.wrapping_sub(image) << 1 | (value ^ image) >> (W::BITS - 1))
}

fn restored<W: Word>(difference: W, image: W) -> W {
    let (difference, image, sign): (u64, u64, _) =
        (difference.into(), image.into(), 1 << (W::BITS - 1));
    W::wrap(
        image.wrapping_add(difference >> 1) & (sign - 1)
            | (image ^ difference << (W::BITS - 1)) & sign,
    )
}

/// The stream, if the block has such an axis.
pub fn encode(block: &Block, code: &dyn Fn(Block) -> Result<Vec<u8>>) -> Result<Option<Vec<u8>>> {
    with_word!(block.layout().element.size(), W => {
        let words = block.values::<W>()?;
        let mut folds = (0..4).rev().filter_map(|axis| Some((axis, Fold::new(block.layout(), axis)?)));
        let Some((axis, fold)) = folds.find(|(_, fold)| words.len() >= MIN_COUNT && fold.pays(words)) else {
            return Ok(None);
        };
        let [mut first, mut second] = fold.layouts.each_ref().map(Block::zeroed);
        let (kept, differences) = (first.values_mut::<W>()?, second.values_mut::<W>()?);
        let len = fold.extent.div_ceil(2) * fold.row;
        for [start, half, _] in fold.slabs(words.len()) {
            kept[half..][..len].copy_from_slice(&words[start..][..len]);
        }
        fold.each_image(words.len(), |place, image, at| differences[at] = difference(words[place], words[image]));
        let mut stream = vec![axis as u8];
        put_string(&mut stream, &code(first)?);
        stream.extend(code(second)?);
        Ok(Some(stream))
    }, else Ok(None))
}

pub fn decode(
    output: &Layout,
    stream: &[u8],
    decode: &dyn Fn(&Layout, &[u8]) -> Result<Block>,
) -> Result<Block> {
    let (mut reader, mut block) = (Reader(stream), Block::zeroed(output));
    let fold = Fold::new(output, reader.byte()?.into()).ok_or_else(damaged)?;
    let first = decode(&fold.layouts[0], reader.string()?)?;
    let second = decode(&fold.layouts[1], reader.0)?;
    with_word!(output.element.size(), W => {
        let (words, kept, differences) = (block.values_mut::<W>()?, first.values::<W>()?, second.values::<W>()?);
        let len = fold.extent.div_ceil(2) * fold.row;
        for [start, half, _] in fold.slabs(words.len()) {
            words[start..][..len].copy_from_slice(&kept[half..][..len]);
        }
        fold.each_image(words.len(), |place, image, at| words[place] = restored(differences[at], words[image]));
    }, else return Err(damaged()));
    Ok(block)
}
