//! The type and shape of a block.

use crate::{Error, Result};

/// What a block holds. Numbers are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the numeric types are named as in Rust")]
pub enum Element {
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
    F64,
    /// So many bytes of any type that the compressor didn't list in [`crate::Info::elements`].
    Opaque(usize),
}

impl Element {
    /// Every type that has a name.
    pub const NUMBERS: &[Self] = {
        use Element::*;
        &[U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64]
    };

    /// Bytes per element.
    pub fn size(self) -> usize {
        self.facts().1
    }

    /// The name in the WIT interface, such as "f32".
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    fn facts(self) -> (&'static str, usize) {
        match self {
            Self::U8 => ("u8", 1),
            Self::I8 => ("i8", 1),
            Self::U16 => ("u16", 2),
            Self::I16 => ("i16", 2),
            Self::U32 => ("u32", 4),
            Self::I32 => ("i32", 4),
            Self::U64 => ("u64", 8),
            Self::I64 => ("i64", 8),
            Self::F16 => ("f16", 2),
            Self::F32 => ("f32", 4),
            Self::F64 => ("f64", 8),
            Self::Opaque(size) => ("opaque", size),
        }
    }
}

/// A block of an array, in C order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The type of each element.
    pub element: Element,
    /// The extents, the slowest first.
    pub shape: Vec<usize>,
}

impl Layout {
    /// An array of bytes.
    pub fn bytes(shape: impl Into<Vec<usize>>) -> Self {
        Self { element: Element::U8, shape: shape.into() }
    }

    /// The layout as a part of a [job](crate::Worker). This is no format to store.
    pub fn to_bytes(&self) -> Vec<u8> {
        let named = Element::NUMBERS.iter().position(|number| *number == self.element);
        let head = [named.unwrap_or(usize::MAX), self.element.size()];
        head.iter().chain(&self.shape).flat_map(|number| number.to_le_bytes()).collect()
    }

    /// From all of what [`Self::to_bytes`] returned.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let numbers: Vec<_> =
            bytes.as_chunks().0.iter().copied().map(usize::from_le_bytes).collect();
        let [named, size, shape @ ..] = &numbers[..] else {
            return Err(Error::failed("these bytes are no layout"));
        };
        let element = Element::NUMBERS.get(*named).copied().unwrap_or(Element::Opaque(*size));
        Ok(Self { element, shape: shape.into() })
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The number of bytes.
    pub fn byte_len(&self) -> usize {
        self.count() * self.element.size()
    }
}
