//! Codebooks: what the numbers mean in a block that the host has quantized itself.
//!
//! The stages of such a block keep whole numbers, called codes. Codes count the cells of a
//! [`Scale`] upwards, except that a cell with a threshold in it has a code for each of its parts.

use super::scale::{Curve, Scale, Tail};
use crate::number::Number;
use crate::wire::{Reader, put_number, put_string};
use crate::{Element, Error, Result, with_number};

const FLOAT_CODES: u8 = 1;
const LOGARITHMIC: u8 = 2;
const DECIMAL: u8 = 4;

/// A value may take a pass over the split cells, so their number is bounded.
const MAX_SPLITS: usize = 255;

/// From a block's codes to its values.
#[derive(Clone, Debug, PartialEq)]
pub struct Codebook {
    /// The points that the codes stand for.
    pub scale: Scale,
    /// The index of the cell that has code 0.
    pub first: f64,
    /// Whether codes are floats of the values' type, and not unsigned integers of their size.
    pub has_float_codes: bool,
    /// In ascending order.
    pub splits: Vec<Split>,
}

/// A cell that has any number of listed values in place of its point.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    /// The index of the cell.
    pub cell: f64,
    /// One element for each of its codes, little-endian.
    pub values: Vec<u8>,
}

impl Codebook {
    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut numbers = vec![self.scale.step, self.first];
        let mut flags = u8::from(self.has_float_codes) * FLOAT_CODES;
        if let Some(Tail { knee, offset, curve }) = self.scale.tail {
            let (flag, parameter) = match curve {
                Curve::Logarithmic(octaves) => (LOGARITHMIC, octaves),
                Curve::Decimal(digits) => (DECIMAL, digits.into()),
            };
            flags |= flag;
            numbers.extend([knee, offset, parameter]);
        }
        let mut out = vec![flags];
        out.extend(numbers.into_iter().flat_map(f64::to_le_bytes));
        put_number(&mut out, self.splits.len());
        for split in &self.splits {
            out.extend(split.cell.to_le_bytes());
            put_string(&mut out, &split.values);
        }
        out
    }

    /// Reads untrusted bytes, for a block of this type.
    pub fn read(bytes: &[u8], element: Element) -> Result<Self> {
        let reader = &mut Reader::new(bytes);
        let flags = reader.byte()?;
        let (step, first) = (real(reader, |it| it > 0.0)?, whole(reader)?);
        let tail = match flags & !FLOAT_CODES {
            0 => None,
            kind @ (LOGARITHMIC | DECIMAL) => {
                let (knee, offset) = (whole(reader)?, whole(reader)?);
                let is_count = |it: f64| it.fract() == 0.0 && (1.0..=19.0).contains(&it);
                let curve = match kind {
                    LOGARITHMIC => Curve::Logarithmic(real(reader, |it| it > 0.0)?),
                    _ => Curve::Decimal(real(reader, is_count)? as u8),
                };
                Some(Tail { knee, offset, curve })
            }
            _ => return Err(Error::corrupt("its kind of codebook is unknown; upgrade h5zwasm")),
        };
        let count = Some(reader.number()?).filter(|it| *it <= MAX_SPLITS).ok_or_else(damaged)?;
        let split = |_| Ok(Split { cell: whole(reader)?, values: reader.string()?.into() });
        let splits: Vec<_> = (0..count).map(split).collect::<Result<_>>()?;
        let has_float_codes = flags & FLOAT_CODES != 0;
        let is_sound = reader.rest().is_empty()
            && if has_float_codes { element.is_float() } else { element.is_number() }
            && splits.is_sorted_by(|a, b| a.cell < b.cell)
            && splits.iter().all(|split| split.values.len().is_multiple_of(element.size()));
        let scale = Scale { step, tail };
        is_sound.then_some(Self { scale, first, has_float_codes, splits }).ok_or_else(damaged)
    }

    /// The code that an element holds. Any float has one, so a faulty compressor can do no harm.
    #[inline(always)]
    pub fn code_in<T: Number>(&self, element: &[u8]) -> u64 {
        let held = T::read(element);
        if self.has_float_codes { (held.to_f64() + 0.5) as u64 } else { held.bits() }
    }

    /// The element that holds a code.
    pub fn element<T: Number>(code: u64, has_float_codes: bool) -> T {
        if has_float_codes {
            T::from_f64(code as f64)
        } else {
            T::read(&code.to_le_bytes()[..T::SIZE])
        }
    }

    /// The value that a code stands for.
    #[inline(never)]
    pub fn value<T: Number>(&self, code: u64) -> T {
        let mut index = self.first + code as f64;
        for Split { cell, values } in &self.splits {
            if index < *cell {
                break;
            }
            if let Some(value) = values.chunks_exact(T::SIZE).nth((index - cell) as usize) {
                return T::read(value);
            }
            index -= (values.len() / T::SIZE) as f64 - 1.0;
        }
        T::from_point(self.scale.point(index))
    }

    /// Replaces each code of a block by its value.
    pub fn apply(&self, element: Element, block: &mut [u8]) {
        with_number!(element, T => self.apply_to::<T>(block), else {});
    }

    fn apply_to<T: Number>(&self, block: &mut [u8]) {
        let codes = || block.chunks_exact(T::SIZE).map(|place| self.code_in::<T>(place));
        // Most blocks have far fewer codes than values, so each is worked out once. The bits of all
        // codes together are quicker to find than the greatest code, and are under twice that.
        let greatest = codes().fold(0, |bits, code| bits | code).min(codes().len() as u64);
        let table: Vec<T> = (0..=greatest).map(|code| self.value(code)).collect();
        for place in block.chunks_exact_mut(T::SIZE) {
            let code = self.code_in::<T>(place);
            let known = usize::try_from(code).ok().and_then(|code| table.get(code).copied());
            place.copy_from_slice(known.unwrap_or_else(|| self.value(code)).bytes().as_ref());
        }
    }
}

fn damaged() -> Error {
    Error::corrupt("a block's codebook is damaged")
}

fn real(reader: &mut Reader, is_valid: impl Fn(f64) -> bool) -> Result<f64> {
    let number = <f64 as Number>::read(reader.take(8)?);
    Some(number).filter(|it| it.is_finite() && is_valid(*it)).ok_or_else(damaged)
}

fn whole(reader: &mut Reader) -> Result<f64> {
    real(reader, |it| it.fract() == 0.0 && it.abs() < 1e18)
}
