//! Cutting a chunk into blocks.

use std::ops::Range;

use crate::{Error, Layout, Result};

/// The size of the largest block. A compressor has 4 GiB for its input, its output and its work.
pub const MAX_BLOCK_BYTES: usize = 1 << 30;

/// How axes are divided into nearly equal pieces. It must never depend on the resources at hand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Along one axis. Slower axes go step by step and faster ones whole, so the blocks follow each
    /// other in memory.
    Slabs {
        /// The axis that is divided.
        axis: usize,
        /// Into how many pieces it is divided.
        pieces: usize,
    },
    /// Into so many pieces along each axis.
    Boxes(Vec<usize>),
}

/// The positions that one of the pieces of an extent covers.
fn piece(extent: usize, pieces: usize, nth: usize) -> Range<usize> {
    let edge = |nth: usize| (nth as u128 * extent as u128 / pieces as u128) as usize;
    edge(nth)..edge(nth + 1)
}

/// The digits of an index, each below its own base, with the last one the fastest.
fn digits(mut index: usize, bases: &[usize]) -> Vec<usize> {
    let mut digits = vec![0; bases.len()];
    for (digit, base) in digits.iter_mut().zip(bases).rev() {
        (*digit, index) = (index % base, index / base);
    }
    digits
}

impl Cut {
    /// The chunk is a single block.
    pub const WHOLE: Self = Self::Slabs { axis: 0, pieces: 1 };

    /// A cut into slabs of about `target` bytes.
    pub fn aiming_for(layout: &Layout, target: usize) -> Self {
        let mut len = layout.byte_len();
        if len <= target {
            return Self::WHOLE;
        }
        let last = layout.shape().len() - 1;
        let mut axis = 0;
        // A step that is a little too long makes a better block than two halves of it do.
        while axis < last && len / layout.shape()[axis] > target + target / 2 {
            len /= layout.shape()[axis];
            axis += 1;
        }
        // An even number keeps two threads equally busy.
        let pieces = len.div_ceil(target).next_multiple_of(2).min(layout.shape()[axis]);
        Self::Slabs { axis, pieces }
    }

    /// A cut into boxes of about `target` bytes, whose sides are as equal as the chunk allows.
    pub fn into_cubes(layout: &Layout, target: usize) -> Self {
        let shape = layout.shape();
        let mut pieces = vec![1; shape.len()];
        let side = |pieces: &[usize], axis: usize| shape[axis].div_ceil(pieces[axis]);
        while Self::largest(layout, &pieces) > (target + target / 2).max(layout.element().size()) {
            // Of two sides that are as long, this takes the slower.
            let longest = (0..shape.len()).rev().max_by_key(|axis| side(&pieces, *axis));
            let longest = longest.expect("there is an axis");
            pieces[longest] = (pieces[longest] + 1 + pieces[longest] / 16).min(shape[longest]);
        }
        match (0..shape.len()).rfind(|axis| pieces[*axis] > 1) {
            None => Self::WHOLE,
            Some(axis) if pieces[..axis] == shape[..axis] => {
                Self::Slabs { axis, pieces: pieces[axis] }
            }
            Some(_) => Self::Boxes(pieces),
        }
    }

    /// The same cut, which also parts the two positions of the last axis of `layout`.
    pub fn with_parts_apart(&self, layout: &Layout) -> Self {
        let mut pieces = self.pieces(layout);
        *pieces.last_mut().expect("there is an axis") = 2;
        Self::Boxes(pieces)
    }

    /// Whether the blocks follow each other in the chunk's memory.
    pub fn is_in_order(&self) -> bool {
        matches!(self, Self::Slabs { .. })
    }

    /// Into how many pieces each axis is divided.
    pub fn pieces(&self, layout: &Layout) -> Vec<usize> {
        match *self {
            Self::Boxes(ref pieces) => pieces.clone(),
            Self::Slabs { axis, pieces } => {
                let faster = std::iter::repeat_n(1, layout.shape().len() - axis - 1);
                layout.shape()[..axis].iter().copied().chain([pieces]).chain(faster).collect()
            }
        }
    }

    /// The bytes of the largest block.
    fn largest(layout: &Layout, pieces: &[usize]) -> usize {
        let sides =
            layout.shape().iter().zip(pieces).map(|(extent, pieces)| extent.div_ceil(*pieces));
        layout.element().size() * sides.product::<usize>()
    }

    /// Refuses a cut that doesn't fit the layout, or leaves a block too large.
    pub(super) fn check(&self, layout: &Layout) -> Result<()> {
        let (shape, fits) =
            (layout.shape(), |pieces, extent: &usize| (1..=*extent).contains(pieces));
        let largest = match self {
            Self::Slabs { axis, pieces } => (shape.get(*axis))
                .filter(|extent| *self == Self::WHOLE || fits(pieces, extent))
                .map(|extent| layout.slab(*axis, extent.div_ceil(*pieces)).byte_len()),
            Self::Boxes(pieces) => (pieces.len() == shape.len()
                && pieces.iter().zip(shape).all(|it| fits(it.0, it.1)))
            .then(|| Self::largest(layout, pieces)),
        };
        let is_sound = largest.is_some_and(|len| len <= MAX_BLOCK_BYTES);
        is_sound.then_some(()).ok_or_else(|| Error::corrupt("its blocks don't fit the chunk"))
    }

    /// The layout of each block, in order.
    pub fn blocks<'a>(&self, layout: &'a Layout) -> impl Iterator<Item = Layout> + use<'a> {
        let cut = self.clone();
        let count = match cut {
            _ if layout.byte_len() == 0 => 0,
            Self::Slabs { axis, pieces } => {
                layout.shape()[..axis].iter().product::<usize>() * pieces
            }
            Self::Boxes(ref pieces) => pieces.iter().product(),
        };
        (0..count).map(move |index| match cut {
            Self::Slabs { axis, pieces } => {
                layout.slab(axis, piece(layout.shape()[axis], pieces, index % pieces).len())
            }
            Self::Boxes(ref pieces) => {
                layout.part(sides(layout.shape(), pieces, index).map(|side| side.len()))
            }
        })
    }

    /// Copies a chunk's bytes from C order into the order of its blocks.
    pub fn gather<T: Copy>(&self, layout: &Layout, chunk: &[T], blocks: &mut [T]) {
        self.each_run(layout, |place, at, len| {
            copy(&mut blocks[at..][..len], &chunk[place..][..len])
        });
    }

    /// Undoes [`Self::gather`].
    pub fn scatter<T: Copy>(&self, layout: &Layout, blocks: &[T], chunk: &mut [T]) {
        self.each_run(layout, |place, at, len| {
            copy(&mut chunk[place..][..len], &blocks[at..][..len])
        });
    }

    /// Shows `visit` each row of each block: its start in the chunk, that among the blocks, and its
    /// length, all in bytes.
    #[inline(always)]
    fn each_run(&self, layout: &Layout, mut visit: impl FnMut(usize, usize, usize)) {
        let (shape, size, mut at) = (layout.shape(), layout.element().size(), 0);
        let stride = |axis: usize| size * shape[axis + 1..].iter().product::<usize>();
        let (strides, pieces): (Vec<_>, _) =
            ((0..shape.len()).map(stride).collect(), self.pieces(layout));
        for index in 0..if layout.byte_len() == 0 { 0 } else { pieces.iter().product() } {
            let sides: Vec<_> = sides(shape, &pieces, index).collect();
            let mut place: usize =
                sides.iter().zip(&strides).map(|(side, stride)| side.start * stride).sum();
            let (row, slower) = sides.split_last().expect("there is an axis");
            let mut steps = vec![0; slower.len()];
            loop {
                visit(place, at, row.len() * size);
                at += row.len() * size;
                let Some(axis) =
                    (0..slower.len()).rfind(|axis| steps[*axis] + 1 < slower[*axis].len())
                else {
                    break;
                };
                (axis + 1..slower.len())
                    .for_each(|it| place -= std::mem::take(&mut steps[it]) * strides[it]);
                (steps[axis], place) = (steps[axis] + 1, place + strides[axis]);
            }
        }
    }
}

/// The positions that the box with an index covers along each axis.
fn sides(shape: &[usize], pieces: &[usize], index: usize) -> impl Iterator<Item = Range<usize>> {
    let axes = shape.iter().zip(pieces).zip(digits(index, pieces));
    axes.map(|((extent, pieces), nth)| piece(*extent, *pieces, nth))
}

/// The blocks that share an element with the box `ranges`, in an array whose axes are divided into
/// so many [`Cut::pieces`]. Each comes with its index, and the positions that it covers.
pub fn blocks_within(
    shape: &[usize],
    pieces: &[usize],
    ranges: &[Range<usize>],
) -> impl Iterator<Item = (usize, Vec<Range<usize>>)> {
    let nth = |axis: usize, at: usize| {
        (((at as u128 + 1) * pieces[axis] as u128 - 1) / shape[axis] as u128) as usize
    };
    let first = move |axis: usize| nth(axis, ranges[axis].start);
    let count = |axis: usize| nth(axis, ranges[axis].end - 1) + 1 - first(axis);
    let counts: Vec<usize> = (0..shape.len()).map(count).collect();
    (0..counts.iter().product()).map(move |number| {
        let steps = digits(number, &counts).into_iter().enumerate();
        let index = steps.fold(0, |index, (axis, step)| index * pieces[axis] + first(axis) + step);
        (index, sides(shape, pieces, index).collect())
    })
}

/// The rows of a part of complex numbers have one element, for which a call would take too long.
#[inline(always)]
fn copy<T: Copy>(to: &mut [T], from: &[T]) {
    match from.len() {
        4 => to[..4].copy_from_slice(&from[..4]),
        8 => to[..8].copy_from_slice(&from[..8]),
        _ => to.copy_from_slice(from),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Element;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn blocks_cover_the_chunk_and_stay_near_the_target(
            shape in prop::collection::vec(1_usize..40, 1..5),
            size in 1_usize..20,
            target in 64_usize..50_000,
        ) {
            let layout = Layout::new(Element::Opaque(size), shape).unwrap();
            let cut = Cut::aiming_for(&layout, target);
            prop_assert!(cut.check(&layout).is_ok());
            let lens: Vec<usize> = cut.blocks(&layout).map(|block| block.byte_len()).collect();
            prop_assert_eq!(lens.iter().sum::<usize>(), layout.byte_len());
            prop_assert!(lens.iter().all(|&len| len > 0 && len <= 2 * target));
        }

        #[test]
        fn the_blocks_within_a_box_are_those_that_a_scan_finds(
            axes in prop::collection::vec([1_usize..30, 1..30, 0..30, 0..30], 1..4),
        ) {
            let (shape, pieces): (Vec<_>, Vec<_>) = axes.iter().map(|it| (it[0], it[1].min(it[0]))).unzip();
            let range = |&[extent, _, a, b]: &[usize; 4]| (a % extent).min(b % extent)..(a % extent).max(b % extent) + 1;
            let ranges: Vec<_> = axes.iter().map(range).collect();
            let all = (0..pieces.iter().product()).map(|index| (index, Vec::from_iter(sides(&shape, &pieces, index))));
            let meets = |(a, b): (&Range<usize>, &Range<usize>)| a.start < b.end && b.start < a.end;
            let expected: Vec<_> = all.filter(|(_, sides)| sides.iter().zip(&ranges).all(meets)).collect();
            prop_assert_eq!(Vec::from_iter(blocks_within(&shape, &pieces, &ranges)), expected);
        }

        #[test]
        fn cubes_are_boxes_of_the_chunk_with_sides_alike(
            shape in prop::collection::vec(1_usize..24, 1..5),
            target in 8_usize..5000,
        ) {
            let layout = Layout::new(Element::U8, shape.clone()).unwrap();
            let cut = Cut::into_cubes(&layout, target);
            prop_assert!(cut.check(&layout).is_ok());
            let places: Vec<usize> = (0..layout.byte_len()).collect();
            let (mut gathered, mut back) = (vec![0; places.len()], vec![0; places.len()]);
            cut.gather(&layout, &places, &mut gathered);
            cut.scatter(&layout, &gathered, &mut back);
            prop_assert_eq!(&back, &places);
            prop_assert!(!cut.is_in_order() || gathered == places);
            let mut rest = &gathered[..];
            for block in cut.blocks(&layout) {
                let own = rest.split_off(..block.byte_len()).unwrap();
                prop_assert!(own.len() <= 2 * target && own.is_sorted());
                let [first, last] = [own[0], own[own.len() - 1]].map(|it| digits(it, &shape));
                let longest = block.shape().iter().max().unwrap();
                for (axis, side) in block.shape().iter().enumerate() {
                    prop_assert_eq!(last[axis] + 1 - first[axis], *side);
                    prop_assert!(*side == shape[axis] || 3 * side + 1 >= *longest);
                }
            }
        }
    }
}
