//! Boxes within an array, and tilings that cut an array into boxes.

use std::iter;

use h5zwasm_hdf5::array::memory::{Input, Output};
use h5zwasm_hdf5::direct::{Axis, Region};

/// A box of elements, with the slowest axis first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hyperslab {
    pub start: Vec<u64>,
    pub count: Vec<u64>,
}

impl Hyperslab {
    pub fn whole(shape: &[u64]) -> Self {
        Self { start: vec![0; shape.len()], count: shape.into() }
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.count.iter().fold(1, |len, count| len.saturating_mul(*count))
    }

    /// The largest box of at most `limit` elements that goes on from the first `done` in C order.
    pub fn piece(&self, mut done: u64, limit: u64) -> Self {
        let (mut piece, mut room) = (self.clone(), limit.max(1));
        for axis in (0..self.count.len()).rev() {
            let (extent, position) = (self.count[axis], done % self.count[axis]);
            piece.start[axis] += position;
            piece.count[axis] = room.min(extent - position);
            room = if piece.count[axis] == extent { room / extent } else { 1 };
            done /= extent;
        }
        piece
    }

    /// The elements of `part`, out of `data`, which holds this hyperslab's of `size` bytes each.
    pub fn extract(&self, data: &[u8], size: usize, part: &Self) -> Vec<u8> {
        let mut out = vec![0; part.len() as usize * size];
        let values = Input::packed(data, &self.shape(), size).part(&self.indices_of(part));
        Output::packed(&mut out, &part.shape(), size).copy_from(&values);
        out
    }

    /// The reverse of [`Self::extract`].
    pub fn insert(&self, data: &mut [u8], size: usize, part: &Self, values: &[u8]) {
        let mut all = Output::packed(data, &self.shape(), size);
        all.part(&self.indices_of(part)).copy_from(&Input::packed(values, &part.shape(), size));
    }

    /// The same elements, as the direct chunk engine takes them.
    pub fn region(&self) -> Region {
        Region(
            iter::zip(&self.start, &self.count)
                .map(|(at, count)| Axis::range(*at, *count))
                .collect(),
        )
    }

    fn shape(&self) -> Vec<usize> {
        self.count.iter().map(|count| *count as usize).collect()
    }

    /// Where `part` lies within this hyperslab.
    fn indices_of(&self, part: &Self) -> Region {
        let start = iter::zip(&part.start, &self.start).map(|(at, own)| at - own).collect();
        Self { start, count: part.count.clone() }.region()
    }
}

/// An array that is cut into cells of one shape. Those at its edges may be smaller.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tiling {
    pub shape: Vec<u64>,
    pub cell: Vec<u64>,
}

impl Tiling {
    pub fn new(shape: &[u64], cell: &[u64]) -> Self {
        Self { shape: shape.into(), cell: cell.iter().map(|extent| *extent.max(&1)).collect() }
    }

    /// Cells of at most `len` elements, which span the last axes and cut one evenly.
    pub fn with_cells_of(shape: &[u64], len: u64) -> Self {
        let (mut cell, mut room) = (shape.to_vec(), len.max(1));
        for extent in cell.iter_mut().rev() {
            *extent = if *extent == 0 { room } else { extent.div_ceil(extent.div_ceil(room)) };
            room /= *extent;
        }
        Self::new(shape, &cell)
    }

    /// A tiling whose cells are made of this one's, and have from about `least` to `most` elements.
    /// Within those limits each also covers cells of `other` whole, so that few are read twice.
    pub fn coarser(&self, other: &[u64], least: u64, most: u64) -> Self {
        let counts = self.counts();
        let aligned = |axis: usize| {
            let (own, other) = (self.cell[axis], other[axis].max(1));
            (other / gcd(own, other)).min(counts[axis]).max(1)
        };
        let mut times: Vec<_> = (0..counts.len()).map(aligned).collect();
        let cell = |times: &[u64]| -> Vec<_> {
            iter::zip(times, &self.cell).map(|(times, own)| times.saturating_mul(*own)).collect()
        };
        let len = |times: &[u64]| Self::new(&self.shape, &cell(times)).first().len().max(1);
        while len(&times) > most {
            let Some(largest) = times.iter_mut().filter(|it| **it > 1).max() else { break };
            *largest = largest.div_ceil(2);
        }
        for axis in (0..times.len()).rev() {
            let grown = times[axis].saturating_mul((least / len(&times)).max(1));
            times[axis] = grown.min(counts[axis].max(1));
        }
        Self::new(&self.shape, &cell(&times))
    }

    /// The number of cells along each axis.
    fn counts(&self) -> Vec<u64> {
        iter::zip(&self.shape, &self.cell).map(|(all, one)| all.div_ceil(*one)).collect()
    }

    /// The number of cells.
    pub fn len(&self) -> u64 {
        Hyperslab::whole(&self.counts()).len()
    }

    /// The cell that starts at `origin`, as far as it lies within the array.
    pub fn cell_at(&self, origin: &[u64]) -> Hyperslab {
        let count =
            |axis: usize| self.cell[axis].min(self.shape[axis].saturating_sub(origin[axis]));
        Hyperslab { start: origin.into(), count: (0..origin.len()).map(count).collect() }
    }

    /// No cell is larger than this one.
    pub fn first(&self) -> Hyperslab {
        self.cell_at(&vec![0; self.shape.len()])
    }

    /// The cell with this place in C order.
    pub fn nth(&self, index: u64) -> Hyperslab {
        let place = Hyperslab::whole(&self.counts()).piece(index, 1).start;
        self.cell_at(&iter::zip(place, &self.cell).map(|(at, one)| at * one).collect::<Vec<_>>())
    }

    pub fn cells(&self) -> impl Iterator<Item = Hyperslab> {
        (0..self.len()).map(|index| self.nth(index))
    }

    /// The origins of the cells that share an element with `hyperslab`, which must not be empty.
    pub fn touching(&self, hyperslab: &Hyperslab) -> impl Iterator<Item = Vec<u64>> + use<> {
        let (mut cells, cell) = (hyperslab.clone(), self.cell.clone());
        for (axis, one) in cell.iter().enumerate() {
            cells.start[axis] /= one;
            cells.count[axis] =
                (hyperslab.start[axis] + hyperslab.count[axis]).div_ceil(*one) - cells.start[axis];
        }
        (0..cells.len()).map(move |index| {
            iter::zip(cells.piece(index, 1).start, &cell).map(|(at, one)| at * one).collect()
        })
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
