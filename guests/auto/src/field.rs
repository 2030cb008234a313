//! Numbers of any type, through the coder for fields of 32-bit integers.

use h5zwasm_field::bits::{BitReader, BitWriter, MAX_BITS, ones, padded};
use h5zwasm_field::bytes::{Reader, damaged, put_string};
use h5zwasm_field::rows::Rows;
use h5zwasm_predict::{Word, with_word};
use h5zwasm_sdk::{Block, Element, Layout, Result};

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

    let (words, plain): (Vec<u32>, _) = match mapping.kind {
        Kind::Linear { origin, plain } => {
            let rank = |element: &W| format.rank(*element).minus(W::wrap(origin));
            let count = if plain > 0 { elements.len() } else { 0 };
            let open = elements[..count].iter().map(|it| (rank(it), plain));
            (
                elements.iter().map(|it| (rank(it) >> plain).into() as u32).collect(),
                pack(open, &filler.marks),
            )
        }
        Kind::Fixed { exponent } => {
            let (words, open): (_, Vec<_>) =
                elements.iter().map(|it| format.fix(*it, exponent)).unzip();
            (words, pack(elements.iter().map(|it| *it >> mapping.zeros).zip(open), &filler.marks))
        }
    };
    put_string(&mut stream, &plain);
    stream.extend(h5zwasm_field::encode(words, &layout.shape, &filler.marks));
    stream
}

/// The low bits of each number that is not marked.
#[inline(never)]
fn pack<W: Word>(numbers: impl ExactSizeIterator<Item = (W, u32)>, marks: &[bool]) -> Vec<u8> {
    let mut writer = BitWriter::new(numbers.len() * size_of::<W>());
    for (at, (number, bits)) in numbers.enumerate() {
        let mut bits = if marks.get(at) == Some(&true) { 0 } else { bits };
        let mut number = number.into() & ones(bits);
        if W::BITS > MAX_BITS && bits > MAX_BITS {
            writer.put(number & ones(32), 32);
            (number, bits) = (number >> 32, bits - 32);
        }
        writer.put(number, bits);
    }
    writer.finish()
}

/// Adds to each number its count of bits, moved up by `zeros`.
#[inline(never)]
fn unpack<W: Word>(source: &mut BitReader, numbers: &mut [W], counts: &[u32], zeros: u32) {
    let mut reader = *source;
    for (number, &bits) in numbers.iter_mut().zip(counts) {
        let low = match W::BITS > MAX_BITS && bits > MAX_BITS {
            true => reader.take(32) | reader.take(bits - 32) << 32,
            false => reader.take(bits),
        };
        *number = number.plus(W::wrap(low) << zeros);
    }
    *source = reader;
}

fn decode_words<W: Word>(mut reader: Reader, layout: &Layout, elements: &mut [W]) -> Result<()> {
    let filler = Filler::<W>::read(&mut reader, elements.len())?;
    let Mapping { zeros, kind } = Mapping::read(&mut reader, layout.element)?;
    let (format, plain) = (Format::new(layout.element, zeros), padded(reader.string()?));
    let (mut plain, mut counts) = (BitReader::new(&plain), Vec::new());
    let mut add_plain = |at: usize, out: &mut [W], counts: &mut [u32], zeros| {
        let marks = filler.marks.get(at..).unwrap_or_default();
        counts.iter_mut().zip(marks).for_each(|(count, mark)| *count *= u32::from(!mark));
        unpack(&mut plain, out, counts, zeros);
    };
    h5zwasm_field::decode(reader, &layout.shape, &filler.marks, &mut |at, words| {
        let out = &mut elements[at..][..words.len()];
        match kind {
            Kind::Linear { origin, plain: 0 } => unrank(format, W::wrap(origin), words, out),
            Kind::Linear { origin, plain } => {
                counts.resize(words.len(), plain);
                counts.fill(plain);
                out.iter_mut()
                    .zip(words)
                    .for_each(|(it, word)| *it = W::wrap((*word).into()) << plain);
                add_plain(at, out, &mut counts, 0);
                out.iter_mut().for_each(|it| *it = format.unrank(it.plus(W::wrap(origin))));
            }
            Kind::Fixed { exponent } => {
                counts.resize(words.len(), 0);
                unfix(format, exponent, words, out, &mut counts);
                add_plain(at, out, &mut counts, zeros);
            }
        }
    })?;
    filler.runs.iter().for_each(|run| elements[run.clone()].fill(filler.value));
    Ok(())
}

// As functions of their own, these two loops are known not to overlap their slices, and run on SIMD.

#[inline(never)]
fn unrank<W: Word>(format: Format, origin: W, words: &[u32], out: &mut [W]) {
    for (element, word) in out.iter_mut().zip(words) {
        *element = format.unrank(W::wrap((*word).into()).plus(origin));
    }
}

#[inline(never)]
fn unfix<W: Word>(format: Format, exponent: u32, words: &[u32], out: &mut [W], counts: &mut [u32]) {
    for ((element, count), word) in out.iter_mut().zip(counts).zip(words) {
        (*element, *count) = format.unfix(*word, exponent);
    }
}
