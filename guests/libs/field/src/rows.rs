//! A block of any shape as planes of rows, and first differences along those rows.

use std::arch::wasm32::*;

use bytemuck::{cast, cast_slice_mut};
use h5zwasm_predict::{Word, extents};

use crate::SLACK;

/// The longest last axis that is taken for the components of one value, such as x, y and z.
///
/// Such an axis is folded into the rows, and each component is predicted from its own kind. The
/// decoder folds by the same rule, so the stream format fixes this number.
pub const MAX_LANE: usize = 4;

/// The extents of a block, folded into three dimensions.
#[derive(Clone, Copy)]
pub struct Rows {
    /// The number of planes.
    pub depth: usize,
    /// The number of rows in a plane.
    pub height: usize,
    /// The number of places in a row.
    pub width: usize,
    /// How far back the neighbour on the left is: 1, or the number of interleaved components.
    pub lane: usize,
}

impl Rows {
    /// Folds a shape of any rank, as "Rows" in `docs/streams.md` specifies.
    pub fn new(shape: &[usize]) -> Self {
        match extents(shape) {
            [lane, width, height, depth] if lane <= MAX_LANE && width > 1 => {
                Self { depth, height, width: lane * width, lane }
            }
            [width, height, depth, more] => Self { depth: depth * more, height, width, lane: 1 },
        }
    }

    /// The plane and the row in it, for each row.
    pub(crate) fn each(self) -> impl Iterator<Item = (usize, usize)> {
        let next =
            move |&(z, y): &_| Some(if y + 1 < self.height { (z, y + 1) } else { (z + 1, 0) });
        std::iter::successors(Some((0, 0)), next).take(self.depth * self.height)
    }

    /// How far back the word lies that a word is the difference from, if there is one.
    pub(crate) fn back(&self, (z, y): (usize, usize), x: usize) -> Option<usize> {
        match (z, y) {
            _ if x >= self.lane => Some(self.lane),
            (_, 1..) => Some(self.width),
            (1.., 0) => Some(self.width * self.height),
            (0, 0) => None,
        }
    }

    /// Each word minus its neighbour on the left. For a row's first words, that neighbour is in the
    /// row before, or else in the first row of the plane before.
    pub(crate) fn subtract(&self, words: &[u32]) -> Vec<u32> {
        let mut differences = Vec::with_capacity(words.len() + 4 * SLACK);
        differences.extend(&words[..self.lane]);
        differences.extend(words[self.lane..].iter().zip(words).map(|(a, b)| a.minus(*b)));
        for (start, row) in (0..).step_by(self.width).zip(self.each()).skip(1) {
            let back = self.back(row, 0).unwrap_or(0);
            (start..start + self.lane)
                .for_each(|at| differences[at] = words[at].minus(words[at - back]));
        }
        differences
    }
}

/// The state for undoing [`Rows::subtract`] row by row, with prefix sums.
#[derive(Clone, Default)]
pub(crate) struct Sums {
    /// The first words of the latest row, and those of the latest plane's first row.
    starts: [[u32; MAX_LANE]; 2],
}

impl Sums {
    /// The neighbours of the first words of row `y`.
    #[inline(always)]
    pub fn before(&self, y: usize) -> [u32; MAX_LANE] {
        self.starts[usize::from(y == 0)]
    }

    /// Takes note of a finished row.
    #[inline(always)]
    pub fn keep(&mut self, y: usize, row: &[u32]) {
        self.starts[0].copy_from_slice(&row[..MAX_LANE]);
        self.starts[usize::from(y == 0)] = self.starts[0];
    }

    /// Turns row `y` from differences back into words. `row` has [`SLACK`] words to spare.
    #[inline(never)]
    pub fn add_up(&mut self, rows: &Rows, y: usize, row: &mut [u32]) {
        let (before, words) = (self.before(y), &mut row[..rows.width]);
        match rows.lane {
            1 => add_up_vectors(before[0], &mut row[..rows.width.next_multiple_of(SLACK)]),
            2 => add_up_parts::<2>(before, words),
            3 => add_up_parts::<3>(before, words),
            _ => add_up_parts::<MAX_LANE>(before, words),
        }
        self.keep(y, row);
    }
}

#[inline(always)]
fn add_up_vectors(before: u32, row: &mut [u32]) {
    let mut carry = u32x4_splat(before);
    for halves in cast_slice_mut::<_, [[u32; 4]; SLACK / 4]>(row) {
        for words in halves {
            let pairs = u32x4_add(cast(*words), u64x2_shl(cast(*words), 32));
            let first = v128_and(u32x4_shuffle::<1, 1, 1, 1>(pairs, pairs), u64x2(0, !0));
            let sums = u32x4_add(u32x4_add(pairs, first), carry);
            (*words, carry) = (cast(sums), u32x4_shuffle::<3, 3, 3, 3>(sums, sums));
        }
    }
}

#[inline(always)]
fn add_up_parts<const LANE: usize>(mut sums: [u32; MAX_LANE], row: &mut [u32]) {
    for value in row.as_chunks_mut::<LANE>().0 {
        for (word, sum) in value.iter_mut().zip(&mut sums) {
            *sum = sum.plus(*word);
            *word = *sum;
        }
    }
}
