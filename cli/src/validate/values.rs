//! Awkward values to fill blocks with. They are the same on every run.

use h5zwasm::{Element, Layout};
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Values {
    Smooth,
    Noisy,
    Constant,
    Runs,
    Random,
    Extremes,
    Nans,
    Infinities,
    Subnormals,
    /// From a file.
    User,
}

impl Values {
    pub fn all_for(element: Element) -> &'static [Self] {
        use Values::*;
        const ALL: &[Values] =
            &[Smooth, Noisy, Constant, Runs, Random, Extremes, Nans, Infinities, Subnormals];
        if is_float(element) { ALL } else { &ALL[..6] }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Smooth => "smooth values",
            Self::Noisy => "noisy values",
            Self::Constant => "a constant",
            Self::Runs => "long runs",
            Self::Random => "random bits",
            Self::Extremes => "the type's extremes",
            Self::Nans => "NaNs",
            Self::Infinities => "infinities",
            Self::Subnormals => "subnormals and -0",
            Self::User => "your data",
        }
    }

    pub fn fill(self, layout: &Layout) -> Vec<u8> {
        let (element, size) = (layout.element(), layout.element().size());
        let mut random = Random(layout.byte_len() as u64);
        let mut data = vec![0; layout.byte_len()];
        for (at, place) in data.chunks_exact_mut(size).enumerate() {
            let bits = self.bits(element, at, &mut random).to_le_bytes();
            place.iter_mut().zip(bits.iter().cycle()).for_each(|(byte, bits)| *byte = *bits);
        }
        data
    }

    fn bits(self, element: Element, at: usize, random: &mut Random) -> u64 {
        let number = |value: f64| {
            let mut bytes = [0; 8];
            with_number!(element, T => {
                bytes[..T::SIZE].copy_from_slice(<T as Number>::from_f64(value).bytes().as_ref());
            }, else bytes[0] = value as u8);
            u64::from_le_bytes(bytes)
        };
        let level = if element.name().starts_with('u') { 110.0 } else { 10.0 };
        let wave = level + 90.0 * (0.4 + at as f64 / 37.0).sin();
        let sign = 1_u64 << (8 * element.size().min(8) - 1);
        let infinity = number(f64::INFINITY);
        let mantissa = (sign - 1) & !infinity;
        let (draw, any) = (random.next() as usize, random.next());
        match self {
            Self::Noisy => number(wave + (draw % 2000) as f64 / 99.0),
            Self::Constant => number(42.3),
            Self::Runs => number(if at % 600 < 300 && at % 97 != 1 { 0.0 } else { 7.0 }),
            Self::Random => any,
            Self::Extremes if is_float(element) => {
                [infinity - 1, sign | (infinity - 1), 0, mantissa + 1][draw % 4]
            }
            Self::Extremes => [sign, sign - 1, u64::MAX, 0, 1][draw % 5],
            // Quiet and signalling, of both signs, with payloads.
            Self::Nans if at.is_multiple_of(3) => infinity | any & (sign | mantissa) | 1,
            Self::Infinities if at.is_multiple_of(3) => infinity | any & sign,
            Self::Subnormals => [any & (sign | mantissa), sign, 1][draw % 3],
            _ => number(wave),
        }
    }
}

pub fn is_float(element: Element) -> bool {
    element.name().starts_with('f')
}

/// An element's value, if it is a number.
pub fn to_f64(element: Element, bytes: &[u8]) -> Option<f64> {
    with_number!(element, T => Some(T::read(bytes).to_f64()), else None)
}

/// An element for people, with the bits of a float.
pub fn show(element: Element, bytes: &[u8]) -> String {
    let hex: String = bytes.iter().take(16).rev().map(|byte| format!("{byte:02x}")).collect();
    let value =
        with_number!(element, T => format!("{:?}", T::read(bytes)), else return format!("0x{hex}"));
    if is_float(element) { format!("{value} (0x{hex})") } else { value }
}

/// Knuth's linear congruential generator, with its weak low bits mixed up.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.0 ^ self.0 >> 32
    }
}
