//! The type and shape of a block.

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

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The number of bytes.
    pub fn byte_len(&self) -> usize {
        self.count() * self.element.size()
    }
}
