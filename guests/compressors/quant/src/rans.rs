//! Level 2's entropy coder: range asymmetric numeral systems (rANS), with a table for each context.
//!
//! The tables are static: they are counted over the whole block, and stored with it. A small number
//! is its own token. A larger one has a token for its length and its second bit, and its other
//! "plain" bits are stored as they are. The stream format fixes the constants here.

use h5zwasm_sdk::Result;

use crate::bytes::{Reader, damaged, put_number};

/// The most contexts that a stream may have tables for. The model uses the first 71. In memory,
/// contexts and tokens both have 128 places, so that a mask can replace a bounds check.
pub const CONTEXTS: usize = 80;
/// The numbers below this are their own tokens.
const SMALL: u32 = 16;
/// The number of tokens: the [`SMALL`] ones, and two for each length from 5 to 32 bits.
const TOKENS: usize = 72;
/// The base-2 logarithm of the sum of a context's frequencies. More would fit rare tokens better,
/// but the decoder has a byte for each slot of each context, which should stay in the cache.
const PRECISION: u32 = 12;
const TOTAL: u32 = 1 << PRECISION;
/// The least state. One that falls below takes in 16 bits, so a state fits a u32, and a step needs
/// at most one read.
const LOW: u32 = 1 << 16;

/// The least number of a token, and how many plain bits it has.
const fn meaning(token: u32) -> (u32, u32) {
    if token < SMALL {
        return (token, 0);
    }
    let bits = (token - SMALL) / 2 + 3;
    ((2 | token & 1) << bits, bits)
}

/// A count in one byte: exact up to 7, and then with four steps to each doubling.
fn rough(count: u32) -> u8 {
    let shift = (count | 4).ilog2() - 2;
    (4 * shift + ((count + (1 << shift >> 1)) >> shift)) as u8
}

/// Normalizes counts from [`rough`] to frequencies that add up to [`TOTAL`]. Each token that occurs
/// gets at least 1.
fn frequencies(counts: &[u8]) -> Option<Vec<u32>> {
    let count = |&code: &u8| {
        if code < 8 { code.into() } else { u64::from(4 | code & 3) << (code.min(127) / 4 - 1) }
    };
    let total: u64 = counts.iter().map(count).sum();
    let spare = u64::from(TOTAL) - counts.iter().filter(|code| **code > 0).count() as u64;
    let share =
        |code| Some((count(code) * spare).checked_div(total)? as u32 + u32::from(*code > 0));
    let mut frequencies: Vec<u32> = counts.iter().map(share).collect::<Option<_>>()?;
    let rest = TOTAL - frequencies.iter().sum::<u32>();
    *frequencies.iter_mut().max()? += rest;
    Some(frequencies)
}

/// Each token's start in the high half, and its frequency in the low one.
fn spans(frequencies: &[u32]) -> impl Iterator<Item = u32> {
    frequencies.iter().scan(0, |start, frequency| {
        Some(std::mem::replace(start, *start + frequency) << 16 | frequency)
    })
}

/// Collects a block's numbers, and codes them at the end, once their counts are known.
pub struct Encoder {
    /// For each number, 128 times its context plus its token.
    symbols: Vec<u16>,
    plain: Vec<u8>,
    pending: u64,
    pending_bits: u32,
}

impl Encoder {
    pub fn new(count: usize) -> Self {
        Self { symbols: Vec::with_capacity(count), plain: Vec::new(), pending: 0, pending_bits: 0 }
    }

    /// Adds numbers, each in its context.
    pub fn extend(&mut self, numbers: &[u32], contexts: &[u32]) {
        // A float's exponent and first bit are the token, which SIMD can get at in no other way.
        let token = |number: u32| {
            let top = if number < 1 << 24 { number } else { number & !0xff };
            if number < SMALL {
                number
            } else {
                (((top >> 1) as i32 as f32).to_bits() >> 22) - 2 * 130 + SMALL
            }
        };
        let pairs = numbers.iter().zip(contexts);
        self.symbols.extend(pairs.map(|(number, context)| (context << 7 | token(*number)) as u16));
        if numbers.iter().fold(0, |any, number| any | number) < SMALL {
            return;
        }
        let (mut len, mut pending, mut pending_bits) =
            (self.plain.len(), self.pending, self.pending_bits);
        self.plain.resize(len + 4 * numbers.len() + 8, 0);
        for &number in numbers {
            let bits = if number < SMALL { 0 } else { number.ilog2() - 1 };
            pending |= u64::from(number & ((1 << bits) - 1)) << pending_bits;
            pending_bits += bits;
            self.plain[len..][..8].copy_from_slice(&pending.to_le_bytes());
            len += pending_bits as usize / 8;
            pending >>= pending_bits & !7;
            pending_bits &= 7;
        }
        self.plain.truncate(len);
        (self.pending, self.pending_bits) = (pending, pending_bits);
    }

    pub fn finish(mut self, out: &mut Vec<u8>) {
        // The table holds each symbol's count at first, and later its span.
        let mut table = vec![0_u32; 1 << 14];
        let table: &mut [u32; 1 << 14] =
            table.as_mut_slice().try_into().expect("it has that length");
        self.symbols.iter().for_each(|symbol| table[usize::from(symbol & 0x3fff)] += 1);
        let contexts = table
            .chunks(128)
            .rposition(|row| row.iter().any(|count| *count > 0))
            .map_or(0, |it| it + 1);
        out.push(contexts as u8);
        for row in table.chunks_mut(128).take(contexts) {
            let used = row.iter().rposition(|count| *count > 0).map_or(0, |it| it + 1);
            let counts: Vec<u8> = row[..used].iter().map(|count| rough(*count)).collect();
            out.push(used as u8);
            out.extend(&counts);
            row.iter_mut()
                .zip(spans(&frequencies(&counts).unwrap_or_default()))
                .for_each(|(it, span)| *it = span);
        }
        self.plain.push(self.pending as u8);
        put_number(out, self.plain.len());
        out.extend(self.plain);

        // Two states take turns, so that a CPU can work on both. rANS is written back to front.
        let mut words = vec![0_u16; self.symbols.len() + 1];
        let (mut at, mut state, mut other) = (words.len(), LOW, LOW);
        for symbol in self.symbols.iter().rev() {
            let span = table[usize::from(symbol & 0x3fff)];
            let (start, frequency) = (span >> 16, (span & 0xffff).max(1));
            let is_full = other >> (32 - PRECISION) >= frequency;
            words[at - 1] = other as u16;
            at -= usize::from(is_full);
            let kept = other >> (16 * u32::from(is_full));
            (state, other) = (kept + start + kept / frequency * (TOTAL - frequency), state);
        }
        out.extend([state, other].map(u32::to_le_bytes).as_flattened());
        out.extend_from_slice(bytemuck::cast_slice(&words[at..]));
    }
}

/// What a decoder looks up. It is kept apart, so that the decoder itself can live in registers.
pub struct Tables {
    /// For each context and each slot, the token.
    tokens: Box<[u8; 128 << PRECISION]>,
    spans: Box<[u32; 1 << 14]>,
    /// The plain bits. They and `words` have some zeros at their end, for reads that run over.
    plain: Vec<u8>,
    words: Vec<u16>,
}

/// The two interleaved rANS states, and the read positions in the words and the plain bits.
#[derive(Clone, Copy)]
pub struct Decoder {
    state: u32,
    other: u32,
    word: usize,
    bit: u64,
}

impl Tables {
    pub fn read(mut reader: Reader) -> Result<(Self, Decoder)> {
        let mut tokens: Box<[u8; 128 << PRECISION]> =
            vec![0; 128 << PRECISION].try_into().map_err(|_| damaged())?;
        let mut all: Box<[u32; 1 << 14]> = vec![0; 1 << 14].try_into().map_err(|_| damaged())?;
        for context in 0..usize::from(reader.byte()?) {
            let used = usize::from(reader.byte()?);
            let counts = reader
                .take(used)
                .ok()
                .filter(|_| used <= TOKENS && context < CONTEXTS)
                .ok_or_else(damaged)?;
            for (token, span) in spans(&frequencies(counts).unwrap_or_default()).enumerate() {
                all[context << 7 | token] = span;
                tokens[context << PRECISION..][(span >> 16) as usize..][..(span & 0xffff) as usize]
                    .fill(token as u8);
            }
        }
        let plain_len = reader.number()?;
        let plain = reader.take(plain_len)?;
        let [state, other] = [reader.array()?, reader.array()?].map(u32::from_le_bytes);
        let words =
            reader.0.as_chunks().0.iter().copied().map(u16::from_le_bytes).chain([0]).collect();
        Ok((
            Self { tokens, spans: all, plain: [plain, &[0; 8]].concat(), words },
            Decoder { state, other, word: 0, bit: 0 },
        ))
    }
}

/// For each token, its least number and its count of plain bits.
static MEANINGS: [(u32, u32); 128] = {
    let (mut all, mut token) = ([(0, 0); 128], 0);
    while token < TOKENS {
        all[token] = meaning(token as u32);
        token += 1;
    }
    all
};

impl Decoder {
    #[inline(always)]
    pub fn next(&mut self, tables: &Tables, context: u32) -> u32 {
        let token = self.token(tables, context);
        self.number(tables, token)
    }

    #[inline(always)]
    fn token(&mut self, tables: &Tables, context: u32) -> u32 {
        let (context, slot) = (context as usize & 127, self.state & (TOTAL - 1));
        let token = tables.tokens[context << PRECISION | slot as usize] & 127;
        let span = tables.spans[context << 7 | usize::from(token)];
        let state = (span & 0xffff)
            .wrapping_mul(self.state >> PRECISION)
            .wrapping_add(slot.wrapping_sub(span >> 16));
        let (is_low, word) = (state < LOW, tables.words[self.word.min(tables.words.len() - 1)]);
        self.word += usize::from(is_low);
        let state = std::hint::select_unpredictable(is_low, state << 16 | u32::from(word), state);
        (self.state, self.other) = (self.other, state);
        token.into()
    }

    #[inline(always)]
    fn number(&mut self, tables: &Tables, token: u32) -> u32 {
        let (least, bits) = MEANINGS[token as usize & 127];
        // Past the end of a damaged stream there are zeros.
        let bytes = tables.plain.get((self.bit / 8) as usize..).and_then(<[u8]>::first_chunk);
        let plain = bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes)) >> (self.bit % 8);
        self.bit += u64::from(bits);
        least | plain as u32 & ((1 << bits) - 1)
    }
}
