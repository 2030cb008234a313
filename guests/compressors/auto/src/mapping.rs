//! Splitting an element into a 32-bit word, which its neighbours predict, and plain bits.
//!
//! Prediction needs words whose differences are small where the values are close. An element's
//! rank, its bits as an unsigned integer of the same order, does that for integers and for floats
//! of one magnitude. Floats that cross zero or many powers of two do better in fixed point. The
//! plain bits are whatever the word leaves out, so neither mapping loses anything.

use h5zwasm_field::bits::ones;
use h5zwasm_field::bytes::{Reader, damaged, put_number};
use h5zwasm_predict::{Word, spread};
use h5zwasm_sdk::{Element, Result};

/// How many pairs of neighbours decide between the mappings. More choose better, and take longer.
const SAMPLES: usize = 256;
/// The most bits of a word in fixed point. The decoder finds a word's leading one by converting it
/// to an f32, which is exact up to 24 bits.
const FIXED_BITS: u32 = 24;

/// How the elements of a block become words.
#[derive(Clone, Copy)]
pub struct Mapping {
    /// How many low bits are zero in every element, as they are after bit rounding.
    pub zeros: u32,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub enum Kind {
    /// The word is the element's rank minus `origin`, without its low `plain` bits. Only 64-bit
    /// elements need either, to fit a word.
    Linear { origin: u64, plain: u32 },
    /// The word is the float in fixed point, whose unit has this biased exponent. Steps keep their
    /// size across zero and powers of two, as they don't in a float's bits.
    Fixed { exponent: u32 },
}

/// How many bits an element's mantissa has, if it is a float.
pub fn mantissa_bits(element: Element) -> Option<u32> {
    match element {
        Element::F16 => Some(10),
        Element::F32 => Some(23),
        Element::F64 => Some(52),
        _ => None,
    }
}

/// The bit layout of an element type, without the low bits that are zero throughout a block.
#[derive(Clone, Copy)]
pub struct Format {
    zeros: u32,
    is_float: bool,
    /// The top bit of the element if it has a sign.
    sign: u64,
    /// How many bits of the mantissa lie above the zeros.
    mantissa: u32,
    /// How many bits lie between the top bit and the zeros.
    magnitude: u32,
}

impl Format {
    pub fn new(element: Element, zeros: u32) -> Self {
        let (bits, mantissa) = (8 * element.size() as u32, mantissa_bits(element));
        Self {
            zeros,
            is_float: mantissa.is_some(),
            sign: u64::from(!element.name().starts_with('u')) << (bits - 1),
            mantissa: mantissa.unwrap_or(zeros) - zeros,
            magnitude: bits - 1 - zeros,
        }
    }

    /// An element's rank: an unsigned integer that sorts as the element does.
    #[inline(always)]
    pub fn rank<W: Word>(self, element: W) -> W {
        (if self.is_float { element.ordered() } else { element } ^ W::wrap(self.sign)) >> self.zeros
    }

    /// Whether [`Self::rank`] changes nothing.
    pub fn is_own_rank(self) -> bool {
        self.sign == 0 && self.zeros == 0
    }

    /// Undoes [`Self::rank`].
    #[inline(always)]
    pub fn unrank<W: Word>(self, rank: W) -> W {
        let element = (rank << self.zeros) ^ W::wrap(self.sign);
        if self.is_float { element.ordered() >> self.zeros << self.zeros } else { element }
    }

    fn exponent<W: Word>(self, element: W) -> u32 {
        (element << 1 >> (self.mantissa + self.zeros + 1)).into() as u32
    }

    fn fixed_bits(self) -> u32 {
        FIXED_BITS.min(self.mantissa + 1)
    }

    /// A float's word in fixed point, and how many plain bits that leaves over. A float that is too
    /// large or too small for a word counts as zero, and all its bits but the sign are plain.
    #[inline(always)]
    pub fn fix<W: Word>(self, element: W, exponent: u32) -> (u32, u32) {
        let top = self.exponent(element).wrapping_sub(exponent);
        // The mantissa's first bits, behind its hidden one.
        let digits = (element << (self.magnitude - self.mantissa)).into() << (64 - W::BITS) >> 32;
        let (size, open) = match top < self.fixed_bits() {
            true => ((digits as u32 | 1 << 31) >> (31 - top), self.mantissa - top),
            false => (0, self.magnitude),
        };
        (size ^ (element.sign().into() as i16 as u32), open)
    }

    /// Undoes [`Self::fix`], with zeros for the plain bits, and tells how many of those there are.
    #[inline(always)]
    pub fn unfix<W: Word>(self, word: u32, exponent: u32) -> (W, u32) {
        let size = word ^ word.sign();
        let (float, mantissa) = ((size as i32 as f32).to_bits(), self.mantissa + self.zeros);
        let bits = match W::BITS {
            64 => W::wrap(float.into()) << (52 - 23),
            32 => W::wrap(float.into()),
            _ => W::wrap((float >> (23 - 10)).into()),
        };
        let bits = bits.plus(W::wrap(u64::from(exponent).wrapping_sub(127) << mantissa));
        let open = self.mantissa.saturating_sub((float >> 23).wrapping_sub(127));
        let (bits, open) = if size == 0 { (W::zeroed(), self.magnitude) } else { (bits, open) };
        (bits ^ (W::wrap((word >> 31).into()) << (W::BITS - 1)), open)
    }
}

impl Mapping {
    /// The mapping under which neighbours differ by the fewest bits in a sample. Elements that
    /// equal `filler` don't count.
    pub fn choose<W: Word>(
        elements: &[W],
        element: Element,
        filler: Option<W>,
        lane: usize,
    ) -> Self {
        let is_valid = |it: &W| filler != Some(*it);
        let substitute = elements.iter().copied().find(is_valid).unwrap_or(W::zeroed());
        let filler = filler.unwrap_or(substitute);
        let valid = move |it: &W| if *it == filler { substitute } else { *it };
        let all = || elements.iter().map(valid);
        let mut any = 0;
        for piece in elements.chunks(1024) {
            any |= piece.iter().map(valid).fold(W::zeroed(), |any, it| any | it).into();
            if any & 1 != 0 {
                break;
            }
        }
        let zeros = any.trailing_zeros().min(mantissa_bits(element).unwrap_or(W::BITS - 1));
        let format = Format::new(element, zeros);
        let mut linear = Kind::Linear { origin: 0, plain: 0 };
        if W::BITS > 32 {
            let ranks = || all().map(|it| format.rank(it).into());
            let (origin, last) = (ranks().min().unwrap_or(0), ranks().max().unwrap_or(0));
            linear = Kind::Linear {
                origin,
                plain: 32_u32.saturating_sub((last - origin).leading_zeros()),
            };
        }

        let places = spread(SAMPLES.min(elements.len() - lane), elements.len() - lane);
        let pairs = places.map(|at| [elements[at], elements[at + lane]]);
        let pairs: Vec<_> =
            pairs.filter(|pair| format.is_float && pair.iter().all(is_valid)).collect();
        // The sample may miss the greatest values, so the scale covers up to four more powers of
        // two. A stray value far beyond must not set it.
        let infinite = ones(format.magnitude - format.mantissa) as u32;
        let exponents =
            pairs.iter().map(|pair| format.exponent(pair[0]).min(format.exponent(pair[1])));
        let Some(seen) = exponents.filter(|it| *it < infinite).max() else {
            return Self { zeros, kind: linear };
        };
        let exponents = all().map(|it| format.exponent(it));
        let greatest =
            exponents.fold(seen, |most, it| most.max(if it <= seen + 4 { it } else { 0 }));
        let exponent = (greatest + 1).saturating_sub(format.fixed_bits());

        let bits = |step: u64| u64::BITS - step.leading_zeros();
        let (mut by_rank, mut fixed) = (0, 0);
        for &[a, b] in &pairs {
            by_rank += bits(format.rank(a).minus(format.rank(b)).zigzag().into());
            let [(a, open), (b, _)] = [a, b].map(|it| format.fix(it, exponent));
            fixed += bits(a.minus(b).zigzag().into()) + open;
        }
        // Where the two are about even by this measure, a good predictor gains more in fixed point.
        // So that gets a quarter of a bit for each pair.
        let is_fixed = fixed < by_rank + pairs.len() as u32 / 4;
        Self { zeros, kind: if is_fixed { Kind::Fixed { exponent } } else { linear } }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(self.zeros as u8);
        match self.kind {
            Kind::Linear { origin: 0, plain: 0 } => out.push(0),
            Kind::Linear { origin, plain } => {
                out.extend([1, plain as u8]);
                out.extend(origin.to_le_bytes());
            }
            Kind::Fixed { exponent } => {
                out.push(2);
                put_number(out, exponent as usize);
            }
        }
    }

    pub fn read(reader: &mut Reader, element: Element) -> Result<Self> {
        let (zeros, mantissa) = (u32::from(reader.byte()?), mantissa_bits(element));
        let kind = match reader.byte()? {
            0 => Kind::Linear { origin: 0, plain: 0 },
            1 if element.size() == 8 => Kind::Linear {
                plain: Some(reader.byte()?.into()).filter(|it| *it <= 32).ok_or_else(damaged)?,
                origin: u64::from_le_bytes(reader.array()?),
            },
            2 if mantissa.is_some() => Kind::Fixed { exponent: reader.number()? as u32 },
            _ => return Err(damaged()),
        };
        let is_sound = zeros <= mantissa.unwrap_or(8 * element.size() as u32 - 1);
        is_sound.then_some(Self { zeros, kind }).ok_or_else(damaged)
    }
}
