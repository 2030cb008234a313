//! The loop that replaces each value of a block by its code, and checks that the code will do.

use h5zwasm_format::frame::Codebook;
use h5zwasm_format::number::Number;
use h5zwasm_format::tolerance::{Relative, Tolerance};

use super::cells::Cells;
use super::{is_same, values};

/// So many values go through each step together, in SIMD loops that stay in the first cache.
pub(super) const TILE: usize = 256;

/// Adding this to a whole number below 2^52 puts it in the sum's low bits. Unlike a cast, that runs
/// on SIMD.
const TO_LOW_BITS: f64 = (1_u64 << 52) as f64;

/// Codes are held as the `T` that has their bytes.
pub(super) struct Coder<'a, T> {
    cells: &'a Cells<T>,
    tolerance: Tolerance,
    has_float_codes: bool,
    /// The value that has the code after the last cell's.
    hole: Option<T>,
    pub hole_code: T,
    /// The code and the point of each cell from the first on. Most blocks have far fewer cells than
    /// values, so each is worked out once. A cell that has no single code has the hole's, and so
    /// has the last row, which stands for all cells that aren't listed.
    table: Vec<[T; 2]>,
}

impl<'a, T: Number> Coder<'a, T> {
    /// For a block of `count` values.
    pub fn new(
        cells: &'a Cells<T>,
        tolerance: Tolerance,
        has_float_codes: bool,
        hole: Option<T>,
        count: usize,
    ) -> Self {
        let span = cells.last - cells.first + 1.0;
        let listed = if span <= count as f64 { span as usize } else { 0 };
        let hole_code = Codebook::element(cells.code_count(), has_float_codes);
        let whole = |(code, point)| [Codebook::element(code, has_float_codes), point];
        let rows = (0..listed).map(|at| cells.whole(cells.first + at as f64).map(whole));
        let table = rows.chain([None]).map(|row| row.unwrap_or([hole_code; 2])).collect();
        Self { cells, tolerance, has_float_codes, hole, hole_code, table }
    }

    /// Fills `codes`, and returns the places whose values have none, in ascending order.
    #[inline(always)]
    pub fn code(&self, block: &[u8], codes: &mut [u8]) -> Vec<u32> {
        // Each kind of tolerance gets a loop of its own, so that the loops run on SIMD.
        match self.tolerance {
            tolerance @ Tolerance { relative: None, .. } => {
                self.code_within(tolerance, block, codes)
            }
            tolerance @ Tolerance { relative: Some(Relative::Part(_)), .. } => {
                self.code_within(tolerance, block, codes)
            }
            tolerance => self.code_within(tolerance, block, codes),
        }
    }

    #[inline(always)]
    fn code_within(&self, tolerance: Tolerance, block: &[u8], codes: &mut [u8]) -> Vec<u32> {
        let (mut missed, mut previous) = (Vec::new(), T::from_f64(0.0));
        let (first, other) = (self.cells.first, (self.table.len() - 1) as f64);
        let (has_hole, hole, hole_code) =
            (self.hole.is_some(), self.hole.unwrap_or(previous), self.hole_code);
        let (mut numbers, mut points, mut found) =
            ([previous; TILE], [previous; TILE], [previous; TILE]);
        let (mut indices, mut rows, mut is_done) = ([0.0; TILE], [0; TILE], [false; TILE]);

        let tiles = block.chunks(TILE * T::SIZE).zip(codes.chunks_mut(TILE * T::SIZE));
        for (start, (tile, out)) in (0_u32..).step_by(TILE).zip(tiles) {
            let len = (tile.len() / T::SIZE).min(TILE);
            for (at, value) in (0..TILE).zip(values::<T>(tile)) {
                (numbers[at], indices[at]) = (value, value.to_f64());
            }
            self.cells.scale.locate(&mut indices[..len]);
            for at in 0..len {
                let row = indices[at] - first;
                let row = if (row >= 0.0) & (row < other) { row } else { other };
                rows[at] = (row + TO_LOW_BITS).to_bits() as u32;
            }
            for at in 0..len {
                [found[at], points[at]] = self.table[rows[at] as usize];
            }
            let mut is_all_done = true;
            for at in 0..len {
                let value = numbers[at];
                let is_close = value.is_within(points[at], tolerance.at(value.to_f64()));
                let is_hole = has_hole & is_same(value, hole);
                is_done[at] = is_close & !is_same(found[at], hole_code) | is_hole;
                found[at] = if is_hole { hole_code } else { found[at] };
                is_all_done &= is_done[at];
            }
            for at in (0..if is_all_done { 0 } else { len }).filter(|at| !is_done[*at]) {
                found[at] = self.unlisted(indices[at], numbers[at]).unwrap_or_else(|| {
                    missed.push(start + at as u32);
                    // Repeating the code before it disturbs the compressor's prediction least.
                    at.checked_sub(1).map_or(previous, |before| found[before])
                });
            }
            for (out, code) in out.chunks_exact_mut(T::SIZE).zip(&found) {
                out.copy_from_slice(code.bytes().as_ref());
            }
            previous = found[len - 1];
        }
        missed
    }

    /// The code of a value that the table doesn't serve, if it has one.
    fn unlisted(&self, cell: f64, value: T) -> Option<T> {
        let (code, point) = self.cells.entry(cell, value)?;
        let is_close = value.is_within(point, self.tolerance.at(value.to_f64()));
        is_close.then(|| Codebook::element(code, self.has_float_codes))
    }
}
