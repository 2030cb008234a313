//! Quantizing a block on the host, for the guarantees that an absolute error bound can't give.
//!
//! Each value is replaced by the code of its [cell](super::cells), and checked against that cell's
//! point. The compressor then only has to keep whole numbers. That serves any error-bounded one.

use h5zwasm_format::frame::{Codebook, patches};
use h5zwasm_format::number::Number;
use h5zwasm_format::{Element, Error, Result, with_number};

use super::cells::{Cells, Extent};
use super::{Guard, Rules, has, is_same, scales, values};
use crate::base::buffer::Buffer;

/// So many values go through each step together, in SIMD loops that stay in the first cache.
const TILE: usize = 256;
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
    /// The patches for `block`. `decoded` are the codes as they come back, if they may have changed.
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
    let [low, high, smallest] = survey(block, &rules, floor, scales::reach(element, tolerance));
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

    // Most blocks have far fewer cells than values, so each is worked out once.
    let (span, count) = (cells.last - cells.first + 1.0, block.len() / T::SIZE);
    let listed = if span <= count as f64 { span as usize } else { 0 };
    let table: Vec<_> = (0..listed).map(|at| cells.whole(cells.first + at as f64)).collect();

    let (mut codes, mut missed, mut previous) = (Buffer::stale(block.len())?, Vec::new(), 0);
    let (writer, hole_code) =
        (Codebook { scale, first: 0.0, has_float_codes, splits: Vec::new() }, cells.code_count());
    let tiles = block.chunks(TILE * T::SIZE).zip(codes.chunks_mut(TILE * T::SIZE));
    for (start, (tile, out)) in (0_u32..).step_by(TILE).zip(tiles) {
        let mut indices = [0.0; TILE];
        indices
            .iter_mut()
            .zip(values::<T>(tile))
            .for_each(|(index, value)| *index = value.to_f64());
        scale.locate(&mut indices[..tile.len() / T::SIZE]);
        let places = values::<T>(tile).zip(indices).zip(out.chunks_exact_mut(T::SIZE));
        for (place, ((value, cell), out)) in (start..).zip(places) {
            let is_close =
                |(_, point): &(u64, T)| value.is_within(*point, tolerance.at(value.to_f64()));
            let usual = table.get((cell - cells.first) as i64 as usize).copied().flatten();
            let code = match usual.filter(is_close) {
                Some((code, _)) => code,
                None if hole.is_some_and(|hole| is_same(hole, value)) => {
                    writer.put_code::<T>(hole_code, out);
                    continue;
                }
                // Repeating the code before it disturbs the compressor's prediction least.
                None => cells.entry(cell, value).filter(is_close).map_or_else(
                    || {
                        missed.push(place);
                        previous
                    },
                    |entry| entry.0,
                ),
            };
            writer.put_code::<T>(code, out);
            previous = code;
        }
    }
    let codebook = cells.into_codebook(has_float_codes, hole);
    let hole = hole.map(|_| hole_code.to_le_bytes()[..T::SIZE].into());
    Ok(Quantized { codebook, codes, hole, missed })
}

/// The least and the greatest of the valid values within `reach`, and their least magnitude from
/// `floor` up.
fn survey<T: Number>(block: &[u8], rules: &Rules<T>, floor: Option<f64>, reach: f64) -> [f64; 3] {
    /// Separate running results, which the compiler keeps in vectors.
    const LANES: usize = 4;
    let floor = floor.unwrap_or(f64::MIN_POSITIVE);
    let [mut low, mut high, mut smallest] = [f64::MAX, f64::MIN, f64::MAX].map(|it| [it; LANES]);
    for tile in block.chunks(TILE * T::SIZE) {
        // NaN stands for the places that don't count, since it loses every comparison.
        let mut numbers = [f64::NAN; TILE];
        for (number, value) in numbers.iter_mut().zip(values::<T>(tile)) {
            *number = if value.to_f64().abs() <= reach { value.to_f64() } else { f64::NAN };
        }
        for fill in &rules.fills {
            for (number, value) in numbers.iter_mut().zip(values::<T>(tile)) {
                *number = if value == *fill { f64::NAN } else { *number };
            }
        }
        for numbers in numbers.as_chunks::<LANES>().0 {
            for (lane, &number) in numbers.iter().enumerate() {
                let magnitude = if number.abs() >= floor { number.abs() } else { f64::MAX };
                low[lane] = if number < low[lane] { number } else { low[lane] };
                high[lane] = if number > high[lane] { number } else { high[lane] };
                smallest[lane] =
                    if magnitude < smallest[lane] { magnitude } else { smallest[lane] };
            }
        }
    }
    let [low, smallest] = [low, smallest].map(|lanes| lanes.into_iter().fold(f64::MAX, f64::min));
    let high = high.into_iter().fold(f64::MIN, f64::max);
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
