//! What the chunks of one dataset hold.

use crate::Layout;

/// A chunk that is an array.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Array {
    /// The type and shape.
    pub layout: Layout,
    /// Whether numbers are stored big-endian. Compressors get them little-endian all the same.
    pub big_endian: bool,
    /// The fill value of a numeric array, little-endian.
    pub fill: Option<Vec<u8>>,
    /// How many other bytes follow the array, such as a checksum. They are kept as they are.
    pub trailer: u8,
}

impl Array {
    /// A little-endian array with no fill value and no trailer.
    pub fn new(layout: Layout) -> Self {
        Self { layout, big_endian: false, fill: None, trailer: 0 }
    }
}

/// What every chunk of a pipeline holds. Reading needs the same description as writing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Contents {
    /// An array, so all chunks have the same length.
    Array(Array),
    /// Bytes, of any length up to this one.
    BytesUpTo(usize),
}

impl From<Array> for Contents {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl Contents {
    /// The length of the longest chunk.
    pub fn max_len(&self) -> usize {
        match self {
            Self::Array(array) => array.layout.byte_len() + usize::from(array.trailer),
            Self::BytesUpTo(len) => Layout::MAX_BYTES.min(*len),
        }
    }

    /// The array in a chunk of `len` bytes, or none if no chunk has that length.
    pub fn layout_for(&self, len: usize) -> Option<Layout> {
        match self {
            Self::Array(array) => (len == self.max_len()).then(|| array.layout.clone()),
            Self::BytesUpTo(_) => (len <= self.max_len()).then(|| Layout::bytes(len)),
        }
    }

    /// Whether the numbers are stored in another byte order than the one that compressors get.
    #[doc(hidden)]
    pub fn needs_swap(&self) -> bool {
        matches!(self, Self::Array(Array { layout, big_endian: true, .. })
            if layout.element().is_number() && layout.element().size() > 1)
    }

    /// Turns values from the stored byte order into little-endian, or back.
    #[doc(hidden)]
    pub fn swap_bytes(&self, values: &mut [u8]) {
        fn swap<const N: usize>(values: &mut [u8]) {
            values.as_chunks_mut::<N>().0.iter_mut().for_each(|number| number.reverse());
        }
        match self {
            Self::Array(array) if self.needs_swap() => match array.layout.element().size() {
                2 => swap::<2>(values),
                4 => swap::<4>(values),
                _ => swap::<8>(values),
            },
            _ => {}
        }
    }
}
