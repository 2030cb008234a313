//! Data that takes few values, which lie farther apart than the quantizer's step.
//!
//! Counts that are stored as floats are like that, and so is what `stable=true` has rounded. The
//! quantizer would spend bits on the values in between. So each value is replaced by its rank among
//! those that occur, and the ranks are coded without loss.

use h5zwasm_field::bytes::sound;
use h5zwasm_predict::spread;
use h5zwasm_sdk::Result;

use crate::coder::{Coder, Number};
use crate::grid::Grid;
use crate::pyramid::quantize;

/// So many samples of any other data soon have two different numbers within one step.
const SAMPLES: usize = 512;
/// Each value must occur this often on average, or the palette would cost too much.
const MIN_USES: usize = 8;
/// The table of all steps may have this many entries for each place.
const MAX_SPARSENESS: usize = 8;

/// The multiples of the step that occur, in order. Empty if there is no palette.
#[derive(Default)]
pub struct Palette(Vec<i32>);

impl Palette {
    /// Replaces the grid's numbers by their ranks, if it finds a palette.
    pub fn rank(grid: &mut Grid, mask: Option<&Grid>, step: i32) -> Self {
        let (count, reciprocal) = (grid.extents.count(), 1.0 / f64::from(step));
        let is_data = |at: &usize| mask.is_none_or(|mask| mask.data[*at] == 0);
        let bin = |number: i32| quantize(number, reciprocal);
        let mut sample: Vec<_> =
            spread(SAMPLES, count).filter(is_data).map(|at| grid.data[at]).collect();
        sample.sort_unstable();
        if sample.windows(2).any(|pair| pair[0] != pair[1] && bin(pair[0]) == bin(pair[1])) {
            return Self::default();
        }
        let numbers = || (0..count).filter(is_data).map(|at| grid.data[at]);
        let Some((least, greatest)) = numbers().min().map(bin).zip(numbers().max().map(bin)) else {
            return Self::default();
        };
        let len = least.abs_diff(greatest) as usize + 1;
        if len / MAX_SPARSENESS > count {
            return Self::default();
        }
        // For each multiple of the step, the one number that has been rounded to it.
        let mut table = vec![None; len];
        if !numbers().all(|it| *table[bin(it).abs_diff(least) as usize].get_or_insert(it) == it) {
            return Self::default();
        }
        let bins: Vec<_> =
            (least..).zip(&table).filter(|it| it.1.is_some()).map(|it| it.0).collect();
        if bins.len() * MIN_USES > count {
            return Self::default();
        }
        (0..).zip(table.iter_mut().flatten()).for_each(|(rank, entry)| *entry = rank);
        for number in &mut grid.data {
            *number =
                table.get(bin(*number).abs_diff(least) as usize).copied().flatten().unwrap_or(0);
        }
        Self(bins)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// It has at most `count` entries.
    pub fn code(self, coder: &mut impl Coder, count: usize) -> Result<Self> {
        let len = coder.number(&mut Number::default(), self.0.len() as u32) as usize;
        sound(len <= count)?;
        let (mut odds, mut last, mut last_gap) = (Number::default(), 0_i32, 0_i32);
        let entry = |nth| {
            let change = self
                .0
                .get(nth)
                .map_or(0, |bin: &i32| bin.wrapping_sub(last).wrapping_sub(last_gap));
            last_gap = last_gap.wrapping_add(coder.signed(&mut odds, change));
            last = last.wrapping_add(last_gap);
            last
        };
        Ok(Self((0..len).map(entry).collect()))
    }

    /// Turns ranks into numbers. Those of masked places may be any.
    pub fn look_up(&self, grid: &mut Grid, step: i32) {
        let Some(last) = self.0.len().checked_sub(1) else { return };
        let entry = |rank: i32| self.0[(rank.max(0) as usize).min(last)];
        grid.data.iter_mut().for_each(|it| *it = entry(*it).wrapping_mul(step));
    }
}
