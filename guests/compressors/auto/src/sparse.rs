//! Blocks that hold one value nearly everywhere, such as a detector's frames in the dark.
//!
//! Only the other values are stored, with the gaps between them. Gaps between random events have a
//! geometric distribution, for which a Golomb-Rice code is nearly the best, and needs no table.

use h5zwasm_field::bits::{BitReader, BitWriter, ones, padded};
use h5zwasm_field::bytes::{Reader, put_number, put_string, sound};
use h5zwasm_field::holes::runs;
use h5zwasm_predict::{Word, spread, with_word};
use h5zwasm_sdk::{Block, Element, Layout, Result};

/// At most one element in so many may have another value. The decoder allows one in two.
const MIN_GAP: usize = 24;
const SAMPLES: usize = 256;
/// In place of the parameter of a Rice code, it says that the gaps are a stream of their own.
const NESTED: u8 = 255;

/// A sparse block's stream.
pub struct Sparse {
    pub stream: Vec<u8>,
    /// Whether its places have shown no pattern, which another coder could make more of.
    pub is_random: bool,
}

pub fn encode(block: &Block, code: &dyn Fn(Block) -> Result<Vec<u8>>) -> Result<Option<Sparse>> {
    let element = block.layout().element;
    let found = with_word!(element.size(), W => split(block.values::<W>()?), else None);
    let Some((mut stream, gaps, others)) = found else { return Ok(None) };
    put_number(&mut stream, gaps.len());
    if gaps.is_empty() {
        return Ok(Some(Sparse { stream, is_random: true }));
    }
    let (low, rice) = rice(&gaps);
    let nested = code(Block::from_values([gaps.len()], &gaps)?)?;
    // The nested stream has tables, so it is the longer one unless there is a pattern.
    let is_random = 20 * rice.len() <= 21 * nested.len();
    let (low, bytes) = if rice.len() <= nested.len() { (low, rice) } else { (NESTED, nested) };
    stream.push(low);
    put_string(&mut stream, &bytes);
    stream.extend(code(Block::from_bytes(&Layout { element, shape: vec![gaps.len()] }, others)?)?);
    Ok(Some(Sparse { stream, is_random }))
}

/// The usual value as it is stored, the gap before each other one, and the bytes of those.
fn split<W: Word>(words: &[W]) -> Option<(Vec<u8>, Vec<u32>, Vec<u8>)> {
    let sample = || spread(SAMPLES, words.len()).map(|at| words[at]);
    let is_usual = |value: &W| sample().filter(|it| it != value).count() <= 2 * SAMPLES / MIN_GAP;
    let usual = sample().take(3).find(is_usual)?;
    let (mut gaps, mut others, mut gap, mut end) = (Vec::new(), Vec::new(), 0, 0);
    for run in runs(words, usual).chain(std::iter::once(words.len()..words.len())) {
        for other in &words[end..run.start] {
            gaps.push(std::mem::take(&mut gap));
            others.push(*other);
        }
        if others.len() > words.len() / MIN_GAP {
            return None;
        }
        (gap, end) = (run.len() as u32, run.end);
    }
    let (mut head, len) =
        (Vec::new(), (u64::BITS - Into::<u64>::into(usual).leading_zeros()).div_ceil(8));
    put_string(&mut head, &bytemuck::bytes_of(&usual)[..len as usize]);
    Some((head, gaps, bytemuck::cast_slice(&others).into()))
}

/// The best count of low bits, and the gaps with the rest of each in unary.
fn rice(gaps: &[u32]) -> (u8, Vec<u8>) {
    let mean = gaps.iter().sum::<u32>() / gaps.len() as u32;
    let bits = |low: u32| gaps.iter().map(|gap| u64::from((gap >> low) + 1 + low)).sum::<u64>();
    let most = (mean | 1).ilog2();
    let low =
        [most.saturating_sub(1), most].into_iter().min_by_key(|low| bits(*low)).unwrap_or(most);
    let mut writer = BitWriter::new(bits(low).div_ceil(8) as usize);
    for gap in gaps {
        (0..gap >> low >> 4).for_each(|_| writer.put(0, 16));
        let zeros = gap >> low & 15;
        writer.put((2 * (u64::from(*gap) & ones(low)) + 1) << zeros, zeros + 1 + low);
    }
    (low as u8, writer.finish())
}

pub fn decode(
    output: &Layout,
    stream: &[u8],
    decode: &dyn Fn(&Layout, &[u8]) -> Result<Block>,
) -> Result<Block> {
    let (mut reader, size) = (Reader(stream), output.element.size());
    let (usual, count) = (reader.string()?, reader.number()?);
    sound(count <= output.count() / 2 && usual.len() <= size)?;
    let mut block = Block::zeroed(output);
    let (gaps, others) = match count {
        0 => reader.finish().map(|()| (Vec::new(), Vec::new()))?,
        _ => {
            let (low, bytes) = (reader.byte()?, reader.string()?);
            let gaps = match low {
                NESTED => decode(&Layout { element: Element::U32, shape: vec![count] }, bytes)?
                    .values()?
                    .to_vec(),
                _ => unrice(bytes, low.into(), count)?,
            };
            (
                gaps,
                decode(&Layout { element: output.element, shape: vec![count] }, reader.0)?
                    .into_bytes(),
            )
        }
    };
    with_word!(size, W => {
        let (words, mut end) = (block.values_mut::<W>()?, 0_usize);
        if !usual.is_empty() {
            words.fill(W::wrap(usual.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte))));
        }
        for (gap, other) in gaps.iter().zip(others.chunks_exact(size_of::<W>())) {
            end = end.saturating_add(*gap as usize).saturating_add(1);
            sound(end <= words.len())?;
            words[end - 1] = bytemuck::pod_read_unaligned(other);
        }
    }, else sound(false)?);
    Ok(block)
}

fn unrice(bytes: &[u8], low: u32, count: usize) -> Result<Vec<u32>> {
    sound(low < 31)?;
    let (padded, mut gaps, mut spare) = (padded(bytes), Vec::with_capacity(count), bytes.len());
    let mut reader = BitReader::new(&padded);
    for _ in 0..count {
        let mut high = 0_u32;
        while reader.peek() as u16 == 0 {
            // A damaged stream reads as zeros beyond its end.
            sound(spare >= 2)?;
            (high, spare) = (high.wrapping_add(16), spare - 2);
            reader.skip(16);
        }
        let zeros = reader.peek().trailing_zeros();
        reader.skip(zeros + 1);
        gaps.push(high.wrapping_add(zeros) << low | reader.take(low) as u32);
    }
    reader.finish().map(|()| gaps)
}
