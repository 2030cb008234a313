//! Floats that were once packed as integers, as the fields of weather models are in GRIB files.
//!
//! GRIB stores each plane as a reference value plus whole multiples of a power of two. Unpacked,
//! the low bits of those floats look random, and differ from plane to plane. This finds each
//! plane's spacing again, and leaves the integers. One other value may mark missing data.

use h5zwasm_field::bytes::{Reader, damaged, put_signed, put_string, sound};
use h5zwasm_predict::{ROUNDER, extents, spread};
use h5zwasm_sdk::{Block, Element, Layout, Number, Result};

/// Smaller planes would not pay for their spacing, so the block then counts as one plane.
const MIN_PLANE: usize = 512;
/// So many values must lie on a spacing before all are tried.
const SAMPLES: usize = 64;
/// No integer is greater, so that their differences fit 32 bits.
const MAX_INTEGER: f64 = (1 << 29) as f64;
/// The integer of the value that marks missing data.
const MISSING: i32 = i32::MIN;
/// Such a value is NaN, or at least this large.
const MIN_MARKER: f64 = 1e19;

trait Float: Number + Into<f64> {
    /// The stored bits of the mantissa.
    const MANTISSA: i32;

    fn narrow(wide: f64) -> Self;
    fn bits(self) -> u64;
}

macro_rules! floats {
    ($($type:ty),*) => {$(
        impl Float for $type {
            const MANTISSA: i32 = <$type>::MANTISSA_DIGITS as i32 - 1;

            #[inline(always)]
            fn narrow(wide: f64) -> Self {
                wide as Self
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
        }
    )*};
}
floats!(f32, f64);

/// The values of one plane. The integers count from zero, so that those of two planes are alike.
#[derive(Clone, Copy)]
struct Lattice<T> {
    /// One of the values, and its integer.
    origin: T,
    first: i32,
    exponent: i32,
}

fn power(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn exponent_of(number: f64) -> i32 {
    (number.abs().to_bits() >> 52) as i32 - 1023
}

impl<T: Float> Lattice<T> {
    fn new(origin: T, exponent: i32) -> Self {
        Self {
            origin,
            first: (origin.into() * power(-exponent) + ROUNDER).to_bits() as i32,
            exponent,
        }
    }

    #[inline(always)]
    fn value(self, integer: i32) -> T {
        T::narrow(
            self.origin.into() + f64::from(integer.wrapping_sub(self.first)) * power(self.exponent),
        )
    }

    #[inline(always)]
    fn integer(self, value: T) -> i32 {
        let steps = (value.into() - self.origin.into()) * power(-self.exponent);
        ((steps + ROUNDER).to_bits() as i32).wrapping_add(self.first)
    }

    /// The widest that has all of a plane's values. It is at least twice the type's own spacing.
    fn find(plane: &[T], integers: &mut [i32], marker: &mut Option<T>) -> Option<Self> {
        let is_data = |value: &T| (*value).into().abs() < MIN_MARKER;
        let sample = || spread(SAMPLES, plane.len()).map(|at| plane[at]).filter(is_data);
        let size = |value: &T| (*value).into().abs().to_bits();
        // The smallest value has lost the fewest bits to rounding.
        let origin = plane.iter().copied().filter(is_data).min_by_key(size).unwrap_or(T::zeroed());
        let largest = exponent_of(sample().max_by_key(size).unwrap_or(origin).into()).max(-900);
        let finest = (largest - T::MANTISSA + 1).max(largest + 2 - exponent_of(MAX_INTEGER));
        let has =
            |lattice: Self, value: T| lattice.value(lattice.integer(value)).bits() == value.bits();
        let lattices = (finest..=largest).rev().map(|exponent| Self::new(origin, exponent));
        // A sample may by chance have only every other value, or a few may be all that a plane has.
        for lattice in lattices.filter(|lattice| sample().all(|value| has(*lattice, value))) {
            let convert = |(integer, value): (&mut i32, &T)| {
                *integer = if is_data(value) { lattice.integer(*value) } else { MISSING };
                let back = if is_data(value) {
                    lattice.value(*integer)
                } else {
                    *marker.get_or_insert(*value)
                };
                back.bits() == value.bits() && is_data(value) == (*integer != MISSING)
            };
            if integers.iter_mut().zip(plane).all(convert) {
                return Some(lattice);
            }
        }
        None
    }
}

fn plane_len(layout: &Layout) -> usize {
    let [width, height, _] = extents::<3>(&layout.shape);
    if width * height < MIN_PLANE { layout.count() } else { width * height }
}

/// The stream, if each plane of the block has such a spacing.
pub fn encode(block: &Block, code: impl Fn(Block) -> Result<Vec<u8>>) -> Result<Option<Vec<u8>>> {
    let found = match (block.values::<f32>(), block.values::<f64>()) {
        (Ok(values), _) => pack(values, plane_len(block.layout())),
        (_, Ok(values)) => pack(values, plane_len(block.layout())),
        _ => None,
    };
    let Some((key, integers)) = found else { return Ok(None) };
    let mut stream = Vec::new();
    put_string(&mut stream, &code(Block::from_values(block.layout().shape.clone(), &integers)?)?);
    Ok(Some([stream, key].concat()))
}

fn pack<T: Float>(values: &[T], plane: usize) -> Option<(Vec<u8>, Vec<i32>)> {
    let (mut key, mut integers, mut marker) = (Vec::new(), Vec::new(), None);
    for values in values.chunks(plane).filter(|_| plane >= MIN_PLANE) {
        let done = integers.len();
        integers.resize(done + plane, 0);
        let Lattice { origin, exponent, .. } =
            Lattice::find(values, &mut integers[done..], &mut marker)?;
        key.extend(bytemuck::bytes_of(&origin));
        put_signed(&mut key, exponent);
    }
    key.extend(marker.iter().flat_map(bytemuck::bytes_of));
    (!integers.is_empty()).then_some((key, integers))
}

pub fn decode(
    output: &Layout,
    stream: &[u8],
    decode: impl Fn(&Layout, &[u8]) -> Result<Block>,
) -> Result<Block> {
    let (mut reader, mut block) = (Reader(stream), Block::zeroed(output));
    let integers =
        decode(&Layout { element: Element::I32, shape: output.shape.clone() }, reader.string()?)?;
    match output.element {
        Element::F32 => {
            unpack::<f32>(reader, integers.values()?, plane_len(output), block.values_mut()?)
        }
        Element::F64 => {
            unpack::<f64>(reader, integers.values()?, plane_len(output), block.values_mut()?)
        }
        _ => Err(damaged()),
    }?;
    Ok(block)
}

#[inline(never)]
fn unpack<T: Float>(
    mut reader: Reader,
    integers: &[i32],
    plane: usize,
    values: &mut [T],
) -> Result<()> {
    let element =
        |reader: &mut Reader| reader.take(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>);
    for (values, integers) in values.chunks_mut(plane).zip(integers.chunks(plane)) {
        let (origin, exponent) = (element(&mut reader)?, reader.signed()?);
        sound(exponent.unsigned_abs() <= 1000)?;
        let lattice = Lattice::new(origin, exponent);
        values
            .iter_mut()
            .zip(integers)
            .for_each(|(value, integer)| *value = lattice.value(*integer));
    }
    if !reader.0.is_empty() {
        let marker = element(&mut reader)?;
        values.iter_mut().zip(integers).filter(|it| *it.1 == MISSING).for_each(|it| *it.0 = marker);
    }
    reader.finish()
}
