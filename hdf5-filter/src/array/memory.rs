//! Arrays in the caller's memory, with any strides.
#![allow(unsafe_code, reason = "C describes an array by a pointer and strides")]

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use h5zwasm::{Buffer, Result};
use smallvec::SmallVec;

use super::region::{Region, Tile};

/// One for each axis. A small read makes a dozen views, and should not allocate for each.
type PerAxis<T> = SmallVec<[T; 6]>;

/// Every element that the shape and the strides lead to is within one allocation.
#[derive(Clone)]
struct View {
    start: *mut u8,
    shape: PerAxis<usize>,
    /// In bytes.
    strides: PerAxis<isize>,
    size: usize,
}

impl View {
    fn new(start: *mut u8, shape: &[usize], strides: Option<&[isize]>, size: usize) -> Self {
        let packed = |axis: usize| (size * shape[axis + 1..].iter().product::<usize>()) as isize;
        let strides = strides.map_or_else(|| (0..shape.len()).map(packed).collect(), PerAxis::from);
        assert_eq!(strides.len(), shape.len());
        Self { start, shape: shape.into(), strides, size }
    }

    fn byte_len(&self) -> usize {
        self.size * self.shape.iter().product::<usize>()
    }

    /// The number of last axes that lie in one piece, and the length of that piece.
    fn packed_tail(&self) -> (usize, usize) {
        let mut len = self.size;
        let is_packed = |&(&count, &stride): &(&usize, &isize)| {
            let packed = count == 1 || stride == len as isize;
            len *= if packed { count } else { 1 };
            packed
        };
        (self.shape.iter().zip(&self.strides).rev().take_while(is_packed).count(), len)
    }

    fn is_packed(&self) -> bool {
        self.packed_tail().0 == self.shape.len()
    }

    fn part(&self, indices: &Region) -> Self {
        assert_eq!(indices.0.len(), self.shape.len());
        let mut part = self.clone();
        for (index, axis) in indices.0.iter().enumerate() {
            assert!(axis.step > 0 && axis.end().is_some_and(|end| end <= self.shape[index] as u64));
            part.start =
                part.start.wrapping_offset(self.strides[index].wrapping_mul(axis.start as isize));
            part.strides[index] = self.strides[index].wrapping_mul(axis.step as isize);
            part.shape[index] = axis.count as usize;
        }
        part
    }
}

/// An array to read.
pub struct Input<'a>(View, PhantomData<&'a [u8]>);

/// An array to write.
pub struct Output<'a>(View, PhantomData<&'a mut [u8]>);

// SAFETY: it stands for a shared slice.
unsafe impl Send for Input<'_> {}
// SAFETY: it stands for an exclusive slice.
unsafe impl Send for Output<'_> {}

impl<'a> Input<'a> {
    /// The start of `bytes`, in C order.
    pub fn packed(bytes: &'a [u8], shape: &[usize], size: usize) -> Self {
        let view = View::new(bytes.as_ptr().cast_mut(), shape, None, size);
        assert!(view.byte_len() <= bytes.len());
        Self(view, PhantomData)
    }

    /// One element in every place.
    pub fn repeating(element: &'a [u8], shape: &[usize]) -> Self {
        Self(
            View::new(
                element.as_ptr().cast_mut(),
                shape,
                Some(&vec![0; shape.len()]),
                element.len(),
            ),
            PhantomData,
        )
    }

    /// # Safety
    ///
    /// Each element must be readable for `'a`. With no strides they are in C order.
    pub unsafe fn from_raw(
        start: *const u8,
        shape: &[usize],
        strides: Option<&[isize]>,
        size: usize,
    ) -> Self {
        Self(View::new(start.cast_mut(), shape, strides, size), PhantomData)
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub fn part(&self, indices: &Region) -> Self {
        Self(self.0.part(indices), PhantomData)
    }

    /// Its bytes, if they lie in C order with no gaps.
    pub fn as_packed(&self) -> Option<&'a [u8]> {
        // SAFETY: the elements are exactly these bytes.
        self.0
            .is_packed()
            .then(|| unsafe { slice::from_raw_parts(self.0.start, self.0.byte_len()) })
    }

    /// A copy in C order.
    pub fn to_buffer(&self) -> Result<Buffer> {
        let mut bytes = Buffer::stale(self.0.byte_len())?;
        Output::packed(&mut bytes, self.shape(), self.0.size).copy_from(self);
        Ok(bytes)
    }

    /// Shows `work` the bytes in C order.
    pub fn through_packed(&self, work: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        match self.as_packed() {
            Some(bytes) => work(bytes),
            None => work(&self.to_buffer()?),
        }
    }
}

impl<'a> Output<'a> {
    /// The start of `bytes`, in C order.
    pub fn packed(bytes: &'a mut [u8], shape: &[usize], size: usize) -> Self {
        let view = View::new(bytes.as_mut_ptr(), shape, None, size);
        assert!(view.byte_len() <= bytes.len());
        Self(view, PhantomData)
    }

    /// # Safety
    ///
    /// Each element must be writable, apart from the others, and used by nothing else for `'a`.
    pub unsafe fn from_raw(
        start: *mut u8,
        shape: &[usize],
        strides: Option<&[isize]>,
        size: usize,
    ) -> Self {
        Self(View::new(start, shape, strides, size), PhantomData)
    }

    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    pub fn part(&mut self, indices: &Region) -> Output<'_> {
        Output(self.0.part(indices), PhantomData)
    }

    /// The same elements in a shape that differs only by axes of one element.
    pub fn reshaped(mut self, shape: &[usize]) -> Self {
        let mut long = self.0.shape.iter().zip(&self.0.strides).filter(|(count, _)| **count != 1);
        let stride = |&count: &usize| match count {
            1 => 0,
            _ => *long.next().filter(|old| *old.0 == count).expect("the long axes are the same").1,
        };
        (self.0.strides, self.0.shape) = (shape.iter().map(stride).collect(), shape.into());
        self
    }

    /// The same bytes, with one more axis along which each element falls into so many parts.
    pub fn in_parts(&mut self, count: usize) -> Output<'_> {
        let mut view = self.0.clone();
        assert!(view.size.is_multiple_of(count));
        view.size /= count;
        view.shape.push(count);
        view.strides.push(view.size as isize);
        Output(view, PhantomData)
    }

    /// Each tile of the region that this array holds, with its part of the array.
    pub(crate) fn tiles<'b>(
        &'b mut self,
        region: &'b Region,
        cell: &'b [usize],
    ) -> impl Iterator<Item = (Tile, Output<'b>)> {
        // Tiles share no element, so each part is exclusive.
        region.tiles(cell).map(|tile| {
            let part = Output(self.0.part(&tile.indices), PhantomData);
            (tile, part)
        })
    }

    /// Its bytes, if they lie in C order with no gaps. Only initialised bytes may be put there.
    pub fn as_packed(&mut self) -> Option<&mut [MaybeUninit<u8>]> {
        // SAFETY: the elements are exactly these bytes.
        self.0
            .is_packed()
            .then(|| unsafe { slice::from_raw_parts_mut(self.0.start.cast(), self.0.byte_len()) })
    }

    /// Lets `work` change the bytes in C order.
    pub fn through_packed(
        &mut self,
        work: impl FnOnce(&mut [MaybeUninit<u8>]) -> Result<()>,
    ) -> Result<()> {
        if let Some(bytes) = self.as_packed() {
            return work(bytes);
        }
        let (shape, size) = (self.0.shape.clone(), self.0.size);
        let mut bytes = Input(self.0.clone(), PhantomData).to_buffer()?;
        Output::packed(&mut bytes, &shape, size).through_packed(work)?;
        self.copy_from(&Input::packed(&bytes, &shape, size));
        Ok(())
    }

    pub fn copy_from(&mut self, source: &Input) {
        let (to, from) = (&self.0, &source.0);
        assert_eq!((&to.shape, to.size), (&from.shape, from.size));
        if to.byte_len() == 0 {
            return;
        }
        let (packed, len) = to.packed_tail().min(from.packed_tail());
        let axes = (0..to.shape.len() - packed).filter(|axis| to.shape[*axis] > 1);
        let loops: PerAxis<_> =
            axes.map(|axis| (to.shape[axis], to.strides[axis], from.strides[axis])).collect();
        // SAFETY: the loops lead to the elements of both views, and an output overlaps no input.
        unsafe {
            match len {
                1 => copy::<1>(to.start, from.start, &loops, len),
                2 => copy::<2>(to.start, from.start, &loops, len),
                4 => copy::<4>(to.start, from.start, &loops, len),
                8 => copy::<8>(to.start, from.start, &loops, len),
                _ => copy::<0>(to.start, from.start, &loops, len),
            }
        }
    }
}

/// Copies runs of `len` bytes. Unless `LEN` is 0 it is that length, which spares short runs a call.
///
/// # Safety
///
/// Each loop is a count and the two strides. All runs must be valid, and no two may overlap.
unsafe fn copy<const LEN: usize>(
    to: *mut u8,
    from: *const u8,
    loops: &[(usize, isize, isize)],
    len: usize,
) {
    let ((count, to_stride, from_stride), inner) =
        loops.split_first().map_or(((1, 0, 0), loops), |(first, rest)| (*first, rest));
    for index in 0..count as isize {
        // SAFETY: the caller promises this.
        unsafe {
            let (to, from) = (to.offset(index * to_stride), from.offset(index * from_stride));
            match inner {
                [] => ptr::copy_nonoverlapping(from, to, if LEN == 0 { len } else { LEN }),
                _ => copy::<LEN>(to, from, inner, len),
            }
        }
    }
}
