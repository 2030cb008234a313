//! A block's bytes, seen as numbers.

use bytemuck::Pod;

use crate::{Element, Error, Layout, Result};

const ALIGNMENT: usize = 8;

/// A type whose slices a [`Block`] lends. Half floats are lent as their bits, in `u16`.
pub trait Number: Pod {
    /// The element that this type is.
    const ELEMENT: Element;
}

macro_rules! numbers {
    ($($type:ty => $element:ident),*) => {$(
        impl Number for $type {
            const ELEMENT: Element = Element::$element;
        }
    )*};
}
numbers!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64);
numbers!(i64 => I64, f32 => F32, f64 => F64);

/// A part of an array: what `encode` takes, and `decode` gives back.
///
/// ```
/// use h5zwasm_sdk::Block;
///
/// let mut block = Block::from_values([2, 2], &[1.0_f32, 2.0, 3.0, 4.0])?;
/// block.values_mut::<f32>()?[3] = -0.0;
/// // An unsigned type of the same size shows the bits of any element.
/// assert_eq!(block.values::<u32>()?[3], 1 << 31);
/// assert!(block.values::<f64>().is_err() && block.values::<i32>().is_err());
/// # Ok::<(), h5zwasm_sdk::Error>(())
/// ```
#[derive(Debug)]
pub struct Block {
    layout: Layout,
    buffer: Vec<u8>,
    /// Where the aligned bytes start. Allocators make this 0, but don't promise to.
    start: usize,
}

impl Block {
    /// A block of zeros, for `decode` to fill.
    pub fn zeroed(layout: &Layout) -> Self {
        Self::aligned(layout.clone(), vec![0; layout.byte_len()])
    }

    /// Takes over bytes. If there aren't as many as `layout` has, the stream counts as corrupt.
    pub fn from_bytes(layout: &Layout, bytes: Vec<u8>) -> Result<Self> {
        match (bytes.len(), layout.byte_len()) {
            (len, wanted) if len == wanted => Ok(Self::aligned(layout.clone(), bytes)),
            (len, wanted) => Err(Error::corrupt(format_args!("{len} bytes stand for {wanted}"))),
        }
    }

    /// Copies numbers, of which there must be as many as `shape` has.
    pub fn from_values<T: Number>(shape: impl Into<Vec<usize>>, values: &[T]) -> Result<Self> {
        let layout = Layout { element: T::ELEMENT, shape: shape.into() };
        Self::from_bytes(&layout, bytemuck::cast_slice(values).into())
    }

    fn aligned(layout: Layout, bytes: Vec<u8>) -> Self {
        if bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) {
            return Self { layout, buffer: bytes, start: 0 };
        }
        let mut buffer = Vec::<u8>::with_capacity(bytes.len() + ALIGNMENT);
        let start = buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        buffer.resize(start, 0);
        buffer.extend(bytes);
        Self { layout, buffer, start }
    }

    /// The type and shape.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The bytes, in C order.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// The bytes, to change.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.start..]
    }

    /// The bytes, with no copy.
    pub fn into_bytes(mut self) -> Vec<u8> {
        self.buffer.drain(..self.start);
        self.buffer
    }

    /// The elements, in C order. `T` must be their type, or the unsigned integer of their size.
    pub fn values<T: Number>(&self) -> Result<&[T]> {
        self.holds::<T>().map(|()| bytemuck::cast_slice(self.bytes()))
    }

    /// Like [`Self::values`], to change.
    pub fn values_mut<T: Number>(&mut self) -> Result<&mut [T]> {
        self.holds::<T>().map(|()| bytemuck::cast_slice_mut(self.bytes_mut()))
    }

    fn holds<T: Number>(&self) -> Result<()> {
        let (held, asked) = (self.layout.element, T::ELEMENT);
        if held == asked || asked.name().starts_with('u') && asked.size() == held.size() {
            return Ok(());
        }
        let (held, size, asked) = (held.name(), held.size(), asked.name());
        Err(Error::unsupported(format_args!("the block holds {held} of {size} bytes, not {asked}")))
    }
}

impl Clone for Block {
    fn clone(&self) -> Self {
        Self::aligned(self.layout.clone(), self.bytes().into())
    }
}

/// Blocks are equal if their layouts and their bits are.
impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        self.layout == other.layout && self.bytes() == other.bytes()
    }
}
