//! The numeric element types, for code that must look at values.

pub use half::f16;

use crate::Element;

/// A number as blocks hold it.
pub trait Number: Copy + PartialOrd + Send + Sync + std::fmt::Debug {
    /// Bytes per number.
    const SIZE: usize = size_of::<Self>();

    /// From exactly its bytes, little-endian.
    fn read(bytes: &[u8]) -> Self;
    /// Its bytes, little-endian.
    fn bytes(self) -> impl AsRef<[u8]>;
    /// Its bytes as an unsigned integer.
    #[inline(always)]
    fn bits(self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..Self::SIZE].copy_from_slice(self.bytes().as_ref());
        u64::from_le_bytes(bytes)
    }
    /// The value, rounded if it is a large integer.
    fn to_f64(self) -> f64;
    /// The nearest value that the type has.
    fn from_f64(value: f64) -> Self;
    /// The same for a point of a scale. A half float is rounded by way of an f32, since the direct
    /// way differs between platforms.
    fn from_point(value: f64) -> Self {
        Self::from_f64(value)
    }
    /// The value that a user means by this text, unless it is out of range.
    fn parse(text: &str) -> Option<Self>;
    /// Whether `other` differs by at most `bound`, which is never so for NaN or an infinity.
    fn is_within(self, other: Self, bound: f64) -> bool;
}

macro_rules! bytes {
    () => {
        #[inline]
        fn read(bytes: &[u8]) -> Self {
            Self::from_le_bytes(bytes.try_into().expect("the slice holds one number"))
        }

        #[inline]
        fn bytes(self) -> impl AsRef<[u8]> {
            self.to_le_bytes()
        }
    };
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            bytes!();

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                value.round() as Self
            }

            fn parse(text: &str) -> Option<Self> {
                let whole = |real: &f64| real.fract() == 0.0 && real.abs() < 9e15;
                let from_real = || (text.parse().ok().filter(whole)? as i64).try_into().ok();
                text.parse().ok().or_else(from_real)
            }

            #[inline]
            fn is_within(self, other: Self, bound: f64) -> bool {
                u64::from(self.abs_diff(other)) <= bound as u64
            }
        }
    )*};
}
integers!(u8, i8, u16, i16, u32, i32, u64, i64);

macro_rules! floats {
    ($($type:ty => $from_f64:expr, $from_point:expr;)*) => {$(
        impl Number for $type {
            bytes!();

            #[inline]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                $from_f64(value)
            }

            fn from_point(value: f64) -> Self {
                $from_point(value)
            }

            fn parse(text: &str) -> Option<Self> {
                let wide: f64 = text.parse().ok()?;
                Some($from_f64(wide)).filter(|narrow: &Self| narrow.is_finite() == wide.is_finite())
            }

            #[inline]
            fn is_within(self, other: Self, bound: f64) -> bool {
                (f64::from(self) - f64::from(other)).abs() <= bound.min(f64::MAX)
            }
        }
    )*};
}
floats! {
    f16 => f16::from_f64, |wide| f16::from_f32(wide as f32);
    f32 => |wide| wide as f32, Self::from_f64;
    f64 => std::convert::identity, Self::from_f64;
}

/// The little-endian bytes of the number that a user means by this text.
pub fn parse(element: Element, text: &str) -> Option<Vec<u8>> {
    crate::with_number!(element, T => T::parse(text).map(|it| it.bytes().as_ref().into()), else None)
}

/// The value of a little-endian number.
pub fn value(element: Element, bytes: &[u8]) -> f64 {
    crate::with_number!(element, T => T::read(bytes).to_f64(), else f64::NAN)
}

/// Evaluates `$body` with `$T` standing for the type of a numeric element, or else `$other`.
#[macro_export]
macro_rules! with_number {
    ($element:expr, $T:ident => $body:expr, else $other:expr) => {
        $crate::with_number!($element, $T => $body, else $other;
            U8 u8, I8 i8, U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64,
            F16 $crate::number::f16, F32 f32, F64 f64)
    };
    ($element:expr, $T:ident => $body:expr, else $other:expr; $($case:ident $type:ty),*) => {
        match $element {
            $($crate::Element::$case => {
                type $T = $type;
                $body
            })*
            _ => $other,
        }
    };
}
