//! The entropy coder: range asymmetric numeral systems (rANS), with probabilities that adapt.
//!
//! The encoder and the decoder have one interface, in which each call takes a value and returns
//! it. A decoder ignores what it is given. So the code that walks a stream is written once, and the
//! two sides can't disagree about a context.

use std::arch::wasm32::*;

use bytemuck::cast;
use h5zwasm_field::bits::BitReader;
use h5zwasm_field::bytes::{put_string, sound};
use h5zwasm_predict::Word;
use h5zwasm_sdk::Result;

/// The frequencies of a choice add up to 2 to this power. With 15 they fit signed 16-bit lanes.
const PRECISION: u32 = 15;
const TOTAL: u32 = 1 << PRECISION;
/// A state below this takes in 32 bits. It is far above [`TOTAL`], which keeps likely choices cheap.
const LOW: u64 = 1 << 24;
pub const TOKENS: usize = 16;
/// What one occurrence adds to a token's count. Priors need the fractions.
pub const OCCURRENCE: u32 = 1 << 8;

/// The odds of a yes or no.
#[derive(Clone, Copy, Default)]
pub struct Flag([u16; 2]);

impl Flag {
    /// The counts are halved when they add up to this, so that old ones fade.
    const MEMORY: u16 = 4096;

    /// The frequency of a no, by the Krichevsky-Trofimov estimator.
    #[inline(always)]
    fn split(self) -> u32 {
        let [no, yes] = self.0.map(|count| 2 * u32::from(count) + 1);
        no * TOTAL / (no + yes)
    }

    #[inline(always)]
    fn count(&mut self, value: bool) {
        self.0[usize::from(value)] += 1;
        if self.0[0] + self.0[1] == Self::MEMORY {
            self.0 = self.0.map(|count| count / 2);
        }
    }
}

/// The odds of each token. They are worked out from the counts only now and then.
#[derive(Clone, Copy)]
#[repr(align(128))]
pub struct Tokens {
    /// Where each token's slots start, and last [`TOTAL`].
    starts: [u16; TOKENS + 1],
    /// How many more tokens go by these starts.
    due: u16,
    counts: [u32; TOKENS],
}

impl Tokens {
    /// The counts are halved beyond so many occurrences, as each pass has its own statistics.
    const MEMORY: u32 = 640;

    pub fn new(counts: [u32; TOKENS]) -> Self {
        Self { starts: [TOTAL as u16; TOKENS + 1], due: 0, counts }
    }

    #[inline(always)]
    fn prepare(&mut self) {
        if self.due == 0 {
            self.refresh();
        }
        self.due -= 1;
    }

    #[cold]
    #[inline(never)]
    fn refresh(&mut self) {
        let total: u32 = self.counts.iter().sum();
        let (scale, mut below) = ((u64::from(TOTAL - TOKENS as u32) << 32) / u64::from(total), 0);
        for (token, (start, count)) in (0..).zip(self.starts.iter_mut().zip(self.counts)) {
            *start = token + ((below * scale) >> 32) as u16;
            below += u64::from(count);
        }
        // A young context learns the most from each token.
        self.due = ((total / OCCURRENCE).pow(2) >> 12) as u16 + 1;
        if total > Self::MEMORY * OCCURRENCE {
            self.counts = self.counts.map(|count| count / 2);
        }
    }

    /// The start and the frequency of a token, which is counted.
    #[inline(always)]
    fn take(&mut self, token: u32) -> (u32, u32) {
        let token = token as usize % TOKENS;
        self.counts[token] += OCCURRENCE;
        let start = u32::from(self.starts[token]);
        (start, u32::from(self.starts[token + 1]) - start)
    }

    #[inline(always)]
    fn owner_of(&self, slot: u32) -> u32 {
        let starts: [u16; TOKENS] = *self.starts.first_chunk().expect("there is one more");
        let [low, high] =
            cast::<_, [v128; 2]>(starts).map(|it| i16x8_gt(it, i16x8_splat(slot as i16)));
        // The first start is 0, so the token is the count of the later ones that the slot reaches.
        (u32::from(i8x16_bitmask(i8x16_narrow_i16x8(low, high))) >> 1 | 1 << (TOKENS - 1))
            .trailing_zeros()
    }
}

/// The odds of each length of a whole number.
#[derive(Clone, Copy, Default)]
pub struct Number([Flag; 32]);

pub trait Coder {
    const ENCODES: bool;

    fn flag(&mut self, odds: &mut Flag, value: bool) -> bool;
    fn token(&mut self, odds: &mut Tokens, value: u32) -> u32;
    /// The low `count` bits of a value, up to 32, as they are.
    fn bits(&mut self, count: u32, value: u32) -> u32;

    /// The same for up to 64 bits.
    fn long(&mut self, count: u32, value: u64) -> u64 {
        let low = self.bits(count.min(32), value as u32);
        u64::from(self.bits(count.saturating_sub(32), (value >> 32) as u32)) << 32 | u64::from(low)
    }

    /// A number's length in unary, and then its bits below the highest.
    fn number(&mut self, odds: &mut Number, value: u32) -> u32 {
        let (wanted, mut len) = (u32::BITS - value.leading_zeros(), 0);
        while len < u32::BITS && self.flag(&mut odds.0[len as usize], len < wanted) {
            len += 1;
        }
        len.checked_sub(1).map_or(0, |rest| 1 << rest | self.bits(rest, value))
    }

    fn signed(&mut self, odds: &mut Number, value: i32) -> i32 {
        self.number(odds, (value as u32).zigzag()).unzigzag() as i32
    }
}

/// Collects the choices, since rANS must code them from the last to the first.
#[derive(Default)]
pub struct Encoder {
    /// The start of each in the high half, and its frequency in the low one.
    spans: Vec<u32>,
    plain: Vec<u32>,
    pending: u64,
    pending_bits: u32,
}

impl Coder for Encoder {
    const ENCODES: bool = true;

    #[inline(always)]
    fn flag(&mut self, odds: &mut Flag, value: bool) -> bool {
        let split = odds.split();
        self.spans.push(if value { split << 16 | (TOTAL - split) } else { split });
        odds.count(value);
        value
    }

    #[inline(always)]
    fn token(&mut self, odds: &mut Tokens, value: u32) -> u32 {
        odds.prepare();
        let (start, frequency) = odds.take(value);
        self.spans.push(start << 16 | frequency);
        value
    }

    #[inline(always)]
    fn bits(&mut self, count: u32, value: u32) -> u32 {
        let value = u64::from(value) & ((1 << count) - 1);
        self.pending |= value << self.pending_bits;
        self.pending_bits += count;
        if self.pending_bits >= 32 {
            self.plain.push(self.pending as u32);
            (self.pending, self.pending_bits) = (self.pending >> 32, self.pending_bits - 32);
        }
        value as u32
    }
}

impl Encoder {
    pub fn finish(self) -> Vec<u8> {
        // A start at 0, and not at `LOW`, wastes no bits. The decoder then runs out of words early.
        let (mut state, mut words) = (0_u64, Vec::new());
        for span in self.spans.iter().rev() {
            let (start, frequency) = (u64::from(span >> 16), u64::from(span & 0xffff));
            if state >= frequency << (LOW.ilog2() + 32 - PRECISION) {
                words.push(state as u32);
                state >>= 32;
            }
            state += start + state / frequency * (u64::from(TOTAL) - frequency);
        }
        // The state takes 4 to 7 bytes, so the length of all tells how many.
        let mut code = state.to_le_bytes()[..((state | LOW).ilog2() as usize / 8 + 1)].to_vec();
        code.extend(words.iter().rev().flat_map(|word| word.to_le_bytes()));
        let mut stream = Vec::with_capacity(code.len() + 4 * self.plain.len() + 16);
        put_string(&mut stream, &code);
        stream.extend_from_slice(bytemuck::cast_slice(&self.plain));
        stream.extend(&self.pending.to_le_bytes()[..self.pending_bits.div_ceil(8) as usize]);
        stream
    }
}

pub struct Decoder<'a> {
    state: u64,
    words: &'a [[u8; 4]],
    plain: BitReader<'a>,
}

impl<'a> Decoder<'a> {
    /// `plain` has been through [`h5zwasm_field::bits::padded`].
    pub fn new(code: &'a [u8], plain: &'a [u8]) -> Result<Self> {
        sound(code.len() >= 4)?;
        let (state, words) = code.split_at(4 + code.len() % 4);
        let state = state.iter().rfold(0, |state, byte| state << 8 | u64::from(*byte));
        Ok(Self { state, words: words.as_chunks().0, plain: BitReader::new(plain) })
    }

    /// Makes sure that all has been read, and has led back to the encoder's first state.
    pub fn finish(self) -> Result<()> {
        sound(self.state == 0 && self.words.is_empty()).and(self.plain.finish())
    }

    #[inline(always)]
    fn slot(&self) -> u32 {
        self.state as u32 % TOTAL
    }

    #[inline(always)]
    fn advance(&mut self, start: u32, frequency: u32) {
        self.state =
            u64::from(frequency) * (self.state >> PRECISION) + u64::from(self.slot() - start);
        if self.state < LOW
            && let [word, rest @ ..] = self.words
        {
            (self.state, self.words) =
                (self.state << 32 | u64::from(u32::from_le_bytes(*word)), rest);
        }
    }
}

impl Coder for Decoder<'_> {
    const ENCODES: bool = false;

    #[inline(always)]
    fn flag(&mut self, odds: &mut Flag, _: bool) -> bool {
        let split = odds.split();
        let value = self.slot() >= split;
        self.advance(if value { split } else { 0 }, if value { TOTAL - split } else { split });
        odds.count(value);
        value
    }

    #[inline(always)]
    fn token(&mut self, odds: &mut Tokens, _: u32) -> u32 {
        odds.prepare();
        let token = odds.owner_of(self.slot());
        let (start, frequency) = odds.take(token);
        self.advance(start, frequency);
        token
    }

    #[inline(always)]
    fn bits(&mut self, count: u32, _: u32) -> u32 {
        self.plain.take(count) as u32
    }
}
