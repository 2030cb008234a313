//! Level 2's linear predictor: which neighbours, or taps, predict an index, and their weighted sum.

use std::arch::wasm32::{i32x4_add, i32x4_mul, u32x4_splat};

use bytemuck::cast;
use h5zwasm_field::rows::Rows;
use h5zwasm_predict::Word;

use crate::bytes::{Reader, put_number};

/// A block as planes of rows, as in [`Rows`]. The neighbour on the left is `lane` places back.
pub struct Shape {
    pub depth: usize,
    pub height: usize,
    pub width: usize,
    pub lane: usize,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub z: usize,
    pub y: usize,
    pub start: usize,
    /// Rows that have the same neighbours share their weights.
    pub class: usize,
}

/// The spare places at the end of the sums and the indices, so that the last vector of four fits.
pub const SLACK: usize = 3;
/// The classes of rows, by which neighbours they have: in the first, second or a later plane, times
/// the first, second, a middle or the last row.
pub const CLASSES: usize = 12;

/// How many steps back along z, y and x each tap lies. The stream format fixes them.
///
/// The first tap is the base, from which the others count as differences. So its weight is not
/// stored: it makes all weights add up to zero.
#[rustfmt::skip]
pub const TAPS: [[isize; 3]; 22] = [
    [0, 0, 1], [0, 0, 2],
    [0, 1, 0], [0, 1, 1], [0, 1, -1], [0, 1, 2], [0, 2, 0], [0, 2, 1], [0, 2, -1], [0, 2, 2],
    [1, 0, 0], [1, 0, 1], [1, 1, 0], [1, 1, 1], [1, 0, -1], [1, -1, 0], [1, 0, 2], [1, 2, 0],
    [2, 0, 0], [2, 0, 1], [2, 1, 0], [2, 1, 1],
];

impl Shape {
    pub fn new(shape: &[usize]) -> Self {
        let Rows { depth, height, width, lane } = Rows::new(shape);
        Self { depth, height, width, lane }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row> {
        (0..self.depth * self.height).map(|index| {
            let (z, y) = (index / self.height, index % self.height);
            let kind = if y > 1 && y + 1 == self.height { 3 } else { y.min(2) };
            Row { z, y, start: index * self.width, class: 4 * z.min(2) + kind }
        })
    }

    /// The places of a row that have neighbours on both sides.
    pub fn inner(&self) -> std::ops::Range<usize> {
        let start = self.width.min(2 * self.lane);
        start..start.max(self.width - self.lane)
    }

    /// How far back a neighbour lies, if the row has it.
    pub fn distance(&self, row: Row, [z, y, x]: [isize; 3]) -> Option<usize> {
        let exists =
            z <= row.z as isize && (0..self.height as isize).contains(&(row.y as isize - y));
        exists.then(|| {
            ((z * self.height as isize + y) * self.width as isize + x * self.lane as isize) as usize
        })
    }
}

/// For each class of rows, the weights of all taps but the base, with `shift` fractional bits. A
/// class without weights uses the Lorenzo predictor.
pub struct Weights {
    pub shift: u32,
    pub classes: [Option<[u32; TAPS.len() - 1]>; CLASSES],
}

impl Weights {
    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(self.shift as u8);
        put_number(
            out,
            self.classes.iter().rev().fold(0, |set, class| set << 1 | usize::from(class.is_some())),
        );
        self.classes
            .iter()
            .flatten()
            .flatten()
            .for_each(|weight| put_number(out, weight.zigzag() as usize));
    }

    pub fn read(reader: &mut Reader) -> Option<Self> {
        let (shift, set) =
            (reader.byte().ok().filter(|shift| (1..=16).contains(shift))?, reader.number().ok()?);
        let mut classes = [None; CLASSES];
        for class in (0..CLASSES).filter(|class| set >> class & 1 != 0) {
            for weight in classes[class].insert([0; TAPS.len() - 1]) {
                *weight = (reader.number().ok()? as u32).unzigzag();
            }
        }
        Some(Self { shift: shift.into(), classes })
    }

    /// The weights of the base, and of the place before that.
    pub fn in_row(&self, row: Row) -> [u32; 2] {
        self.classes[row.class].map_or([0; 2], |weights| {
            [weights.iter().fold(0, |sum, weight| sum.minus(*weight)), weights[0]]
        })
    }

    /// For each place of a row, how far above the index on its left the prediction lies, in fixed
    /// point. Unless `whole`, that lacks the terms of [`Self::in_row`] at the inner places.
    pub fn sum(&self, shape: &Shape, row: Row, indices: &[u32], sums: &mut [u32], whole: bool) {
        let Some(weights) = &self.classes[row.class] else {
            return self.lorenzo(shape, row, indices, sums, 0..shape.width);
        };
        let inner = shape.inner();
        let (first, len) = (row.start + inner.start, inner.len().div_ceil(4));
        let vectors = |start: usize| &indices[start..][..4 * len].as_chunks::<4>().0[..len];
        let (mut terms, mut count) = ([(u32x4_splat(0), vectors(0)); TAPS.len() + 3], 0);
        let all = [self.in_row(row)[0]].into_iter().chain(*weights).zip(TAPS).skip(if whole {
            0
        } else {
            2
        });
        for (weight, tap) in all.filter(|(weight, _)| *weight != 0 && len > 0) {
            if let Some(distance) = shape.distance(row, tap) {
                terms[count] = (u32x4_splat(weight), vectors(first - distance));
                count += 1;
            }
        }
        let out = &mut sums[inner.start..].as_chunks_mut::<4>().0[..len];
        out.fill([0; 4]);
        for &[a, b, c, d] in terms[..count.next_multiple_of(4)].as_chunks().0 {
            let values = a.1.iter().zip(b.1).zip(c.1.iter().zip(d.1));
            for (sum, ((w, x), (y, z))) in out.iter_mut().zip(values) {
                let term = |weight, values: &[u32; 4]| i32x4_mul(weight, cast(*values));
                let pairs =
                    [i32x4_add(term(a.0, w), term(b.0, x)), i32x4_add(term(c.0, y), term(d.0, z))];
                *sum = cast(i32x4_add(i32x4_add(pairs[0], pairs[1]), cast(*sum)));
            }
        }
        self.lorenzo(shape, row, indices, sums, 0..inner.start);
        self.lorenzo(shape, row, indices, sums, inner.end..shape.width);
    }

    /// The Lorenzo predictor, on as many axes as each place has neighbours along.
    fn lorenzo(
        &self,
        shape: &Shape,
        row: Row,
        indices: &[u32],
        sums: &mut [u32],
        places: std::ops::Range<usize>,
    ) {
        let [above, beneath, both] =
            [[0, 1, 0], [1, 0, 0], [1, 1, 0]].map(|tap| shape.distance(row, tap));
        let across = |at: usize| {
            let back =
                |distance: Option<usize>| distance.map_or(0, |it| indices[row.start + at - it]);
            back(above).plus(back(beneath)).minus(back(both))
        };
        for at in places {
            sums[at] = across(at).minus(at.checked_sub(shape.lane).map_or(0, across)) << self.shift;
        }
    }
}
