//! What a metric is shown of a block and its decoded form.

use h5zwasm_format::number::Number;
use h5zwasm_format::tolerance::Tolerance;
use h5zwasm_format::{Element, Error, Layout, Result, with_number};

use crate::pipeline::guard::{Guard, Marks};
use crate::sandbox::Comparison;

/// The views in which a block must meet its limits. There are none if no valid value has changed.
///
/// HDF5 pads the chunks at a dataset's edge, and nothing tells padding from data. So there is the
/// whole block, and the corner that holds data for certain, which is the same however the chunk is
/// padded. `is_whole` is false for a chunk that has lost its padding, and so has only the corner.
pub fn views(
    marks: &Marks,
    layout: &Layout,
    pair: [&[u8]; 2],
    is_whole: bool,
) -> Result<Vec<Comparison>> {
    let element = layout.element();
    if !element.is_number() || pair.iter().any(|block| block.len() != layout.byte_len()) {
        return Err(Error::invalid("metrics take two blocks of numbers that fit their layout"));
    }
    let valid = Guard { element, tolerance: Tolerance::default(), marks }.valid_places(pair[0]);
    let [original, decoded]: [Vec<f64>; 2] = pair.map(|block| {
        with_number!(element, T => {
            let values = block.chunks_exact(T::SIZE).map(|it| T::read(it).to_f64());
            values.zip(&valid).map(|(value, is_valid)| if *is_valid { value } else { 0.0 }).collect()
        }, else Vec::new())
    });
    let is_rounded = |value: &f64| value.abs() >= 2_f64.powi(53);
    let is_wide = matches!(element, Element::I64 | Element::U64);
    if is_wide && pair[0] != pair[1] && original.iter().chain(&decoded).any(is_rounded) {
        return Err(Error::invalid("metrics work in doubles, which hold no integers beyond 2^53"));
    }
    let whole = Comparison { layout: layout.clone(), original, decoded, valid };
    let mut views = match corner_of(&whole) {
        corner if corner == layout.shape() => vec![whole],
        corner => {
            let corner = Layout::new(element, corner).ok().map(|it| cropped(&whole, it));
            is_whole.then_some(whole).into_iter().chain(corner).collect()
        }
    };
    views.retain(|view| view.original != view.decoded);
    Ok(views)
}

/// The position along each axis of the element at `index`, the fastest axis first.
fn position(mut index: usize, shape: &[usize]) -> impl Iterator<Item = usize> {
    shape.iter().rev().map(move |extent| {
        let at = index % extent;
        index /= extent;
        at
    })
}

/// The extents of the smallest box from the origin that holds all valid values other than zero.
fn corner_of(block: &Comparison) -> Vec<usize> {
    let shape = block.layout.shape();
    let (mut corner, len) = (vec![0; shape.len()], shape[shape.len() - 1]);
    for (start, row) in (0..).step_by(len).zip(block.original.chunks(len)) {
        let Some(last) = row.iter().rposition(|value| *value != 0.0) else { continue };
        for (end, at) in corner.iter_mut().rev().zip(position(start + last, shape)) {
            *end = (*end).max(at + 1);
        }
    }
    corner
}

fn cropped(block: &Comparison, corner: Layout) -> Comparison {
    fn crop<T: Copy>(values: &[T], shape: &[usize], corner: &[usize]) -> Vec<T> {
        let (len, kept) = (shape[shape.len() - 1], corner[corner.len() - 1]);
        let is_inside = |start: &usize| {
            position(*start, shape).zip(corner.iter().rev()).all(|(at, end)| at < *end)
        };
        let starts = (0..values.len()).step_by(len).filter(is_inside);
        starts.flat_map(|start| &values[start..][..kept]).copied().collect()
    }
    let shape = block.layout.shape();
    Comparison {
        original: crop(&block.original, shape, corner.shape()),
        decoded: crop(&block.decoded, shape, corner.shape()),
        valid: crop(&block.valid, shape, corner.shape()),
        layout: corner,
    }
}
