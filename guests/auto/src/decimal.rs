//! Replacing floats that were rounded to some decimal places by the integers that they stand for.

use h5zwasm_sdk::{Block, Element, Error, Layout, Result};

const POWERS: [f64; 9] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
/// So many other values may occur, such as the fill value, NaN and -0.
const MAX_OTHERS: usize = 4;

/// What it takes to get the floats back.
struct Key {
    places: u8,
    /// The integers from this one on stand for `others`, and lie just below all the rest.
    first: i32,
    others: Vec<u64>,
}

/// The bits of the float that an integer stands for.
fn float_bits(integer: i32, power: f64, is_double: bool) -> u64 {
    let value = f64::from(integer) / power;
    if is_double { value.to_bits() } else { (value as f32).to_bits().into() }
}

/// The integers and the key, if the block is of such floats.
pub fn scale(block: &Block) -> Result<Option<(Block, Vec<u8>)>> {
    let found = match (block.values::<f32>(), block.values::<f64>()) {
        (Ok(values), _) => search(values, |value| (value.into(), value.to_bits().into()), false),
        (_, Ok(values)) => search(values, |value| (value, value.to_bits()), true),
        _ => None,
    };
    let Some((integers, Key { places, first, others })) = found else { return Ok(None) };
    let key =
        [bytemuck::cast_slice(&others), &first.to_le_bytes()[..], &[places, others.len() as u8]]
            .concat();
    Ok(Some((Block::from_values(block.layout().shape.clone(), &integers)?, key)))
}

/// Other data fails within a few values, so trying every power costs next to nothing.
fn search<T: Copy>(
    values: &[T],
    open: impl Fn(T) -> (f64, u64),
    is_double: bool,
) -> Option<(Vec<i32>, Key)> {
    // Beyond this, an f32 is coarser than the integers, which then gain nothing.
    let limit = if is_double { 1 << 30 } else { 1 << 23 };
    let mut integers = Vec::with_capacity(values.len());
    'powers: for (places, power) in (0..).zip(POWERS) {
        let mut others = Vec::new();
        integers.clear();
        for (value, bits) in values.iter().map(|value| open(*value)) {
            let integer = (value * power).round_ties_even() as i32;
            if integer.unsigned_abs() < limit && float_bits(integer, power, is_double) == bits {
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
        return Some((integers, Key { places, first, others }));
    }
    None
}

/// Undoes [`scale`]. `decode` gets the part of the stream that comes before the key.
pub fn restore(
    stream: &[u8],
    output: &Layout,
    decode: impl Fn(&Layout, &[u8]) -> Result<Block>,
) -> Result<Block> {
    let corrupt = || Error::corrupt("the stream is damaged");
    let (rest, &[ref first @ .., places, count]) =
        stream.split_last_chunk::<6>().ok_or_else(corrupt)?;
    let (rest, others) =
        rest.split_at(rest.len().checked_sub(8 * usize::from(count)).ok_or_else(corrupt)?);
    let (first, power) =
        (i32::from_le_bytes(*first), *POWERS.get(usize::from(places)).ok_or_else(corrupt)?);
    let integers = decode(&Layout { element: Element::I32, shape: output.shape.clone() }, rest)?;
    let bits = |integer: &i32, is_double| match others
        .as_chunks()
        .0
        .get(integer.wrapping_sub(first) as usize)
    {
        Some(other) => u64::from_le_bytes(*other),
        None => float_bits(*integer, power, is_double),
    };
    let (integers, mut block) = (integers.values::<i32>()?, Block::zeroed(output));
    match output.element {
        Element::F64 => block
            .values_mut::<u64>()?
            .iter_mut()
            .zip(integers)
            .for_each(|(out, it)| *out = bits(it, true)),
        _ => block
            .values_mut::<u32>()?
            .iter_mut()
            .zip(integers)
            .for_each(|(out, it)| *out = bits(it, false) as u32),
    }
    Ok(block)
}
