//! What the chunks of one dataset hold.

use crate::members::Member;
use crate::{Element, Layout};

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
    /// What an opaque element is made of, or empty.
    #[doc(hidden)]
    pub members: Vec<Member>,
    /// Whether these floats are the parts of complex numbers, along a last axis of 2.
    #[doc(hidden)]
    pub is_complex: bool,
}

impl Array {
    /// A little-endian array with no fill value and no trailer.
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            big_endian: false,
            fill: None,
            trailer: 0,
            members: Vec::new(),
            is_complex: false,
        }
    }

    /// The parts of an array of complex numbers, if its shape has room for one more axis.
    #[doc(hidden)]
    pub fn of_parts(&self, part: Element, big_endian: bool) -> Option<Self> {
        let layout = Layout::new(part, [self.layout.shape(), &[2]].concat()).ok()?;
        Some(Self { big_endian, trailer: self.trailer, is_complex: true, ..Self::new(layout) })
    }

    /// The array as its dataset has it, in which a complex number is one element of two members.
    #[doc(hidden)]
    pub fn of_whole_elements(&self) -> Self {
        let (element, shape) = (self.layout.element(), self.layout.shape());
        let whole =
            || Layout::new(Element::Opaque(2 * element.size()), &shape[..shape.len() - 1]).ok();
        let Some(layout) = self.is_complex.then(whole).flatten() else { return self.clone() };
        let part = Member::Numbers { element, big_endian: self.big_endian, count: 1 };
        Self { trailer: self.trailer, members: vec![part; 2], ..Self::new(layout) }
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
    /// The same with nothing said of what an element is made of.
    #[doc(hidden)]
    pub fn without_members(&self) -> Self {
        match self {
            Self::Array(array) => Array { members: Vec::new(), ..array.of_whole_elements() }.into(),
            other => other.clone(),
        }
    }

    /// Whether it is right for a dataset whose chunks are `actual`. It may say less of an element.
    #[doc(hidden)]
    pub fn describes(&self, actual: &Self) -> bool {
        match self {
            _ if self == actual => true,
            Self::Array(Array { is_complex: true, .. }) => false,
            _ => self.without_members() == actual.without_members(),
        }
    }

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
