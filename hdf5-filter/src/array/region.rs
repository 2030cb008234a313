//! Evenly spaced selections, and how they fall on a grid of chunks.

use h5zwasm::{Error, ErrorKind, Result};

/// `count` positions along one axis, from `start` on and `step` apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are as in an HDF5 hyperslab")]
pub struct Axis {
    pub start: u64,
    pub step: u64,
    pub count: u64,
}

impl Axis {
    /// Neighbouring positions.
    pub fn range(start: u64, count: u64) -> Self {
        Self { start, step: 1, count }
    }

    /// One past the last position, unless that overflows.
    pub(crate) fn end(self) -> Option<u64> {
        let Some(last) = self.count.checked_sub(1) else { return Some(0) };
        last.checked_mul(self.step)?.checked_add(self.start)?.checked_add(1)
    }

    /// The positions that `indices` pick out of these.
    pub(crate) fn pick(self, indices: Self) -> Self {
        let step = if indices.count > 1 { self.step * indices.step } else { 1 };
        Self { start: self.start + self.step * indices.start, step, count: indices.count }
    }

    /// The positions that both have, as indices into each.
    pub(crate) fn common(self, other: Self) -> Option<[Self; 2]> {
        let end = self.end()?.min(other.end()?);
        // Walking the sparser one, the two meet within as many steps as the denser one's is long.
        let (sparse, dense) = if self.step < other.step { (other, self) } else { (self, other) };
        let first = dense.start.saturating_sub(sparse.start).div_ceil(sparse.step);
        let positions = (first..sparse.count).map(|index| sparse.start + index * sparse.step);
        let mut meetings = positions
            .take_while(|at| *at < end)
            .take(2 * dense.step.min(1 << 62) as usize)
            .filter(|at| (at - dense.start).is_multiple_of(dense.step));
        let start = meetings.next()?;
        let step = meetings.next().map(|second| second - start);
        let count = step.map_or(1, |step| (end - 1 - start) / step + 1);
        Some([self, other].map(|axis| Self {
            start: (start - axis.start) / axis.step,
            step: step.map_or(1, |step| step / axis.step),
            count,
        }))
    }
}

/// A part of a dataset, with the slowest axis first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region(pub Vec<Axis>);

/// What a region has of one cell of a grid.
#[derive(Clone)]
pub(crate) struct Tile {
    /// The cell's first element.
    pub origin: Vec<u64>,
    /// Its elements, as indices into the region.
    pub indices: Region,
    /// The same, in the dataset.
    pub region: Region,
}

impl Region {
    /// All of an array.
    pub fn whole(shape: &[u64]) -> Self {
        Self(shape.iter().map(|&count| Axis::range(0, count)).collect())
    }

    /// Refuses a region that doesn't lie within a dataset of this shape.
    pub(crate) fn check(&self, shape: &[u64], element_size: usize) -> Result<()> {
        let refuse = |message: String| Err(Error::new(ErrorKind::Invalid, message));
        if self.0.len() != shape.len() {
            return refuse(format!(
                "the region has rank {}, and the dataset {}",
                self.0.len(),
                shape.len()
            ));
        }
        for (index, (axis, &extent)) in self.0.iter().zip(shape).enumerate() {
            let Axis { start, step, count } = *axis;
            if step == 0 || axis.end().is_none_or(|end| end > extent) {
                return refuse(format!(
                    "{count} elements from {start} on, with a step of {step}, don't fit into axis {index} of the dataset, which has {extent}"
                ));
            }
        }
        let bytes = self
            .0
            .iter()
            .try_fold(element_size as u64, |bytes, axis| bytes.checked_mul(axis.count.max(1)));
        if bytes.is_none_or(|bytes| bytes > i64::MAX as u64) {
            return refuse("the region is larger than any memory".into());
        }
        Ok(())
    }

    pub(crate) fn shape(&self) -> Vec<usize> {
        self.0.iter().map(|axis| axis.count as usize).collect()
    }

    /// The number of elements.
    pub(crate) fn len(&self) -> usize {
        self.0.iter().map(|axis| axis.count as usize).product()
    }

    /// The start, the step and the count of each axis.
    pub(crate) fn picks(&self) -> Vec<[usize; 3]> {
        self.0.iter().map(|it| [it.start, it.step, it.count].map(|it| it as usize)).collect()
    }

    /// The starts, the steps and the counts.
    pub(crate) fn columns(&self) -> [Vec<u64>; 3] {
        let fields: [fn(&Axis) -> u64; 3] = [|it| it.start, |it| it.step, |it| it.count];
        fields.map(|field| self.0.iter().map(field).collect())
    }

    pub(crate) fn pick(&self, indices: &Self) -> Self {
        Self(self.0.iter().zip(&indices.0).map(|(axis, indices)| axis.pick(*indices)).collect())
    }

    /// How many cells it touches.
    pub(crate) fn tile_count(&self, cell: &[usize]) -> u64 {
        let along = |(axis, &size): (&Axis, &usize)| {
            let cells = axis
                .end()
                .unwrap_or(0)
                .div_ceil(size as u64)
                .saturating_sub(axis.start / size as u64);
            cells.min(axis.count)
        };
        self.0.iter().zip(cell).map(along).fold(1, u64::saturating_mul)
    }

    /// Its tiles in C order. No two share an element.
    pub(crate) fn tiles<'a>(&'a self, cell: &'a [usize]) -> impl Iterator<Item = Tile> + 'a {
        assert_eq!(self.0.len(), cell.len());
        // The indices along an axis, from `first` to the end of its cell.
        let run = |axis: usize, first: u64| {
            let (Axis { start, step, count }, size) = (self.0[axis], cell[axis] as u64);
            let room = size - (start + first * step) % size;
            Axis::range(first, room.div_ceil(step).min(count - first))
        };
        let first =
            (self.len() > 0).then(|| Region((0..cell.len()).map(|axis| run(axis, 0)).collect()));
        let next = move |before: &Region| {
            let end = |axis: usize| before.0[axis].start + before.0[axis].count;
            let moving = (0..cell.len()).rfind(|axis| end(*axis) < self.0[*axis].count)?;
            let mut next = before.clone();
            next.0[moving] = run(moving, end(moving));
            (moving + 1..cell.len()).for_each(|axis| next.0[axis] = run(axis, 0));
            Some(next)
        };
        std::iter::successors(first, next).map(move |indices| {
            let region = self.pick(&indices);
            let origin = |(axis, &size): (&Axis, &usize)| axis.start - axis.start % size as u64;
            Tile { origin: region.0.iter().zip(cell).map(origin).collect(), indices, region }
        })
    }

    /// A cell of whole chunks, of which the region has about `len` elements.
    pub(crate) fn coarse_cell(&self, chunk: Option<&[usize]>, len: usize) -> Vec<usize> {
        let mut cell = chunk.map_or_else(|| vec![1; self.0.len()], Vec::from);
        let inside = |axis: &Axis, size: usize| {
            size.div_ceil(axis.step as usize).min(axis.count as usize).max(1)
        };
        let in_one = self.0.iter().zip(&cell).map(|(axis, size)| inside(axis, *size));
        let mut room = len / in_one.fold(1, usize::saturating_mul);
        for (axis, size) in self.0.iter().zip(&mut cell).rev() {
            let (end, touched) =
                (axis.end().unwrap_or(0) as usize, Self(vec![*axis]).tile_count(&[*size]) as usize);
            if touched > room {
                *size = size
                    .saturating_mul(room.max(1))
                    .saturating_mul((axis.step as usize / *size).max(1));
                break;
            }
            *size = end.max(1).checked_next_multiple_of(*size).unwrap_or(*size);
            room /= touched.max(1);
        }
        cell
    }
}

impl Tile {
    /// Its elements, as indices into its cell.
    pub fn within_cell(&self) -> Region {
        let shift = |(axis, origin): (&Axis, &u64)| Axis { start: axis.start - origin, ..*axis };
        Region(self.region.0.iter().zip(&self.origin).map(shift).collect())
    }

    /// Whether it has all of its cell that lies within a dataset of this shape.
    pub fn covers(&self, cell: &[usize], shape: &[u64]) -> bool {
        let extent = |axis: usize| (shape[axis] - self.origin[axis]).min(cell[axis] as u64);
        self.region.0.iter().enumerate().all(|(index, axis)| axis.count == extent(index))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn axis() -> impl Strategy<Value = Axis> {
        (0_u64..30, 1_u64..9, 0_u64..20).prop_map(|(start, step, count)| Axis {
            start,
            step,
            count,
        })
    }

    fn positions(axis: Axis) -> Vec<u64> {
        (0..axis.count).map(|index| axis.start + index * axis.step).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn common_positions_are_all_found(a in axis(), b in axis()) {
            let expected: Vec<_> = positions(a).into_iter().filter(|at| positions(b).contains(at)).collect();
            let found = a.common(b).map(|[in_a, in_b]| [a.pick(in_a), b.pick(in_b)].map(positions));
            prop_assert_eq!(found.unwrap_or_default(), [expected.clone(), expected]);
        }

        #[test]
        fn tiles_part_a_region(axes in prop::collection::vec((axis(), 1_usize..12), 0..4), len in 1_usize..3000) {
            let (axes, chunk): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
            let region = Region(axes);
            prop_assert_eq!(region.tiles(&chunk).count() as u64, region.tile_count(&chunk));
            let coarse = region.coarse_cell(Some(&chunk), len);
            prop_assert!(coarse.iter().zip(&chunk).all(|(coarse, fine)| coarse % fine == 0));
            for cell in [&chunk, &coarse] {
                let tiles: Vec<_> = region.tiles(cell).collect();
                prop_assert_eq!(tiles.iter().map(|tile| tile.region.len()).sum::<usize>(), region.len());
                prop_assert!(tiles.is_sorted_by(|a, b| a.origin < b.origin));
                for tile in tiles {
                    prop_assert!(tile.region.len() <= 8 * len.max(chunk.iter().product()));
                    prop_assert!(tile.within_cell().0.iter().zip(cell).all(|(it, size)| it.end().unwrap() <= *size as u64));
                }
            }
        }
    }
}
