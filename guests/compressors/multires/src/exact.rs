//! The values that are stored exactly: those under the mask, and patches for the rare ones that the
//! grid doesn't keep.

use h5zwasm_field::bytes::sound;
use h5zwasm_sdk::Result;

use crate::coder::{Coder, Flag, Number};
use crate::grid::{Extents, Grid};
use crate::value::Value;

/// Codes a mask, as fax machines and JBIG code an image. Each place goes by eleven earlier ones, in
/// its own plane and in the one before. A row may instead repeat the row of an earlier plane, or
/// the row above.
pub fn code_mask<C: Coder>(coder: &mut C, mask: &mut Grid) {
    let extents @ Extents([width, height, depth, _]) = mask.extents.squeezed();
    let (mut places, mut repeats) = (vec![Flag::default(); 1 << 11], [[Flag::default(); 4]; 3]);
    let (nothing, mut last) = (vec![0; width], 3);
    for (start, [_, y, z, w]) in (0..).step_by(width).zip(extents.rows()) {
        let (done, row) = mask.data.split_at_mut(start);
        let row = &mut row[..width];
        let earlier =
            |exists: bool, rows: usize| exists.then(|| &done[start - rows * width..][..width]);
        let sources = [earlier(w > 0, height * depth), earlier(z > 0, height), earlier(y > 0, 1)];
        let mut is_repeated = |nth: &usize| {
            sources[*nth].is_some_and(|source| {
                coder.flag(&mut repeats[*nth][last], C::ENCODES && source == row)
            })
        };
        last = (0..3).find(|nth| is_repeated(nth)).unwrap_or(3);
        if let Some(Some(source)) = sources.get(last) {
            row.copy_from_slice(source);
            continue;
        }
        let [above, behind, below] =
            [sources[2], sources[1], earlier(z > 0 && y + 1 < height, height - 1)]
                .map(|it| it.unwrap_or(&nothing));
        let bit = |row: &[i32], x: usize| row.get(x).map_or(0, |it| *it as usize & 1);
        let (mut left, mut over, mut back) =
            (0, bit(above, 0) << 1 | bit(above, 1), bit(behind, 0));
        let corner = earlier(z > 0 && y > 0, height + 1).unwrap_or(&nothing);
        for (x, place) in row.iter_mut().enumerate() {
            (over, back) =
                ((over << 1 | bit(above, x + 2)) & 15, (back << 1 | bit(behind, x + 1)) & 7);
            let context = left << 9 | over << 5 | back << 2 | bit(below, x) << 1 | bit(corner, x);
            let is_masked = coder.flag(&mut places[context], *place != 0);
            (*place, left) = (-i32::from(is_masked), (left << 1 | usize::from(is_masked)) & 3);
        }
    }
}

/// A coder of values, most of which are one of the last two.
#[derive(Default)]
struct Recent {
    bits: [u64; 2],
    odds: [Flag; 2],
}

impl Recent {
    fn code<T: Value>(&mut self, coder: &mut impl Coder, value: T) -> T {
        let bits = match (0..2)
            .find(|nth| coder.flag(&mut self.odds[*nth], value.bits() == self.bits[*nth]))
        {
            Some(nth) => self.bits[nth],
            None => coder.long(8 * size_of::<T>() as u32, value.bits()),
        };
        if bits != self.bits[0] {
            self.bits = [bits, self.bits[0]];
        }
        T::of_bits(bits)
    }
}

/// Codes the values under a mask, in runs of one value. They go from `source` to `values`.
pub fn code_masked<C: Coder, T: Value>(coder: &mut C, mask: &Grid, source: &[T], values: &mut [T]) {
    let (mask, mut recent, mut lengths) = (mask.numbers(), Recent::default(), Number::default());
    let (mut value, mut left) = (T::zeroed(), 0);
    for at in (0..mask.len()).filter(|at| mask[*at] != 0) {
        if left == 0 {
            let given = source.get(at).copied().unwrap_or(value);
            let rest = source.iter().zip(mask).skip(at + 1).filter(|it| *it.1 != 0);
            let more = rest.take_while(|it| it.0.bits() == given.bits()).count();
            value = recent.code(coder, given);
            left = u64::from(coder.number(&mut lengths, more as u32)) + 1;
        }
        (values[at], left) = (value, left - 1);
    }
}

/// Codes the values at some `places`, which go from `source` to `values`.
pub fn code_patches<T: Value>(
    coder: &mut impl Coder,
    places: &[usize],
    source: &[T],
    values: &mut [T],
) -> Result<()> {
    let count = coder.number(&mut Number::default(), places.len() as u32);
    let (mut recent, mut gaps, mut end) = (Recent::default(), Number::default(), 0_usize);
    for nth in 0..count as usize {
        let gap = coder.number(&mut gaps, places.get(nth).map_or(0, |at| at - end) as u32);
        let at = end.saturating_add(gap as usize);
        sound(at < values.len())?;
        values[at] = recent.code(coder, source.get(at).copied().unwrap_or(T::zeroed()));
        end = at + 1;
    }
    Ok(())
}
