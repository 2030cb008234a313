//! Quantizing a block on the host, for the guarantees that an absolute error bound can't give.
//!
//! Each value is replaced by the code of its [cell](super::cells), and checked against that cell's
//! point. The compressor then only has to keep whole numbers. That serves any error-bounded one.

use h5zwasm_format::frame::{Codebook, patches};
use h5zwasm_format::number::Number;
use h5zwasm_format::{Element, Error, Result, with_number};
use h5zwasm_platform::with_wide_vectors;

use super::cells::{Cells, Extent};
use super::coder::{Coder, TILE};
use super::{Guard, Rules, has, scales, values};
use crate::base::buffer::Buffer;

/// So many places are looked at to find the commonest value that has no cell.
const SAMPLES: usize = 509;

/// A block as codes.
pub(crate) struct Quantized {
    pub codebook: Codebook,
    /// A code of the values' size for each place.
    pub codes: Buffer,
    /// The code for the commonest value that has no cell, such as the fill value on land. A
    /// compressor that is told of it can skip those places.
    pub hole: Option<Vec<u8>>,
    /// The places whose codes mean nothing, in ascending order.
    missed: Vec<u32>,
}

impl Guard<'_> {
    /// If `is_kept_exact`, the codes are unsigned integers, which the compressor keeps by itself.
    /// Otherwise they have the values' own type.
    pub fn quantize(&self, block: &[u8], is_kept_exact: bool) -> Result<Quantized> {
        with_number!(self.element, T => quantize::<T>(self, block, is_kept_exact),
            else Err(Error::invalid("only numbers can be quantized")))
    }
}

impl Quantized {
    /// The patches for `block`. `decoded` are the codes as they come back, if they may have
    /// changed.
    pub fn patches(&self, element: Element, block: &[u8], decoded: Option<&[u8]>) -> Vec<u8> {
        let mut missed = self.missed.clone();
        with_number!(element, T => {
            let code = |bytes: &[u8]| self.codebook.code_in::<T>(bytes);
            let pairs = self.codes.chunks_exact(T::SIZE).zip(decoded.unwrap_or_default().chunks_exact(T::SIZE));
            missed.extend((0..).zip(pairs).filter(|(_, (old, new))| code(old) != code(new)).map(|it| it.0));
        }, else {});
        missed.sort();
        missed.dedup();
        patches::write(block, element.size(), missed)
    }
}

fn quantize<T: Number>(guard: &Guard, block: &[u8], is_kept_exact: bool) -> Result<Quantized> {
    let (Guard { element, tolerance, .. }, rules) = (*guard, guard.rules::<T>());
    let floor = scales::floor(element, tolerance);
    let reach = scales::reach(element, tolerance);
    let [low, high, smallest] = with_wide_vectors(
        #[inline(always)]
        || survey(block, &rules, floor, reach),
    );
    let scale = scales::scale(element, tolerance, smallest);
    let hole = is_kept_exact.then(|| commonest_hole(block, &rules, floor.is_some())).flatten();

    let has_float_codes = element.is_float() && !is_kept_exact;
    // A float must hold the codes, and the halves between them.
    let bits = match element {
        Element::F16 if has_float_codes => 10,
        Element::F32 if has_float_codes => 23,
        _ => (8 * T::SIZE).min(50),
    };
    let max_codes = (1_u64 << bits) as f64 - f64::from(hole.is_some());
    let occurs = |mark: T| hole != Some(mark) && has(block, mark);
    let extent = Extent { low, high, isolates_zero: floor.is_some(), occurs: &occurs };
    let cells = Cells::new(scale, &rules, &extent, max_codes);

    let coder = Coder::new(&cells, tolerance, has_float_codes, hole, block.len() / T::SIZE);
    let mut codes = Buffer::stale(block.len())?;
    let missed = with_wide_vectors(
        #[inline(always)]
        || coder.code(block, &mut codes),
    );
    let hole_code = hole.map(|_| coder.hole_code.bytes().as_ref().into());
    Ok(Quantized {
        codebook: cells.into_codebook(has_float_codes, hole),
        codes,
        hole: hole_code,
        missed,
    })
}

/// The least and the greatest of the valid values within `reach`, and their least magnitude from
/// `floor` up.
#[inline(always)]
fn survey<T: Number>(block: &[u8], rules: &Rules<T>, floor: Option<f64>, reach: f64) -> [f64; 3] {
    // Integers that are ordered as the floats are. A compiler puts only their minimum on SIMD.
    let ordered = |bits: i64| bits ^ ((bits >> 63) & i64::MAX);
    let key = |number: f64| ordered(number.to_bits().cast_signed());
    let floor = floor.unwrap_or(f64::MIN_POSITIVE);
    let (greatest, least) = (key(f64::MAX), key(f64::MIN));
    let (mut low, mut high, mut smallest) = (greatest, least, greatest);
    let mut numbers = [0.0; TILE];
    for tile in block.chunks(TILE * T::SIZE) {
        for (number, value) in numbers.iter_mut().zip(values::<T>(tile)) {
            *number = value.to_f64();
        }
        for fill in &rules.fills {
            for (number, value) in numbers.iter_mut().zip(values::<T>(tile)) {
                *number = if value == *fill { f64::NAN } else { *number };
            }
        }
        for &number in &numbers[..tile.len() / T::SIZE] {
            let (magnitude, counts) = (number.abs(), number.abs() <= reach);
            low = low.min(if counts { key(number) } else { greatest });
            high = high.max(if counts { key(number) } else { least });
            let is_placed = counts & (magnitude >= floor);
            smallest =
                smallest.min(if is_placed { magnitude.to_bits().cast_signed() } else { greatest });
        }
    }
    let [low, high, smallest] =
        [low, high, smallest].map(|key| f64::from_bits(ordered(key).cast_unsigned()));
    if low <= high { [low, high, smallest] } else { [0.0, 0.0, smallest] }
}

/// The commonest of the values that lie far from all cells: those that are not valid, and on a
/// logarithmic scale zero.
fn commonest_hole<T: Number>(block: &[u8], rules: &Rules<T>, counts_zero: bool) -> Option<T> {
    let places = block.chunks_exact(T::SIZE);
    let is_hole = |bytes: &&[u8]| {
        !rules.is_valid(T::read(bytes)) || counts_zero && T::read(bytes).to_f64() == 0.0
    };
    // The stride is odd, so that it seldom keeps to one column.
    let mut holes: Vec<_> =
        places.clone().step_by((places.len() / SAMPLES) | 1).filter(is_hole).collect();
    holes.sort_unstable();
    Some(T::read(holes.chunk_by(|a, b| a == b).max_by_key(|run| run.len())?[0]))
}
