//! The type and shape of an array.

use std::fmt;

use crate::{Error, Result};

/// What an array holds.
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
    /// So many bytes of any other type.
    Opaque(usize),
}

impl Element {
    /// The named types, in the order of their stored codes.
    pub(crate) const NUMBERS: &[Self] = {
        use Element::*;
        &[U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64]
    };

    /// The size of the largest element. An array of larger ones is described as bytes.
    pub const MAX_SIZE: usize = 1 << 16;

    /// The type with this name and size, such as "f32" and 4, or "opaque" and any size.
    pub fn from_name(name: &str, size: usize) -> Option<Self> {
        let mut all = Self::NUMBERS.iter().copied().chain([Self::Opaque(size)]);
        all.find(|element| element.name() == name && element.size() == size)
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
            Self::Opaque(size) => size,
        }
    }

    /// The name in the WIT interface.
    pub fn name(self) -> &'static str {
        const NAMES: [&str; 11] =
            ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "f32", "f64"];
        Self::NUMBERS.iter().position(|number| *number == self).map_or("opaque", |at| NAMES[at])
    }

    /// Whether it is an integer or a float.
    pub fn is_number(self) -> bool {
        !matches!(self, Self::Opaque(_))
    }

    /// Whether it is a floating-point number.
    #[doc(hidden)]
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }
}

/// An array in C order, within the limits on rank and size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    element: Element,
    shape: Vec<usize>,
}

impl Layout {
    /// The highest rank, which is HDF5's.
    pub const MAX_RANK: usize = 32;
    /// The size of the largest array: 64 GiB, or just under 2 GiB where addresses have 32 bits.
    pub const MAX_BYTES: usize =
        if usize::BITS < 64 { usize::MAX >> 1 } else { (1_u64 << 36) as usize };

    /// Checks the limits. The slowest axis comes first in `shape`.
    pub fn new(element: Element, shape: impl Into<Vec<usize>>) -> Result<Self> {
        let shape = shape.into();
        let (rank, size) = (shape.len(), element.size());
        if !(1..=Self::MAX_RANK).contains(&rank) {
            return Err(Error::invalid(format_args!("the rank must be from 1 to 32, not {rank}")));
        }
        if !(1..=Element::MAX_SIZE).contains(&size) {
            return Err(Error::invalid(format_args!("an element can't have {size} bytes")));
        }
        // An empty axis counts as one, so that no part of the product can overflow either.
        let bytes = shape.iter().try_fold(size, |bytes, &extent| bytes.checked_mul(extent.max(1)));
        if bytes.is_none_or(|bytes| bytes > Self::MAX_BYTES) {
            let limit = Self::MAX_BYTES.div_ceil(1 << 30);
            return Err(Error::invalid(format_args!(
                "a chunk may hold at most {limit} GiB; use smaller chunks"
            )));
        }
        Ok(Self { element, shape })
    }

    /// Plain bytes, of a length that has been checked.
    #[doc(hidden)]
    pub fn bytes(len: usize) -> Self {
        Self { element: Element::U8, shape: vec![len] }
    }

    /// The type of each element.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The extents, the slowest first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of bytes.
    pub fn byte_len(&self) -> usize {
        self.element.size() * self.shape.iter().product::<usize>()
    }

    /// The same bytes, with the type hidden.
    #[doc(hidden)]
    pub fn opaque(mut self) -> Self {
        self.element = Element::Opaque(self.element.size());
        self
    }

    /// The same bytes, with the slowest axes merged until at most `rank` are left.
    #[doc(hidden)]
    pub fn folded(mut self, rank: usize) -> Self {
        if let Some(extra) = self.shape.len().checked_sub(rank.max(1)) {
            self.shape[extra] *= self.shape[..extra].iter().product::<usize>();
            self.shape.drain(..extra);
        }
        self
    }

    /// A box of it with these extents.
    pub(crate) fn part(&self, shape: impl Iterator<Item = usize>) -> Self {
        Self { element: self.element, shape: shape.collect() }
    }

    /// `extent` steps along `axis`, at one position of every slower axis.
    #[doc(hidden)]
    pub fn slab(&self, axis: usize, extent: usize) -> Self {
        let mut slab = self.clone();
        slab.shape[..axis].fill(1);
        slab.shape[axis] = extent;
        slab
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.element {
            Element::Opaque(size) => write!(f, "{size}-byte elements")?,
            number => f.write_str(number.name())?,
        }
        write!(f, " of shape {:?}", self.shape)
    }
}
