//! Level 2: least-squares linear prediction, with context modelling of the errors.
//!
//! Each index is predicted from 22 neighbours in three dimensions ([`stencil`]), with weights that
//! are fitted to the block ([`fit`]). Its error goes to [`crate::rans`], in a context that tells
//! how large the errors around it were. Unlike level 1, both use the row's own earlier indices.
//! That gives a better ratio, but the decoder has to go index by index.
//!
//! All that the decoder repeats is done in integers that wrap, so any weights give the data back.
//! `docs/streams.md` specifies this under "Level 2", and fixes the constants here.

mod fit;
mod stencil;

use h5zwasm_predict::Word;
use h5zwasm_sdk::Result;

use crate::bytes::{Reader, damaged};
use crate::rans::{Decoder, Encoder, Tables};
use stencil::{Row, SLACK, Shape, Weights};

/// The most that one error counts for in a context. The errors around a place have a total weight
/// of 8, so their sum stays below 2^24, and is exact in the f32 of [`level`].
const MAX_ERROR: u32 = 1 << 20;
/// The [`level`] below which errors are so small that it matters where between two indices the
/// prediction lies. Each lower level has four contexts for that, and each other level has one.
const QUIET: u32 = 8;

/// Codes a block's indices. `exact` marks the places to skip, and is empty if there are none.
pub fn encode(mut indices: Vec<u32>, shape: &[usize], exact: &[bool]) -> Vec<u8> {
    let shape = Shape::new(shape);
    let weights = fit::fit(&shape, &indices, exact);
    indices.extend([0; SLACK]);
    let mut sums = vec![0_u32; shape.width + SLACK];
    let mut stream = Vec::new();
    weights.write(&mut stream);

    let (mut encoder, mut errors) = (Encoder::new(indices.len()), Errors::new(&shape));
    let [mut around, mut numbers, mut contexts] = [(); 3].map(|()| vec![0_u32; shape.width]);
    for row in shape.rows() {
        let (lane, shift, here) = (shape.lane, weights.shift, &indices[row.start..][..shape.width]);
        // `sums` become predictions relative to the index on the left, and then `numbers` the
        // errors.
        weights.sum(&shape, row, &indices, &mut sums, true);
        numbers[..lane].copy_from_slice(&here[..lane]);
        numbers[lane..]
            .iter_mut()
            .zip(here[lane..].iter().zip(here))
            .for_each(|(it, (a, b))| *it = a.minus(*b));
        for (number, sum) in numbers.iter_mut().zip(&sums) {
            let (step, flip, _) = split(*sum, shift);
            *number = (number.minus(step) ^ flip).minus(flip).zigzag();
        }
        let marks =
            exact.get(row.start..row.start + shape.width).filter(|marks| marks.contains(&true));
        marks
            .into_iter()
            .flatten()
            .zip(&mut numbers)
            .for_each(|(mark, number)| *number *= u32::from(!mark));

        let own = errors.around(&shape, row, &mut around);
        own.iter_mut().zip(&numbers).for_each(|(error, number)| *error = MAX_ERROR.min(*number));
        for (back, weight) in [(lane, 2), (2 * lane, 1)] {
            around.iter_mut().skip(back).zip(&*own).for_each(|(sum, error)| *sum += weight * error);
        }
        for (place, (around, sum)) in contexts.iter_mut().zip(around.iter().zip(&sums)) {
            *place = context(level(*around), split(*sum, shift).2);
        }
        let mut len = shape.width;
        if let Some(marks) = marks {
            len = 0;
            for (at, mark) in marks.iter().enumerate() {
                (numbers[len], contexts[len]) = (numbers[at], contexts[at]);
                len += usize::from(!mark);
            }
        }
        encoder.extend(&numbers[..len], &contexts[..len]);
    }
    encoder.finish(&mut stream);
    stream
}

pub fn decode(mut reader: Reader, shape: &[usize], exact: &[bool]) -> Result<Vec<u32>> {
    let count: usize = shape.iter().product();
    let shape = Shape::new(shape);
    let weights = Weights::read(&mut reader).ok_or_else(damaged)?;
    let (tables, mut decoder) = Tables::read(reader)?;
    let (mut indices, mut errors) = (vec![0_u32; count + SLACK], Errors::new(&shape));
    let (mut sums, mut around) = (vec![0_u32; shape.width + SLACK], vec![0_u32; shape.width]);
    for row in shape.rows() {
        weights.sum(&shape, row, &indices, &mut sums, false);
        let own = errors.around(&shape, row, &mut around);
        let marks =
            exact.get(row.start..row.start + shape.width).filter(|marks| marks.contains(&true));
        let before = row.start.checked_sub(1).map_or(0, |at| indices[at]);
        let line = Line {
            sums: &sums,
            around: &around,
            shift: weights.shift,
            in_row: weights.in_row(row),
        };
        let here = &mut indices[row.start..][..shape.width];
        decoder = line.rebuild(decoder, &tables, shape.lane, (here, own), (marks, before));
    }
    indices.truncate(count);
    Ok(indices)
}

/// What the decoder knows of a row from earlier rows, before it decodes the first index.
struct Line<'a> {
    sums: &'a [u32],
    /// For each place, the sum of the errors around it in other rows.
    around: &'a [u32],
    shift: u32,
    /// The weights of the two indices on the left.
    in_row: [u32; 2],
}

impl Line<'_> {
    /// Decodes one index, and returns it with its error. `left` has the two indices before it, and
    /// `errors` has their errors.
    #[inline(always)]
    fn one(
        &self,
        (decoder, tables): (&mut Decoder, &Tables),
        (sum, around): (u32, u32),
        weights: [u32; 2],
        left: [u32; 2],
        errors: [u32; 2],
    ) -> (u32, u32) {
        let sum = sum.plus(weights[1].wrapping_mul(left[1])).plus(weights[0].wrapping_mul(left[0]));
        let (step, flip, offset) = split(sum, self.shift);
        // Twice the sum has a second bit, even if the sum is 1.
        let twice = 2 * (around + 1 + errors[1]) + 4 * errors[0];
        let top = (twice | 2).ilog2() - 1;
        let number = decoder.next(tables, context(2 * top + (twice >> top & 1), offset));
        (left[0].plus(step).plus((number.unzigzag() ^ flip).minus(flip)), number.min(MAX_ERROR))
    }

    /// Fills in a row. An exact place repeats the index before it, which for the first is `before`.
    #[inline(never)]
    fn rebuild(
        &self,
        mut decoder: Decoder,
        tables: &Tables,
        lane: usize,
        (here, errors): (&mut [u32], &mut [u32]),
        (marks, mut before): (Option<&[bool]>, u32),
    ) -> Decoder {
        let len = here.len();
        if marks.is_none() && lane == 1 && len > 3 {
            // The usual row, with all that passes from index to index in registers.
            let (mut left, mut recent) = ([0; 2], [0; 2]);
            for (places, weights) in
                [(0..2, [0; 2]), (2..len - 1, self.in_row), (len - 1..len, [0; 2])]
            {
                let known = self.sums[places.clone()].iter().zip(&self.around[places.clone()]);
                for ((index, error), (sum, around)) in
                    here[places.clone()].iter_mut().zip(&mut errors[places]).zip(known)
                {
                    (*index, *error) =
                        self.one((&mut decoder, tables), (*sum, *around), weights, left, recent);
                    (left, recent) = ([*index, left[0]], [*error, recent[0]]);
                }
            }
            return decoder;
        }
        for at in 0..len {
            (here[at], errors[at]) = if marks.is_some_and(|marks| marks[at]) {
                (before, 0)
            } else {
                let back = |all: &[u32]| {
                    [lane, 2 * lane].map(|back| all.get(at.wrapping_sub(back)).map_or(0, |it| *it))
                };
                let weights = if at >= 2 * lane && at + lane < len { self.in_row } else { [0; 2] };
                self.one(
                    (&mut decoder, tables),
                    (self.sums[at], self.around[at]),
                    weights,
                    back(here),
                    back(errors),
                )
            };
            before = here[at];
        }
        decoder
    }
}

/// The level of a sum of errors: twice the base-2 logarithm of one more than it. SIMD finds that in
/// a float's exponent and first mantissa bit.
fn level(errors: u32) -> u32 {
    (((errors + 1) as i32 as f32).to_bits() >> 22) - 2 * 127
}

/// Splits a prediction in fixed point into the nearest whole step, a mask of all ones if the
/// prediction lies above that, and how far off it lies, in eighths. The mask flips the error's
/// sign, so that both sides can share their contexts.
#[inline(always)]
fn split(sum: u32, shift: u32) -> (u32, u32, u32) {
    let fraction = sum << (32 - shift);
    let below = fraction.sign();
    ((sum.plus(1 << shift >> 1) as i32 >> shift) as u32, !below, (fraction ^ below) >> 29)
}

/// The rANS context for a [`level`] of errors and the offset from [`split`].
#[inline(always)]
fn context(level: u32, offset: u32) -> u32 {
    std::hint::select_unpredictable(level < QUIET, 4 * level + offset, 3 * QUIET + level)
}

/// The errors that contexts are made of: those of this plane's rows so far, and for the other rows
/// those of the plane before.
struct Errors {
    plane: Vec<u32>,
}

impl Errors {
    fn new(shape: &Shape) -> Self {
        // A block of one plane needs only the row before.
        Self {
            plane: vec![
                0;
                shape.width
                    * if shape.depth > 1 { shape.height } else { shape.height.min(2) }
            ],
        }
    }

    /// Sums up the errors around each place of a row, but for those in the row itself. Returns the
    /// room for its own.
    fn around(&mut self, shape: &Shape, row: Row, sums: &mut [u32]) -> &mut [u32] {
        let (width, lane, rows) = (shape.width, shape.lane, self.plane.len() / shape.width);
        let line = |y: usize| &self.plane[y % rows * width..][..width];
        // Where one of the two rows is missing, the other is its substitute.
        let above = line(row.y - usize::from(row.y > 0));
        let beneath = if row.z > 0 { line(row.y) } else { above };
        sums.iter_mut().zip(above.iter().zip(beneath)).for_each(|(sum, (a, b))| *sum = 2 * a + b);
        sums[lane..].iter_mut().zip(above).for_each(|(sum, error)| *sum += error);
        sums.iter_mut().zip(&above[lane..]).for_each(|(sum, error)| *sum += error);
        &mut self.plane[row.y % rows * width..][..width]
    }
}
