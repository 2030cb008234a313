//! An entropy coder for signed numbers whose magnitude drifts, such as prediction errors.
//!
//! The numbers are zigzagged and cut into groups of 32. Each group has a class, which tells how
//! large its numbers are, much as the parameter of a Rice code does. Their low "plain" bits are
//! noise, and are stored as they are. What lies above is a digit of 2 or 4 bits, whose greatest
//! value is an escape for outliers. A byte of digits goes through `tans` as one symbol. That makes
//! few symbols, and leaves all else to SIMD.
//!
//! `docs/streams.md` specifies this under "Lists". It fixes the constants down to `MAX_PLAIN`.

use std::arch::wasm32::*;

use bytemuck::{cast, cast_mut, cast_slice_mut, pod_read_unaligned};
use h5zwasm_predict::Word;
use h5zwasm_sdk::Result;

use crate::SLACK;
use crate::bits::{BitReader, BitWriter, PADDING, ones, padded};
use crate::bytes::{Reader, damaged, put_number, put_string, sound};
use crate::tans::{self, WAYS};

/// The numbers that share a class. The digits of 32 fill one vector at 4 bits each, and their plain
/// bits always make whole bytes.
const GROUP: usize = 32;
/// The first class with digits of 4 bits. Classes 1 and 2 have 2 bits, and class 0 has only zeros.
const FIRST_WIDE: u8 = 3;
/// The last class without plain bits. Each class above it has one more.
const LAST_WHOLE: u8 = 4;
/// The number of tANS tables for digits. Classes from this one on share the last, since their
/// digits are alike once the plain bits are off.
const TABLES: usize = 6;
/// The most plain bits of a number: 25 bits lie within four bytes, wherever they start.
const MAX_PLAIN: usize = 25;
/// The most plain bits for the faster path in 16-bit lanes. Up to 10, each of eight packed numbers
/// lies within two bytes.
const MAX_SHORT: usize = 10;
/// About how many numbers the decoder unpacks ahead. Their 4 KiB fit the L1 cache.
const BATCH: usize = 1024;

fn digit_bits(class: u8) -> u32 {
    if class < FIRST_WIDE { 2 } else { 4 }
}

fn plain_bits(class: u8) -> u32 {
    class.saturating_sub(LAST_WHOLE).into()
}

fn table_of(class: u8) -> usize {
    usize::from(class).min(TABLES)
}

fn total(vectors: [v128; 8]) -> u32 {
    let sums: [u32; 4] = cast(vectors.into_iter().fold(u32x4_splat(0), |a, b| u32x4_add(a, b)));
    sums.into_iter().sum()
}

/// The class that suits the mean of a group. An outlier or two are better left to escape, so each
/// number counts as at most about four times the geometric mean.
///
/// The thresholds are for the sum of all 32, and are the encoder's own choice. From 48 on they keep
/// the mean digit under 3, far from the escape.
fn classify(zigzags: [v128; 8]) -> u8 {
    let zigzags = zigzags.map(|it| u32x4_min(it, u32x4_splat(1 << 30)));
    // The bits of a float are about its logarithm.
    let log = |it| u32x4_shr(f32x4_convert_i32x4(u32x4_add(it, u32x4_splat(1))), GROUP.ilog2());
    let limit = (4.0 * f32::from_bits(total(zigzags.map(log)))) as u32;
    match total(zigzags.map(|it| u32x4_min(it, u32x4_splat(limit.min(1 << 26))))) {
        0 => 0,
        1..8 => 1,
        8..22 => 2,
        22..48 => FIRST_WIDE,
        sum => LAST_WHOLE + (sum / 48).ilog2() as u8,
    }
}

/// Appends the coded numbers, but not their count.
#[inline(never)]
pub fn encode(out: &mut Vec<u8>, mut numbers: Vec<u32>) {
    numbers.resize(numbers.len().next_multiple_of(GROUP), 0);
    let groups = numbers.as_chunks_mut::<GROUP>().0;
    let classify = |group: &mut [u32; GROUP]| {
        *group = group.map(Word::zigzag);
        classify(cast(*group))
    };
    let classes: Vec<u8> = groups.iter_mut().map(classify).collect();
    let (lens, plain_len) = lengths(&classes);
    let (mut digits, mut escapes) = (lens.map(Vec::with_capacity), Vec::new());
    let mut plain = BitWriter::new(plain_len);
    for (group, &class) in groups.iter().zip(&classes).filter(|(_, class)| **class > 0) {
        let (bits, escape) = (plain_bits(class), ones(digit_bits(class)) as u32);
        let tops = cast::<_, [v128; 8]>(*group)
            .map(|it| u32x4_min(u32x4_shr(it, bits), u32x4_splat(escape)));
        let tops = cast::<_, [[v128; 4]; 2]>(tops).map(narrow);
        each_escape(tops, escape as u8, |at| escapes.push((group[at] >> bits) - escape + 1));
        if class < FIRST_WIDE {
            let bytes: [u8; 16] = cast(join([join(tops, 2); 2], 4));
            digits[table_of(class)].extend_from_slice(&bytes[..8]);
        } else {
            digits[table_of(class)].extend_from_slice(&cast::<_, [u8; 16]>(join(tops, 4)));
        }
        if bits > 0 {
            plain.put_all(group, bits);
        }
    }

    tans::encode(out, &classes, 8);
    (0..).zip(&digits).for_each(|(class, digits)| tans::encode(out, digits, digit_bits(class)));
    out.extend(plain.finish());
    put_number(out, escapes.len());
    let widths: Vec<u8> = escapes.iter().map(|escape| escape.ilog2() as u8).collect();
    tans::encode(out, &widths, 8);
    let mut rests = BitWriter::new(4 * escapes.len());
    for (escape, width) in escapes.into_iter().zip(widths) {
        rests.put(u64::from(escape) & ones(width.into()), width.into());
    }
    put_string(out, &rests.finish());
}

/// How many bytes of digits each table has, and how many bytes the plain bits take.
fn lengths(classes: &[u8]) -> ([usize; TABLES + 1], usize) {
    let (mut counts, mut lens, mut plain) = ([0_usize; 256], [0; TABLES + 1], 0_usize);
    classes.iter().for_each(|class| counts[usize::from(*class)] += 1);
    for (class, count) in (0..=u8::MAX).zip(counts).skip(1) {
        lens[table_of(class)] += count * GROUP / 8 * digit_bits(class) as usize;
        plain += count * GROUP / 8 * plain_bits(class) as usize;
    }
    (lens, plain)
}

/// Packs each pair of bytes, which hold `bits` bits each, into one byte.
#[inline(always)]
fn join(bytes: [v128; 2], bits: u32) -> v128 {
    let [low, high] = bytes.map(|it| v128_or(it, u16x8_shr(it, 8 - bits)));
    u8x16_shuffle::<0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30>(low, high)
}

/// Undoes [`join`].
#[inline(always)]
fn part(bytes: v128, bits: u32) -> [v128; 2] {
    let [low, high] =
        [bytes, u16x8_shr(bytes, bits)].map(|it| v128_and(it, u8x16_splat(ones(bits) as u8)));
    [
        u8x16_shuffle::<0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23>(low, high),
        u8x16_shuffle::<8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31>(low, high),
    ]
}

/// Calls `visit` with the place of each digit of a group that is the escape.
#[inline(always)]
fn each_escape(digits: [v128; 2], escape: u8, mut visit: impl FnMut(usize)) {
    let [low, high] = digits.map(|it| u32::from(u8x16_bitmask(u8x16_eq(it, u8x16_splat(escape)))));
    let mut places = low | high << 16;
    while places != 0 {
        visit(places.trailing_zeros() as usize % GROUP);
        places &= places - 1;
    }
}

/// Sixteen small words as bytes. The compiler would turn narrowing instructions into scalar code.
#[inline(always)]
fn narrow([a, b, c, d]: [v128; 4]) -> v128 {
    let all = v128_or(v128_or(a, u32x4_shl(b, 8)), v128_or(u32x4_shl(c, 16), u32x4_shl(d, 24)));
    u8x16_shuffle::<0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15>(all, all)
}

/// Sixteen signed bytes as words.
#[inline(always)]
fn widen(bytes: v128) -> [v128; 4] {
    let [low, high] = [i16x8_extend_low_i8x16(bytes), i16x8_extend_high_i8x16(bytes)];
    cast([low, high].map(|it| [i32x4_extend_low_i16x8(it), i32x4_extend_high_i16x8(it)]))
}

/// For each count of plain bits, and each half of eight numbers: which bytes each number takes, and
/// the factor that moves its bits to the top. The second half starts at half as many bytes.
static UNPACKING: [[[[u32; 4]; 2]; 2]; MAX_PLAIN + 1] = {
    let (mut all, mut index) = ([[[[0; 4]; 2]; 2]; MAX_PLAIN + 1], 8);
    while index < 8 * all.len() {
        let (bits, half, lane) = (index / 8, index / 4 % 2, index % 4);
        let start = index % 8 * bits - half * (bits / 2 * 8);
        all[bits][half][0][lane] = 0x0302_0100 + 0x0101_0101 * (start / 8) as u32;
        all[bits][half][1][lane] = 1 << (32 - bits - start % 8);
        index += 1;
    }
    all
};

/// Like [`UNPACKING`], for eight numbers in lanes of 16 bits.
static SHORT_UNPACKING: [[[u16; 8]; 2]; MAX_SHORT + 1] = {
    let (mut all, mut index) = ([[[0; 8]; 2]; MAX_SHORT + 1], 8);
    while index < 8 * all.len() {
        let (bits, lane) = (index / 8, index % 8);
        all[bits][0][lane] = 0x0100 + 0x0101 * (lane * bits / 8) as u16;
        all[bits][1][lane] = 1 << (16 - bits - lane * bits % 8);
        index += 1;
    }
    all
};

/// The numbers of a group, from their digits and at most [`MAX_SHORT`] plain bits each.
#[inline(always)]
fn complete_short(digits: [v128; 2], plain: &[u8; PADDING], bits: u32) -> [[u32; 4]; 8] {
    let len = (bits as usize).min(MAX_SHORT);
    let ([bytes, factors], mut out): ([v128; 2], _) =
        (cast(SHORT_UNPACKING[len]), [[u32x4_splat(0); 2]; 4]);
    let tops: [v128; 4] =
        cast(digits.map(|it| [u16x8_extend_low_u8x16(it), u16x8_extend_high_u8x16(it)]));
    for (index, (out, top)) in out.iter_mut().zip(tops).enumerate() {
        let low = i8x16_swizzle(pod_read_unaligned(&plain[index * len..][..16]), bytes);
        let zigzags = v128_or(u16x8_shl(top, bits), u16x8_shr(u16x8_mul(low, factors), 16 - bits));
        let numbers = v128_xor(u16x8_shr(zigzags, 1), i16x8_shr(i16x8_shl(zigzags, 15), 15));
        *out = [i32x4_extend_low_i16x8(numbers), i32x4_extend_high_i16x8(numbers)];
    }
    cast(out)
}

/// Like [`complete_short`], for up to [`MAX_PLAIN`] plain bits.
#[inline(always)]
fn complete_long(digits: [v128; 2], plain: &[u8; PADDING], bits: u32) -> [[u32; 4]; 8] {
    let (len, mut out) = ((bits as usize).min(MAX_PLAIN), cast::<_, [v128; 8]>(digits.map(widen)));
    for (index, top) in out.iter_mut().enumerate() {
        let [bytes, factors] = cast(UNPACKING[len][index % 2]);
        let low = i8x16_swizzle(pod_read_unaligned(&plain[index * len / 2..][..16]), bytes);
        let low = u32x4_shr(u32x4_mul(low, factors), 32 - bits);
        let (size, sign) = (u32x4_shr(low, 1), i32x4_shr(i32x4_shl(low, 31), 31));
        *top = v128_xor(v128_or(u32x4_shl(*top, bits - 1), size), sign);
    }
    cast(out)
}

/// Undoes [`encode`], and hands out the numbers in order.
pub struct Decoder {
    classes: std::vec::IntoIter<u8>,
    digits: Vec<u8>,
    /// Where each table's next digits are.
    cursors: [usize; TABLES + 1],
    plain: Vec<u8>,
    plain_at: usize,
    escapes: Vec<u32>,
    /// How many digits have asked for one of the `escapes`.
    escaped: usize,
    ready: Vec<u32>,
    unread: std::ops::Range<usize>,
}

fn decode_bytes(reader: &mut Reader, count: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; count.next_multiple_of(WAYS)];
    tans::decode(reader, cast_slice_mut(&mut bytes))?;
    bytes.truncate(count);
    Ok(bytes)
}

impl Decoder {
    /// Reads what [`encode`] made of `count` numbers.
    pub fn new(reader: &mut Reader, count: usize) -> Result<Self> {
        let classes = decode_bytes(reader, count.div_ceil(GROUP))?;
        if plain_bits(classes.iter().copied().max().unwrap_or(0)) as usize > MAX_PLAIN {
            return Err(damaged());
        }
        let (lens, plain_len) = lengths(&classes);
        let mut digits = vec![0; lens.iter().sum::<usize>() + GROUP];
        let (mut cursors, mut at) = ([0; TABLES + 1], 0);
        for (cursor, len) in cursors.iter_mut().zip(lens) {
            tans::decode(reader, cast_slice_mut(&mut digits[at..][..len]))?;
            (*cursor, at) = (at, at + len);
        }
        let plain = padded(reader.take(plain_len)?);
        let escapes = Some(reader.number()?).filter(|it| *it <= count).ok_or_else(damaged)?;
        let (widths, rests) = (decode_bytes(reader, escapes)?, padded(reader.string()?));
        let mut rests = BitReader::new(&rests);
        let escape = |width: u8| ones(u32::from(width % 32)) + rests.take(u32::from(width % 32));
        let escapes: Vec<_> = widths.into_iter().map(escape).map(|it| it as u32).collect();
        rests.finish()?;
        Ok(Self {
            classes: classes.into_iter(),
            digits,
            cursors,
            plain,
            plain_at: 0,
            escapes,
            escaped: 0,
            ready: vec![0; SLACK],
            unread: 0..0,
        })
    }

    /// The next `count` numbers, followed by a few of no meaning for SIMD loops to run over.
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> &[u32] {
        if self.unread.len() < count {
            self.refill(count);
        }
        self.unread.start += count;
        &self.ready[self.unread.start - count..][..count + SLACK]
    }

    /// Makes sure, once all numbers are taken, that the stream had just the escapes that its digits
    /// asked for.
    pub fn finish(self) -> Result<()> {
        sound(self.escaped == self.escapes.len())
    }

    #[inline(never)]
    fn refill(&mut self, count: usize) {
        let (mut ready, kept) = (std::mem::take(&mut self.ready), self.unread.len());
        let end = kept + (count * (BATCH / count).max(1) - kept).next_multiple_of(GROUP);
        ready.copy_within(self.unread.clone(), 0);
        ready.resize(ready.len().max(end + SLACK), 0);
        ready[kept..end].as_chunks_mut().0.iter_mut().for_each(|group| self.group(group));
        (self.ready, self.unread) = (ready, 0..end);
    }

    #[inline(always)]
    fn group(&mut self, out: &mut [u32; GROUP]) {
        let class = self.classes.next().unwrap_or(0);
        let (bits, cursor) = (plain_bits(class), &mut self.cursors[table_of(class)]);
        let bytes: v128 = pod_read_unaligned(&self.digits[*cursor..][..16]);
        let (digits, escape);
        if class < FIRST_WIDE {
            // Class 0 goes this way too, which spares a branch that no CPU could foresee.
            let bytes = v128_and(bytes, i8x16_splat(-i8::from(class > 0)));
            *cursor += 8 * usize::from(class > 0);
            (digits, escape) = (part(part(bytes, 4)[0], 2), 3);
        } else {
            *cursor += 16;
            (digits, escape) = (part(bytes, 4), 15);
        }

        let vectors: &mut [[u32; 4]; 8] = cast_mut(out);
        if bits == 0 {
            let unzigzag = i8x16(0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5, -6, 6, -7, 7, -8);
            *vectors = cast(digits.map(|it| widen(i8x16_swizzle(unzigzag, it))));
        } else {
            let plain = self.plain[self.plain_at..].first_chunk().unwrap_or(&[0; PADDING]);
            self.plain_at += GROUP / 8 * bits as usize;
            if bits as usize <= MAX_SHORT {
                *vectors = complete_short(digits, plain, bits);
            } else {
                *vectors = complete_long(digits, plain, bits);
            }
        }
        each_escape(digits, escape, |at| {
            let rest = self.escapes.get(self.escaped).unwrap_or(&0);
            out[at] = out[at].zigzag().plus(rest << bits).unzigzag();
            self.escaped += 1;
        });
    }
}
