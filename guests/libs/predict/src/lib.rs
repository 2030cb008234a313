//! The Lorenzo predictor, on arrays of integers whose arithmetic wraps.
//!
//! It predicts a value from the corners of the unit box behind it: in two dimensions, as left plus
//! above minus above-left. The error of that is the same as taking differences along each axis in
//! turn, which is how [`subtract`] computes it. [`add_up`] undoes it with prefix sums. Each axis
//! cancels more of a smooth trend but amplifies noise, so [`choose`] picks the axes by a sample.
//!
//! `delta`, `auto` and level 0 of `quant` predict this way. The other codecs share [`Word`],
//! [`extents`] and [`spread`] from here.

use std::ops::{BitOr, BitXor, Shl, Shr};

use bytemuck::Pod;

/// An unsigned integer that holds an element's bits, whatever the element's type.
pub trait Word:
    Pod
    + Ord
    + Into<u64>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// The width in bits.
    const BITS: u32;
    /// The low bits of a number.
    fn wrap(number: u64) -> Self;
    /// The sum, which wraps.
    fn plus(self, other: Self) -> Self;
    /// The difference, which wraps.
    fn minus(self, other: Self) -> Self;

    /// All ones if the top bit is set, and otherwise zero.
    fn sign(self) -> Self {
        Self::zeroed().minus(self >> (Self::BITS - 1))
    }

    /// Turns 0, -1, 1, -2 and so on into 0, 1, 2, 3.
    fn zigzag(self) -> Self {
        (self << 1) ^ self.sign()
    }

    /// Undoes [`Self::zigzag`].
    fn unzigzag(self) -> Self {
        (self >> 1) ^ (self << (Self::BITS - 1)).sign()
    }

    /// Turns a float's bits into a signed integer of the same order, or back.
    fn ordered(self) -> Self {
        self ^ (self.sign() >> 1)
    }
}

macro_rules! words {
    ($($type:ty),*) => {$(
        impl Word for $type {
            const BITS: u32 = <$type>::BITS;

            fn wrap(number: u64) -> Self {
                number as Self
            }

            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }
        }
    )*};
}
words!(u8, u16, u32, u64);

/// Evaluates `$body` with `$W` standing for the [`Word`] of `$size` bytes, or else `$other`.
#[macro_export]
macro_rules! with_word {
    ($size:expr, $W:ident => $body:expr, else $other:expr) => {
        $crate::with_word!($size, $W => $body, else $other; 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($size:expr, $W:ident => $body:expr, else $other:expr; $($bytes:literal $type:ty),*) => {
        match $size {
            $($bytes => {
                type $W = $type;
                $body
            })*
            _ => $other,
        }
    };
}

/// Calls a generic function with the type of a numeric element. The caller must have the crate
/// `half`, and `Element` in scope.
#[macro_export]
macro_rules! with_type {
    ($element:expr, $function:ident $arguments:tt, else $other:expr) => {
        $crate::with_type!($element, $function $arguments, $other; U8 u8, I8 i8, U16 u16, I16 i16,
            U32 u32, I32 i32, U64 u64, I64 i64, F16 half::f16, F32 f32, F64 f64)
    };
    ($element:expr, $function:ident $arguments:tt, $other:expr; $($case:ident $type:ty),*) => {
        match $element {
            $(Element::$case => $function::<$type> $arguments,)*
            _ => $other,
        }
    };
}

/// 1.5 * 2^52. Adding it to an f64 rounds that to an integer, and leaves the integer in the low
/// bits of the sum, in two's complement.
pub const ROUNDER: f64 = (3_u64 << 51) as f64;

/// The `N` extents of a shape, the fastest first. Axes of one element are dropped, the slowest are
/// merged if there are too many, and ones are added if there are too few.
pub fn extents<const N: usize>(shape: &[usize]) -> [usize; N] {
    let mut extents = [1; N];
    for (axis, extent) in shape.iter().rev().filter(|extent| **extent != 1).enumerate() {
        extents[axis.min(N - 1)] *= extent;
    }
    extents
}

/// A set of the four [`extents`], in which bit 0 is the fastest.
pub type Axes = u8;

/// How many places [`choose`] samples. More choose better and take longer. `quant`'s `predict.cuh`
/// must have the same number, or a GPU would write other bytes than the CPU.
const SAMPLES: usize = 600;

/// The stride and the extent of each of these axes.
fn strides(shape: &[usize], axes: Axes) -> impl Iterator<Item = (usize, usize)> {
    let extents = extents::<4>(shape);
    let chosen = (0..4).filter(move |axis| axes >> axis & 1 != 0 && extents[*axis] > 1);
    chosen.map(move |axis| (extents[..axis].iter().product(), extents[axis]))
}

/// `count` sample places below `len`, spread evenly and without a period that could fall in with an
/// array's rows. They are the multiples of the golden ratio modulo 1, a low-discrepancy sequence,
/// in 32-bit fixed point.
pub fn spread(count: usize, len: usize) -> impl Iterator<Item = usize> {
    let fractions = (0..count as u32).map(|number| number.wrapping_mul(0x9e37_79b9));
    fractions.map(move |fraction| ((u64::from(fraction) * len as u64) >> 32) as usize)
}

/// The axes, at least one, whose differences take the fewest bits in a sample of the values.
pub fn choose<W: Word>(values: &[W], shape: &[usize]) -> Axes {
    let axes: Vec<_> = strides(shape, 15).collect();
    let mut costs = [0_u32; 16];
    for at in spread(SAMPLES.min(values.len()), values.len()) {
        let mut places = [Some(at); 16];
        for (axis, &(stride, extent)) in axes.iter().enumerate() {
            let has_neighbour = !(at / stride).is_multiple_of(extent);
            for set in 0..1 << axis {
                places[set | 1 << axis] =
                    places[set].filter(|_| has_neighbour).map(|at| at - stride);
            }
        }
        // The values at the corners of a box become the differences along each set of its axes.
        let mut corners = places.map(|place| place.map_or(W::zeroed(), |at| values[at]));
        for axis in 0..axes.len() {
            for set in (0..1 << axes.len()).filter(|set| set >> axis & 1 != 0) {
                corners[set] = corners[set ^ 1 << axis].minus(corners[set]);
            }
        }
        for (cost, difference) in costs.iter_mut().zip(corners) {
            *cost += u64::BITS - difference.zigzag().into().leading_zeros();
        }
    }
    (1..1 << axes.len()).min_by_key(|set| costs[usize::from(*set)]).unwrap_or(1)
}

/// Replaces each value by its difference from the one before it, along each axis in turn. The first
/// along an axis stays.
pub fn subtract<W: Word>(values: &mut Vec<W>, shape: &[usize], axes: Axes) {
    let mut result = Vec::with_capacity(values.len());
    for (stride, extent) in strides(shape, axes) {
        for lines in values.chunks_exact(stride * extent) {
            result.extend_from_slice(&lines[..stride]);
            result.extend(
                lines[stride..].iter().zip(lines).map(|(value, before)| value.minus(*before)),
            );
        }
        std::mem::swap(values, &mut result);
        result.clear();
    }
}

/// Undoes [`subtract`].
pub fn add_up<W: Word>(values: &mut [W], shape: &[usize], axes: Axes) {
    for (stride, extent) in strides(shape, axes) {
        for lines in values.chunks_exact_mut(stride * extent) {
            match stride {
                1 => {
                    _ = lines.iter_mut().fold(W::zeroed(), |sum, value| {
                        *value = value.plus(sum);
                        *value
                    })
                }
                2..16 => (stride..lines.len())
                    .for_each(|at| lines[at] = lines[at].plus(lines[at - stride])),
                _ => {
                    _ = lines.chunks_exact_mut(stride).reduce(|before, row| {
                        row.iter_mut()
                            .zip(&*before)
                            .for_each(|(value, before)| *value = value.plus(*before));
                        row
                    })
                }
            }
        }
    }
}
