//! Decimal scaling: floats that were rounded to a few decimal places become integers.
//!
//! A value such as 21.37 has a mantissa that looks random, while 2137 is small and close to its
//! neighbours. As in ALP (adaptive lossless floating-point compression), each value is multiplied
//! by a power of ten, rounded, and checked to convert back to the same bits. Here one power serves
//! the whole block, and a few distinct exceptions get integers of their own.

use h5zwasm_field::bytes::damaged;
use h5zwasm_predict::{ROUNDER, Word};
use h5zwasm_sdk::{Block, Element, Layout, Result};

use crate::PIECE;

/// The scale factor for each count of decimal places. All are exact in an f32. The decoder refuses
/// more places than are listed here.
const POWERS: [f64; 9] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
/// The most distinct values that may fail to convert, such as the fill value, NaN and -0. Each
/// costs the decoder a pass over the block, and it refuses a stream that has more.
const MAX_OTHERS: usize = 4;
/// The flag for [`Scale::multiplies`] in the stored byte that counts the decimal places.
const MULTIPLIES: u8 = 16;

/// What the decoder needs to turn the integers back into floats.
struct Key {
    scale: Scale,
    /// The integer for the first of `others`. Those lie just below the block's least integer, so
    /// they hardly widen its range.
    first: i32,
    /// The bits of the values that don't convert.
    others: Vec<u64>,
}

/// How an integer becomes a float. The program that rounded the data may have divided by a power of
/// ten or multiplied by its inverse, and the two can differ in the last bit.
#[derive(Clone, Copy)]
struct Scale {
    places: u8,
    multiplies: bool,
}

macro_rules! conversions {
    ($($name:ident: $float:ty => $bits:ty),*) => {$(
        /// The function from an integer to the bits of the float that it stands for.
        fn $name(self) -> impl Fn(i32) -> $bits {
            let power = POWERS[usize::from(self.places)] as $float;
            let (multiplies, inverse) = (self.multiplies, 1.0 / power);
            move |it| if multiplies { it as $float * inverse } else { it as $float / power }.to_bits()
        }
    )*};
}

impl Scale {
    conversions!(single: f32 => u32, double: f64 => u64);
}

/// The block as i32s and the stored form of their [`Key`], if it holds decimal floats.
pub fn scale(block: &Block) -> Result<Option<(Block, Vec<u8>)>> {
    let found = match (block.values::<f32>(), block.values::<f64>()) {
        (Ok(values), _) => search(values, 1 << 23, |it| (it.into(), it.to_bits()), Scale::single),
        (_, Ok(values)) => search(values, 1 << 30, |it| (it, it.to_bits()), Scale::double),
        _ => None,
    };
    let Some((integers, Key { scale, first, others })) = found else { return Ok(None) };
    let places = scale.places + MULTIPLIES * u8::from(scale.multiplies);
    let key =
        [bytemuck::cast_slice(&others), &first.to_le_bytes()[..], &[places, others.len() as u8]]
            .concat();
    Ok(Some((Block::from_values(block.layout().shape.clone(), &integers)?, key)))
}

/// Finds the scale with the fewest places that gives back all values but [`MAX_OTHERS`].
///
/// Other data fails within a few values, so trying every power costs next to nothing. Integers must
/// stay below `limit`. Beyond 2^23 an f32 is as coarse as the integers, which then gain nothing.
/// For an f64, 2^30 leaves the top of an i32 free to mark exceptions during the search.
fn search<T: Copy, W: Word, F: Fn(i32) -> W>(
    values: &[T],
    limit: u32,
    open: impl Fn(T) -> (f64, W),
    conversion: impl Fn(Scale) -> F,
) -> Option<(Vec<i32>, Key)> {
    let mut integers = Vec::with_capacity(values.len());
    let scales = (0..POWERS.len() as u8)
        .flat_map(|places| [false, true].map(|multiplies| Scale { places, multiplies }));
    'powers: for scale in scales {
        let (power, convert, mut others) =
            (POWERS[usize::from(scale.places)], conversion(scale), Vec::new());
        integers.clear();
        for (value, bits) in values.iter().map(|value| open(*value)) {
            let (integer, bits): (_, u64) =
                ((value * power + ROUNDER).to_bits() as i32, bits.into());
            if integer.unsigned_abs() < limit && convert(integer).into() == bits {
                integers.push(integer);
                continue;
            }
            let index = others.iter().position(|other| *other == bits).unwrap_or(others.len());
            if index == MAX_OTHERS {
                continue 'powers;
            }
            others.extend((index == others.len()).then_some(bits));
            integers.push(i32::MAX - index as i32);
        }
        let first = integers.iter().min().filter(|least| least.unsigned_abs() < limit)?
            - others.len() as i32;
        integers
            .iter_mut()
            .filter(|it| **it >= limit as i32)
            .for_each(|it| *it = first + (i32::MAX - *it));
        return Some((integers, Key { scale, first, others }));
    }
    None
}

/// Undoes [`scale`]. `decode` gets the part of the stream that comes before the key.
pub fn restore(
    stream: &[u8],
    output: &Layout,
    decode: impl Fn(&Layout, &[u8]) -> Result<Block>,
) -> Result<Block> {
    let (rest, &[ref first @ .., places, count]) =
        stream.split_last_chunk::<6>().ok_or_else(damaged)?;
    let (rest, others) =
        rest.split_at(rest.len().checked_sub(8 * usize::from(count)).ok_or_else(damaged)?);
    let scale = Scale { places: places % MULTIPLIES, multiplies: places >= MULTIPLIES };
    if usize::from(count) > MAX_OTHERS
        || usize::from(scale.places) >= POWERS.len()
        || places >= 2 * MULTIPLIES
    {
        return Err(damaged());
    }
    let others = others.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let key = Key { scale, first: i32::from_le_bytes(*first), others };
    let integers = decode(&Layout { element: Element::I32, shape: output.shape.clone() }, rest)?;
    match output.element {
        Element::F32 => {
            let mut block = Block::from_bytes(output, integers.into_bytes())?;
            let mut copy = [0; PIECE];
            for out in block.values_mut::<u32>()?.chunks_mut(PIECE) {
                copy[..out.len()].copy_from_slice(bytemuck::cast_slice(out));
                convert(&copy, &key, scale.single(), out);
            }
            Ok(block)
        }
        Element::F64 => {
            let mut block = Block::zeroed(output);
            let pieces =
                block.values_mut()?.chunks_mut(PIECE).zip(integers.values()?.chunks(PIECE));
            pieces.for_each(|(out, integers)| convert(integers, &key, scale.double(), out));
            Ok(block)
        }
        _ => Err(damaged()),
    }
}

/// Converts integers to floats, and then patches in the exceptions. Each loop is simple enough for
/// SIMD.
#[inline(never)]
fn convert<W: Word>(integers: &[i32], key: &Key, conversion: impl Fn(i32) -> W, out: &mut [W]) {
    out.iter_mut().zip(integers).for_each(|(bits, integer)| *bits = conversion(*integer));
    for (index, other) in (0..).zip(&key.others) {
        let (code, other) = (key.first.wrapping_add(index), W::wrap(*other));
        for (bits, integer) in out.iter_mut().zip(integers) {
            *bits = std::hint::select_unpredictable(*integer == code, other, *bits);
        }
    }
}
