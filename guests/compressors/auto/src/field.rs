//! The adapter between numbers of any type and [`h5zwasm_field`], which codes 32-bit words.
//!
//! The runs of a [`Filler`] are taken out, and become the field's holes. A [`Mapping`] splits each
//! other element into a word, which is predicted and entropy-coded, and low "plain" bits, which are
//! stored as they are. `docs/streams.md` specifies the result as "Coder 6".

use std::arch::wasm32::*;
use std::ops::Range;

use bytemuck::{cast, cast_slice, cast_slice_mut};
use h5zwasm_field::bits::{BitReader, BitWriter, MAX_BITS, ones, padded};
use h5zwasm_field::bytes::{Reader, damaged, put_string};
use h5zwasm_field::holes::{Gaps, between};
use h5zwasm_field::rows::Rows;
use h5zwasm_predict::{Word, with_word};
use h5zwasm_sdk::{Block, Element, Layout, Result};

use crate::PIECE;
use crate::filler::Filler;
use crate::mapping::{Format, Kind, Mapping};

pub fn encode(block: &Block) -> Result<Vec<u8>> {
    let layout = block.layout();
    with_word!(layout.element.size(), W => Ok(encode_words(block.values::<W>()?, layout)), else Err(damaged()))
}

pub fn decode(stream: &[u8], layout: &Layout) -> Result<Block> {
    let (mut block, is_number) =
        (Block::zeroed(layout), Element::NUMBERS.contains(&layout.element));
    with_word!(if is_number { layout.element.size() } else { 0 }, W => {
        decode_words(Reader(stream), layout, block.values_mut::<W>()?)?;
    }, else return Err(damaged()));
    Ok(block)
}

fn encode_words<W: Word>(elements: &[W], layout: &Layout) -> Vec<u8> {
    let lane = Rows::new(&layout.shape).lane;
    let filler = Filler::find(elements, lane);
    let known = filler.runs.first().map(|_| filler.value);
    let mapping = Mapping::choose(elements, layout.element, known, lane);
    let (format, mut stream) = (Format::new(layout.element, mapping.zeros), Vec::new());
    filler.write(&mut stream);
    mapping.write(&mut stream);

    let (mut words, mut counts) = (vec![0; elements.len()], [0; PIECE]);
    let has_plain = !matches!(mapping.kind, Kind::Linear { plain: 0, .. });
    let mut writer = BitWriter::new(if has_plain { size_of_val(elements) } else { 0 });
    let (mut gaps, mut ranks) = (Gaps::new(&filler.runs), [W::zeroed(); PIECE]);
    for (at, (elements, words)) in
        (0..).step_by(PIECE).zip(elements.chunks(PIECE).zip(words.chunks_mut(PIECE)))
    {
        let gaps = gaps.within(at, elements.len());
        match mapping.kind {
            Kind::Linear { origin, plain } => {
                rank(format, W::wrap(origin), plain, elements, &mut ranks, words);
                if plain > 0 {
                    pack(&mut writer, &ranks[..elements.len()], &[plain; PIECE], 0, gaps);
                }
            }
            Kind::Fixed { exponent } => {
                fix(format, exponent, elements, words, &mut counts);
                pack(&mut writer, elements, &counts, mapping.zeros, gaps);
            }
        }
    }
    put_string(&mut stream, &writer.finish());
    stream.extend(h5zwasm_field::encode(words, &layout.shape, &filler.runs));
    stream
}

fn decode_words<W: Word>(mut reader: Reader, layout: &Layout, elements: &mut [W]) -> Result<()> {
    let filler = Filler::<W>::read(&mut reader, elements.len())?;
    let Mapping { zeros, kind } = Mapping::read(&mut reader, layout.element)?;
    let (format, plain) = (Format::new(layout.element, zeros), padded(reader.string()?));
    let (mut bits, mut counts, mut gaps) =
        (BitReader::new(&plain), [0; PIECE], Gaps::new(&filler.runs));
    h5zwasm_field::decode(reader, &layout.shape, &filler.runs, &mut |at, words| {
        for (at, words) in (at..).step_by(PIECE).zip(words.chunks(PIECE)) {
            let (out, gaps) = (&mut elements[at..][..words.len()], gaps.within(at, words.len()));
            match kind {
                Kind::Linear { origin, plain } => {
                    narrow(words, plain, out);
                    if plain > 0 {
                        unpack(&mut bits, out, &[plain; PIECE], 0, gaps);
                    }
                    if origin > 0 || !format.is_own_rank() {
                        unrank(format, W::wrap(origin), out);
                    }
                }
                Kind::Fixed { exponent } => {
                    unfix(format, exponent, words, out, &mut counts);
                    unpack(&mut bits, out, &counts, zeros, gaps);
                }
            }
            gaps.iter().for_each(|gap| out[gap.clone()].fill(filler.value));
        }
    })?;
    bits.finish()
}

/// Packs the plain bits of each number outside the gaps: `counts` of them, from bit `zeros` on.
#[inline(never)]
fn pack<W: Word>(
    target: &mut BitWriter,
    numbers: &[W],
    counts: &[u32],
    zeros: u32,
    gaps: &[Range<usize>],
) {
    // A local writer can live in registers.
    let mut writer = std::mem::take(target);
    for run in between(gaps, numbers.len()) {
        for (number, mut bits) in numbers[run.clone()].iter().zip(counts[run].iter().copied()) {
            let mut number = (*number).into() >> zeros & ones(bits);
            if W::BITS > MAX_BITS && bits > MAX_BITS {
                writer.put(number & ones(32), 32);
                (number, bits) = (number >> 32, bits - 32);
            }
            writer.put(number, bits);
        }
    }
    *target = writer;
}

/// Adds to each number what [`pack`] took of it.
#[inline(never)]
fn unpack<W: Word>(
    source: &mut BitReader,
    numbers: &mut [W],
    counts: &[u32],
    zeros: u32,
    gaps: &[Range<usize>],
) {
    let mut reader = *source;
    for run in between(gaps, numbers.len()) {
        let (mut numbers, mut counts) = (&mut numbers[run.clone()], &counts[run]);
        if size_of::<W>() == 4 {
            let done = unpack_fours(&mut reader, cast_slice_mut(numbers), counts, zeros);
            (numbers, counts) = (&mut numbers[done..], &counts[done..]);
        }
        for (number, &bits) in numbers.iter_mut().zip(counts) {
            let low = match W::BITS > MAX_BITS && bits > MAX_BITS {
                true => reader.take(32) | reader.take(bits - 32) << 32,
                false => reader.take(bits),
            };
            *number = number.plus(W::wrap(low) << zeros);
        }
    }
    *source = reader;
}

/// [`unpack`] for four numbers at a time, with one load if their bits fit it. Returns how many
/// numbers it has done.
#[inline(always)]
fn unpack_fours(reader: &mut BitReader, numbers: &mut [u32], counts: &[u32], zeros: u32) -> usize {
    let fours = numbers.as_chunks_mut::<4>().0;
    for (numbers, counts) in fours.iter_mut().zip(counts.as_chunks::<4>().0) {
        let (half, bits) = (counts[0] + counts[1], reader.peek());
        let all = half + counts[2] + counts[3];
        let fields = if all <= MAX_BITS {
            reader.skip(all);
            let upper = bits >> half;
            [bits, bits >> counts[0], upper, upper >> counts[2]]
        } else {
            [
                reader.take(counts[0]),
                reader.take(counts[1]),
                reader.take(counts[2]),
                reader.take(counts[3]),
            ]
        };
        for ((number, field), count) in numbers.iter_mut().zip(fields).zip(counts) {
            *number = number.plus((field as u32 & (1_u32.wrapping_shl(*count) - 1)) << zeros);
        }
    }
    4 * fours.len()
}

// The loops below are functions of their own so that the compiler knows that their slices don't
// overlap, and vectorizes them.

#[inline(never)]
fn rank<W: Word>(
    format: Format,
    origin: W,
    plain: u32,
    elements: &[W],
    ranks: &mut [W],
    words: &mut [u32],
) {
    ranks.iter_mut().zip(elements).for_each(|(rank, it)| *rank = format.rank(*it).minus(origin));
    let plain = if W::BITS > 32 { plain } else { 0 };
    words.iter_mut().zip(ranks).for_each(|(word, rank)| *word = (*rank >> plain).into() as u32);
}

#[inline(never)]
fn unrank<W: Word>(format: Format, origin: W, ranks: &mut [W]) {
    ranks.iter_mut().for_each(|it| *it = format.unrank(it.plus(origin)));
}

/// Converts 32-bit words to the width of `W`. A 64-bit `W` gets room for `plain` bits below.
#[inline(never)]
fn narrow<W: Word>(words: &[u32], plain: u32, out: &mut [W]) {
    let halves = |a, b| u16x8_shuffle::<0, 2, 4, 6, 8, 10, 12, 14>(a, b);
    let done = if W::BITS < 32 { words.len() / 16 * 16 } else { 0 };
    let groups = cast_slice::<_, [[u32; 4]; 4]>(&words[..done]).iter();
    for (out, group) in out.as_chunks_mut::<16>().0.iter_mut().zip(groups) {
        let [a, b, c, d] = group.map(cast);
        let both = [halves(a, b), halves(c, d)];
        let [low, high] = both.map(|it| v128_and(it, u16x8_splat(0xff)));
        let bytes = [u8x16_narrow_i16x8(low, high)];
        out.copy_from_slice(cast_slice(if W::BITS == 8 { &bytes[..] } else { &both }));
    }
    let plain = if W::BITS > 32 { plain } else { 0 };
    for (it, word) in out[done..].iter_mut().zip(&words[done..]) {
        *it = W::wrap((*word).into()) << plain;
    }
}

#[inline(never)]
fn fix<W: Word>(
    format: Format,
    exponent: u32,
    elements: &[W],
    words: &mut [u32],
    counts: &mut [u32],
) {
    for ((word, count), element) in words.iter_mut().zip(counts).zip(elements) {
        (*word, *count) = format.fix(*element, exponent);
    }
}

#[inline(never)]
fn unfix<W: Word>(format: Format, exponent: u32, words: &[u32], out: &mut [W], counts: &mut [u32]) {
    for ((element, count), word) in out.iter_mut().zip(counts).zip(words) {
        (*element, *count) = format.unfix(*word, exponent);
    }
}
