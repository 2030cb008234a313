//! Coding one number of a band, given its prediction and what is known of its surroundings.
//!
//! What the prediction misses by is coded in a context of three things: the "activity", which is
//! how large the misses nearby have been, how far the prediction lies from a whole number, and the
//! class of the place's hint.

use h5zwasm_predict::Word;

use crate::coder::{Coder, OCCURRENCE, TOKENS, Tokens};
use crate::weights::POINT;

/// This is added to an activity before its logarithm is taken, which gives its level.
pub const FLOOR: u32 = 32;
/// The classes of hints.
pub const HINTS: usize = 5;
/// A greater miss counts as this in the activity, which so fits 31 bits.
const MAX_MISS: u32 = 1 << 19;
/// A context starts as if it had seen so many numbers.
const PRIOR: u32 = 12;
/// From this level on, which is a mean miss of 4, low bits are stored plain. Two levels then serve
/// all greater activities.
const LOUD: u32 = 14;
/// After a flag has announced a number that is not zero, the places up to that have this level.
const OWED: usize = LOUD as usize + 2;
/// The contexts of one level: four classes of fractions for each class of hints.
const PER_LEVEL: usize = 4 * HINTS;
/// Enough for all levels, and a power of two, so that a mask can replace a bounds check.
const CONTEXTS: usize = 512;

/// The tokens below this are their own numbers.
const SMALL: u32 = 8;
/// The least number that each token stands for, and how many plain bits it has.
#[rustfmt::skip]
const MEANINGS: [(u8, u8); TOKENS] = [
    (0, 0), (1, 0), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0), (7, 0),
    (8, 1), (10, 1), (12, 2), (16, 3), (24, 3), (32, 4), (48, 5), (80, 0),
];
/// The last token is followed by the length of its number.
const ESCAPE: u32 = TOKENS as u32 - 1;
const TOKEN_OF: [u8; 81] = {
    let (mut tokens, mut number) = ([0; 81], 1);
    while number < tokens.len() {
        let token = tokens[number - 1];
        tokens[number] = token + (MEANINGS[token as usize + 1].0 as usize == number) as u8;
        number += 1;
    }
    tokens
};

/// The first context of the level of each activity below [`LOUD`], in steps of 16.
const LEVEL_OF: [u16; 256] = {
    let (mut contexts, mut at) = ([0; 256], 2);
    while at < contexts.len() {
        contexts[at] = (half_octave(16 * at as u32) - half_octave(FLOOR)) as u16 * PER_LEVEL as u16;
        at += 1;
    }
    contexts
};
/// The first context within a level, by the 32nds of a prediction's fraction. The classes are of
/// the distance from a whole number.
const LEAN_OF: [u8; 32] = {
    let (mut contexts, mut at) = ([0; 32], 0);
    while at < contexts.len() {
        let distance = if at < 16 { 15 - at } else { at - 16 };
        contexts[at] =
            HINTS as u8 * ((distance > 0) as u8 + (distance > 3) as u8 + (distance > 8) as u8);
        at += 1;
    }
    contexts
};

/// Twice the logarithm of a number of at least 2, roughly.
#[inline(always)]
pub const fn half_octave(number: u32) -> u32 {
    let octave = (number | 2).ilog2();
    2 * octave + (number >> (octave - 1) & 1)
}

/// What is known of a place.
pub struct Context {
    /// In fixed point, with a half added.
    pub prediction: i32,
    /// With [`FLOOR`] added.
    pub activity: u32,
    pub hint: usize,
    pub is_owed: bool,
}

/// The odds of the tokens in each context.
pub struct Numbers(Box<[Tokens; CONTEXTS]>);

impl Numbers {
    pub fn new() -> Self {
        let priors: [_; OWED] = std::array::from_fn(|level| Tokens::new(prior(level)));
        let all: Box<[_]> =
            (0..CONTEXTS).map(|context| priors[context / PER_LEVEL % OWED]).collect();
        Self(all.try_into().unwrap_or_else(|_| unreachable!("there are so many")))
    }

    /// Returns the number, and by how much the prediction has missed it.
    #[inline(always)]
    pub fn code(&mut self, coder: &mut impl Coder, context: Context, number: i32) -> (i32, i32) {
        let Context { prediction, activity, hint, is_owed } = context;
        // Misses are mirrored, so that the side to which the prediction leans comes first.
        let (whole, mirror) = (prediction >> POINT, prediction << (32 - POINT) >> 31);
        let zigzag = ((number.wrapping_sub(whole) ^ mirror).wrapping_sub(mirror) as u32).zigzag();
        let number_of = |miss: i32| whole.wrapping_add((miss ^ mirror).wrapping_sub(mirror));
        let (token, shift) = if let Some(level) = LEVEL_OF.get(activity as usize / 16) {
            let level = if is_owed { OWED * PER_LEVEL } else { (*level).into() };
            let lean = usize::from(LEAN_OF[(prediction >> (POINT - 5)) as usize % 32]);
            let token =
                coder.token(&mut self.0[(level + lean + hint) % CONTEXTS], token_of(zigzag));
            if token < SMALL {
                return (number_of(token.unzigzag() as i32), (token as i32 + 1) >> 1);
            }
            (token, 0)
        } else {
            let level = half_octave(activity) - half_octave(FLOOR);
            let (shift, level) = ((level - LOUD) / 2 + 1, (LOUD + level % 2) as usize);
            (
                coder.token(
                    &mut self.0[(level * PER_LEVEL + hint) % CONTEXTS],
                    token_of(zigzag >> shift),
                ),
                shift,
            )
        };
        let miss = complete(coder, token, shift, zigzag).unzigzag() as i32;
        (number_of(miss), miss.unsigned_abs().min(MAX_MISS) as i32)
    }
}

#[inline(always)]
fn token_of(number: u32) -> u32 {
    TOKEN_OF[(number as usize).min(TOKEN_OF.len() - 1)].into()
}

/// Codes what a token leaves open of a number, whose lowest `shift` bits it has not seen.
#[inline(always)]
fn complete(coder: &mut impl Coder, token: u32, shift: u32, number: u32) -> u32 {
    if token == ESCAPE {
        let len = coder.bits(5, (number | 1).ilog2());
        return 1 << len | coder.bits(len, number);
    }
    let (least, bits) = MEANINGS[token as usize % TOKENS];
    let least = u32::from(least) << shift;
    least + coder.bits(u32::from(bits) + shift, number.wrapping_sub(least))
}

/// The counts with which a level starts: those of a few numbers from a Lomax distribution.
fn prior(level: usize) -> [u32; TOKENS] {
    let mean = f64::from((2 + level as u32 % 2) << (level.min(12 + level % 2) / 2)) / 32.0 + 0.25;
    let tail = |token: usize| {
        let base =
            MEANINGS.get(token).map_or(f64::INFINITY, |it| 1.0 + f64::from(it.0) / (4.0 * mean));
        // The rounding of `powi` is not defined, and these counts are part of the format.
        1.0 / ((base * base) * (base * base))
    };
    std::array::from_fn(|token| {
        1 + (f64::from(PRIOR * OCCURRENCE) * (tail(token) - tail(token + 1))) as u32
    })
}
