//! The byte shuffle: between elements and their byte planes.
//!
//! Plane `k` holds byte `k` of every element.

use crate::vectors::{LANES, Room, append, collected, join, load, split, store};

/// The byte planes of `elements`, each of which has `size` bytes.
pub fn to_planes(size: usize, elements: &[u8]) -> Vec<u8> {
    collected(|out| append_planes(size, elements, out))
}

/// The inverse of [`to_planes`].
pub fn from_planes(size: usize, planes: &[u8]) -> Vec<u8> {
    collected(|out| append_elements(size, planes, out))
}

/// Appends the planes of the whole elements, and then any bytes that are left over.
pub fn append_planes(size: usize, elements: &[u8], out: &mut Vec<u8>) {
    let (elements, rest) = elements.split_at(elements.len() / size * size);
    out.reserve(elements.len() + rest.len());
    // SAFETY: `write_planes` writes every byte.
    unsafe { append(out, elements.len(), |planes| _ = write_planes(size, elements, planes)) };
    out.extend_from_slice(rest);
}

/// The inverse of [`append_planes`].
pub fn append_elements(size: usize, planes: &[u8], out: &mut Vec<u8>) {
    let (planes, rest) = planes.split_at(planes.len() / size * size);
    out.reserve(planes.len() + rest.len());
    // SAFETY: `write_elements` writes every byte.
    unsafe { append(out, planes.len(), |elements| write_elements(size, planes, elements)) };
    out.extend_from_slice(rest);
}

/// Fills `planes` from as many bytes of `elements`, and returns them.
pub(crate) fn write_planes<'a>(size: usize, elements: &[u8], planes: &'a mut Room) -> &'a [u8] {
    let count = elements.len() / size;
    assert!(elements.len() == count * size && planes.len() == elements.len());
    let done = match size {
        1 => return planes.write_copy_of_slice(elements),
        2 => split_fixed::<2>(elements, planes),
        4 => split_fixed::<4>(elements, planes),
        8 => split_fixed::<8>(elements, planes),
        _ => split_any(size, elements, planes),
    };
    for (index, element) in elements.chunks_exact(size).enumerate().skip(done) {
        for (plane, &byte) in element.iter().enumerate() {
            planes[plane * count + index].write(byte);
        }
    }
    // SAFETY: each byte of each element has gone to a place of its own, and there are no others.
    unsafe { planes.assume_init_ref() }
}

/// The inverse of [`write_planes`].
pub(crate) fn write_elements(size: usize, planes: &[u8], elements: &mut Room) {
    let count = elements.len() / size;
    assert!(elements.len() == count * size && planes.len() == elements.len());
    let done = match size {
        1 => elements.write_copy_of_slice(planes).len(),
        2 => join_fixed::<2>(planes, elements),
        4 => join_fixed::<4>(planes, elements),
        8 => join_fixed::<8>(planes, elements),
        _ => join_any(size, planes, elements),
    };
    for (index, element) in elements.chunks_exact_mut(size).enumerate().skip(done) {
        for (plane, byte) in element.iter_mut().enumerate() {
            byte.write(planes[plane * count + index]);
        }
    }
}

// The kernels below work on groups of 16 elements, and return how many elements they did.

#[inline(never)]
fn split_fixed<const N: usize>(elements: &[u8], planes: &mut Room) -> usize {
    assert_eq!(elements.len(), planes.len());
    let count = elements.len() / N;
    for first in (0..count / LANES).map(|group| group * LANES) {
        // SAFETY: elements `first` to `first + 15` exist, and so do their places in each plane.
        unsafe {
            let group = load::<N>(elements.as_ptr().add(first * N), LANES);
            store(planes.as_mut_ptr().add(first), count, split(group));
        }
    }
    count / LANES * LANES
}

#[inline(never)]
fn join_fixed<const N: usize>(planes: &[u8], elements: &mut Room) -> usize {
    assert_eq!(elements.len(), planes.len());
    let count = elements.len() / N;
    for first in (0..count / LANES).map(|group| group * LANES) {
        // SAFETY: elements `first` to `first + 15` exist, and so do their places in each plane.
        unsafe {
            let group = load::<N>(planes.as_ptr().add(first), count);
            store(elements.as_mut_ptr().add(first * N), LANES, join(group));
        }
    }
    count / LANES * LANES
}

/// How many elements can go in 16 by 16 tiles, which reach up to 15 bytes past an element's end.
fn tiled_count(size: usize, byte_len: usize) -> usize {
    let overrun = size.next_multiple_of(LANES) - size;
    byte_len.saturating_sub(overrun) / size / LANES * LANES
}

fn split_any(size: usize, elements: &[u8], planes: &mut Room) -> usize {
    let (count, tiled) = (elements.len() / size, tiled_count(size, elements.len()));
    for first in (0..tiled).step_by(LANES) {
        for offset in (0..size).step_by(LANES) {
            // SAFETY: `tiled_count` keeps the whole tile inside `elements`.
            let tile = unsafe { load::<LANES>(elements.as_ptr().add(first * size + offset), size) };
            for (plane, vector) in (offset..size).zip(split(tile)) {
                let place = &mut planes[plane * count + first..][..LANES];
                // SAFETY: `place` has room for one vector.
                unsafe { store(place.as_mut_ptr(), 0, [vector]) };
            }
        }
    }
    tiled
}

fn join_any(size: usize, planes: &[u8], elements: &mut Room) -> usize {
    let (count, tiled) = (elements.len() / size, tiled_count(size, elements.len()));
    for first in (0..tiled).step_by(LANES) {
        // The last tile goes first, so that whatever it spills into the next element is replaced.
        for offset in (0..size).step_by(LANES).rev() {
            let tile = std::array::from_fn(|k| {
                let place = &planes[(offset + k).min(size - 1) * count + first..][..LANES];
                // SAFETY: `place` holds one vector.
                unsafe { load::<1>(place.as_ptr(), 0)[0] }
            });
            // SAFETY: `tiled_count` keeps the whole tile inside `elements`.
            unsafe {
                store::<LANES>(elements.as_mut_ptr().add(first * size + offset), size, join(tile))
            };
        }
    }
    tiled
}
