//! Neighbouring 32-bit integers in SIMD registers. All arithmetic wraps.

use std::arch::wasm32::*;
use std::ops::{Add, BitOr, Mul, Shr, Sub};

use bytemuck::{cast, cast_slice, cast_slice_mut, pod_read_unaligned};

/// The most lanes. Arrays have so many integers to spare at their end, for loads that run over.
pub const SLACK: usize = 16;

/// `V` vectors of four lanes each.
#[derive(Clone, Copy)]
pub struct Lanes<const V: usize>([v128; V]);

/// An offset from a place, and the weight of the integer there.
pub type Tap = (isize, i32);

impl<const V: usize> Lanes<V> {
    #[inline(always)]
    pub fn splat(number: i32) -> Self {
        Self([i32x4_splat(number); V])
    }

    #[inline(always)]
    pub fn load(data: &[i32], at: usize) -> Self {
        // With a start that can't overflow, one comparison checks the bounds.
        let at = at & usize::MAX >> 3;
        let bytes: &[u8] = cast_slice(&data[at..at + 4 * V]);
        Self(std::array::from_fn(|nth| pod_read_unaligned(&bytes[16 * nth..][..16])))
    }

    #[inline(always)]
    pub fn store(self, data: &mut [i32], at: usize) {
        let places: &mut [[i32; 4]] = cast_slice_mut(&mut data[at..][..4 * V]);
        places.iter_mut().zip(self.0).for_each(|(place, vector)| *place = cast(vector));
    }

    /// Stores the first `count` lanes, and leaves the places of the others as they are.
    #[inline(always)]
    pub fn store_first(self, count: usize, data: &mut [i32], at: usize) {
        match count < 4 * V {
            true => Self::first(count).select(self, Self::load(data, at)).store(data, at),
            false => self.store(data, at),
        }
    }

    /// All ones in the first `count` lanes, and zeros in the others.
    #[inline(always)]
    pub fn first(count: usize) -> Self {
        const INDICES: [i32; SLACK] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        Self::splat(count as i32).exceeds(Self::load(&INDICES, 0))
    }

    /// The weighted sum of the taps around each place from `at` on.
    #[inline(always)]
    pub fn weighted(data: &[i32], at: usize, taps: &[Tap]) -> Self {
        let term =
            |&(offset, weight): &Tap| Self::load(data, at.wrapping_add_signed(offset)) * weight;
        taps.iter().fold(Self::splat(0), |sum, tap| sum + term(tap))
    }

    #[inline(always)]
    fn with(self, other: Self, join: impl Fn(v128, v128) -> v128) -> Self {
        Self(std::array::from_fn(|nth| join(self.0[nth], other.0[nth])))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(self, |it, _| i32x4_abs(it))
    }

    /// The lesser of each lane and a limit, both taken as unsigned.
    #[inline(always)]
    pub fn at_most(self, limit: i32) -> Self {
        self.with(Self::splat(limit), |a, b| u32x4_min(a, b))
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.with(other, |a, b| i32x4_max(a, b))
    }

    /// All ones in the lanes that are greater than the other's.
    #[inline(always)]
    pub fn exceeds(self, other: Self) -> Self {
        self.with(other, |a, b| i32x4_gt(a, b))
    }

    /// `ones` in the lanes of all ones, and `zeros` in those of zeros.
    #[inline(always)]
    pub fn select(self, ones: Self, zeros: Self) -> Self {
        Self(std::array::from_fn(|nth| v128_bitselect(ones.0[nth], zeros.0[nth], self.0[nth])))
    }

    /// The greatest of all lanes.
    #[inline(always)]
    pub fn greatest(self) -> i32 {
        let four = self.0.into_iter().fold(self.0[0], |a, b| i32x4_max(a, b));
        let two = i32x4_max(four, i32x4_shuffle::<2, 3, 0, 1>(four, four));
        i32x4_extract_lane::<0>(i32x4_max(two, i32x4_shuffle::<1, 0, 3, 2>(two, two)))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $other:ty, |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<const V: usize> $name<$other> for Lanes<V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: $other) -> Self {
                let $a = self;
                $body
            }
        }
    )*};
}
operators! {
    Add add Self, |a, b| a.with(b, |a, b| i32x4_add(a, b));
    Sub sub Self, |a, b| a.with(b, |a, b| i32x4_sub(a, b));
    BitOr bitor Self, |a, b| a.with(b, |a, b| v128_or(a, b));
    Mul mul i32, |a, b| a.with(Self::splat(b), |a, b| i32x4_mul(a, b));
    Shr shr u32, |a, b| a.with(a, |a, _| i32x4_shr(a, b));
}

/// A few taps, of which no two have the same offset.
#[derive(Clone, Copy, Default)]
pub struct Taps {
    all: [Tap; 18],
    len: usize,
}

impl Taps {
    pub fn add(&mut self, offset: isize, weight: i32) {
        match self.all[..self.len].iter_mut().find(|tap| tap.0 == offset) {
            Some(tap) => tap.1 = tap.1.wrapping_add(weight),
            None if weight == 0 => {}
            None => {
                self.all[self.len] = (offset, weight);
                self.len += 1;
            }
        }
    }

    /// Their weighted sum around one place.
    #[inline(always)]
    pub fn sum(&self, data: &[i32], at: usize) -> i32 {
        let term =
            |&(offset, weight): &Tap| data[at.wrapping_add_signed(offset)].wrapping_mul(weight);
        self.iter().map(term).fold(0, i32::wrapping_add)
    }
}

impl std::ops::Deref for Taps {
    type Target = [Tap];

    #[inline(always)]
    fn deref(&self) -> &[Tap] {
        &self.all[..self.len]
    }
}

impl FromIterator<Tap> for Taps {
    fn from_iter<I: IntoIterator<Item = Tap>>(taps: I) -> Self {
        let mut all = Self::default();
        taps.into_iter().for_each(|(offset, weight)| all.add(offset, weight));
        all
    }
}
