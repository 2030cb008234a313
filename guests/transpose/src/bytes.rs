//! Between elements and byte planes. Plane `k` holds byte `k` of every element.

use std::array;

use crate::vectors::{LANES, join, load, split, store};

/// Fills `planes` from as many bytes of `elements`, each of which has `size` bytes.
pub fn to_planes(size: usize, elements: &[u8], planes: &mut [u8]) {
    assert_eq!(elements.len(), planes.len());
    let count = elements.len() / size;
    let done = match size {
        1 => return planes.copy_from_slice(elements),
        2 => split_fixed::<2>(elements, planes),
        4 => split_fixed::<4>(elements, planes),
        8 => split_fixed::<8>(elements, planes),
        _ => split_any(size, elements, planes),
    };
    for (index, element) in elements.chunks_exact(size).enumerate().skip(done) {
        for (plane, &byte) in element.iter().enumerate() {
            planes[plane * count + index] = byte;
        }
    }
}

/// The inverse of [`to_planes`].
pub fn from_planes(size: usize, planes: &[u8], elements: &mut [u8]) {
    assert_eq!(elements.len(), planes.len());
    let count = elements.len() / size;
    let done = match size {
        1 => return elements.copy_from_slice(planes),
        2 => join_fixed::<2>(planes, elements),
        4 => join_fixed::<4>(planes, elements),
        8 => join_fixed::<8>(planes, elements),
        _ => join_any(size, planes, elements),
    };
    for (index, element) in elements.chunks_exact_mut(size).enumerate().skip(done) {
        for (plane, byte) in element.iter_mut().enumerate() {
            *byte = planes[plane * count + index];
        }
    }
}

// The functions below work on groups of 16 elements, and return how many elements they did.

fn split_fixed<const N: usize>(elements: &[u8], planes: &mut [u8]) -> usize {
    let count = elements.len() / N;
    for (index, group) in elements.chunks_exact(N * LANES).enumerate() {
        let vectors = split::<N>(array::from_fn(|k| load(group, k * LANES)));
        for (plane, vector) in vectors.into_iter().enumerate() {
            store(planes, plane * count + index * LANES, vector);
        }
    }
    count / LANES * LANES
}

fn join_fixed<const N: usize>(planes: &[u8], elements: &mut [u8]) -> usize {
    let count = elements.len() / N;
    for (index, group) in elements.chunks_exact_mut(N * LANES).enumerate() {
        let vectors = join::<N>(array::from_fn(|k| load(planes, k * count + index * LANES)));
        for (k, vector) in vectors.into_iter().enumerate() {
            store(group, k * LANES, vector);
        }
    }
    count / LANES * LANES
}

/// How many elements can go in 16 by 16 tiles, which reach up to 15 bytes past an element's end.
fn tiled_count(size: usize, byte_len: usize) -> usize {
    let overrun = size.next_multiple_of(LANES) - size;
    byte_len.saturating_sub(overrun) / size / LANES * LANES
}

fn split_any(size: usize, elements: &[u8], planes: &mut [u8]) -> usize {
    let (count, tiled) = (elements.len() / size, tiled_count(size, elements.len()));
    for first in (0..tiled).step_by(LANES) {
        for offset in (0..size).step_by(LANES) {
            let tile =
                split::<LANES>(array::from_fn(|k| load(elements, (first + k) * size + offset)));
            for (plane, vector) in (offset..size).zip(tile) {
                store(planes, plane * count + first, vector);
            }
        }
    }
    tiled
}

fn join_any(size: usize, planes: &[u8], elements: &mut [u8]) -> usize {
    let (count, tiled) = (elements.len() / size, tiled_count(size, elements.len()));
    for first in (0..tiled).step_by(LANES) {
        // The last tile goes first, so that whatever it spills into the next element is replaced.
        for offset in (0..size).step_by(LANES).rev() {
            let plane = |k: usize| (offset + k).min(size - 1);
            let tile = join::<LANES>(array::from_fn(|k| load(planes, plane(k) * count + first)));
            for (k, vector) in tile.into_iter().enumerate() {
                store(elements, (first + k) * size + offset, vector);
            }
        }
    }
    tiled
}
