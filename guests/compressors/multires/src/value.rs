//! The element types, as far as `multires` must compute with them.

use bytemuck::Pod;
use half::f16;

pub trait Value: Pod + PartialOrd {
    /// For a float, the stored bits of its mantissa and the exponent of its least positive value.
    const FLOAT: Option<(i32, i32)>;

    /// The difference from another value.
    fn above(self, other: Self) -> f64;
    /// The value that is nearest to this plus an offset.
    fn plus(self, offset: f64) -> Self;
    fn is_within(self, other: Self, abs: f64) -> bool;

    /// The number, rounded for large integers.
    #[inline(always)]
    fn wide(self) -> f64 {
        self.above(Self::zeroed())
    }

    #[inline(always)]
    fn bits(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..size_of::<Self>()].copy_from_slice(bytemuck::bytes_of(&self));
        u64::from_le_bytes(bytes)
    }

    fn of_bits(bits: u64) -> Self {
        bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<Self>()])
    }

    /// The distance between the values of the type around a magnitude.
    fn spacing(magnitude: f64) -> f64 {
        let Some((mantissa, least)) = Self::FLOAT else { return 1.0 };
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023 - mantissa).max(least).max(-1022);
        f64::from_bits(((exponent + 1023) as u64) << 52)
    }
}

macro_rules! floats {
    ($($type:ty, $mantissa:literal, $least:literal, $narrow:expr;)*) => {$(
        impl Value for $type {
            const FLOAT: Option<(i32, i32)> = Some(($mantissa, $least));

            #[inline(always)]
            fn above(self, other: Self) -> f64 {
                f64::from(self) - f64::from(other)
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn plus(self, offset: f64) -> Self {
                $narrow(f64::from(self) + offset)
            }

            // The difference may have been rounded down to the bound, so that doesn't pass.
            #[inline(always)]
            fn is_within(self, other: Self, abs: f64) -> bool {
                self.above(other).abs() < abs
            }
        }
    )*};
}
floats! {
    f16, 10, -24, |wide| f16::from_f32(wide as f32);
    f32, 23, -149, |wide| wide as f32;
    f64, 52, -1074, |wide| wide;
}

macro_rules! integers {
    ($($type:ty, $wide:ty;)*) => {$(
        impl Value for $type {
            const FLOAT: Option<(i32, i32)> = None;

            #[inline(always)]
            fn above(self, other: Self) -> f64 {
                (<$wide>::from(self) - <$wide>::from(other)) as f64
            }

            #[inline(always)]
            fn plus(self, offset: f64) -> Self {
                let sum = <$wide>::from(self).saturating_add(offset.round_ties_even() as $wide);
                sum.clamp(Self::MIN.into(), Self::MAX.into()) as Self
            }

            #[inline(always)]
            fn is_within(self, other: Self, abs: f64) -> bool {
                u64::from(self.abs_diff(other)) <= abs as u64
            }
        }
    )*};
}
integers! {
    u8, i32; i8, i32; u16, i32; i16, i32; u32, i64; i32, i64; u64, i128; i64, i128;
}
