//! Measuring a decoded chunk against the constraints on its quality.
//!
//! [`Reference`] studies the original once, and turns each constraint into a limit: `psnr` on the
//! sum of squared errors, `abs` on the greatest error, and `ks` on the gap between distributions.
//! [`measure`] then holds each trial to those. Only valid values count: those that are finite and
//! no fill value. See "What is measured" in `docs/opt.md`.

use bytemuck::{Pod, Zeroable, cast_slice, pod_read_unaligned};
use h5zwasm_predict::with_type;
use h5zwasm_sdk::{Block, Element, Error, Result, Score};
use half::f16;

use crate::ks;

/// How many times further out than the other values spread an extreme must lie, to be taken for an
/// undeclared fill value such as -1e34. The host has the same rule for `rel`.
const OUTLYING: f64 = 1e6;
/// The part of the error allowed by `psnr` that is used. The rest, about 0.0001 dB, leaves room for
/// someone else's rounding when they measure again.
const MARGIN: f64 = 1.0 - 1e-5;
/// The most axes of a chunk, as in HDF5.
const MAX_RANK: usize = 32;

trait Value: Pod + PartialOrd {
    type Key: Pod + Ord;
    /// The value as an f64.
    fn real(self) -> f64;
    /// The absolute difference between two values.
    fn distance(self, other: Self) -> f64;
    /// An integer that sorts as the value does.
    fn key(self) -> Self::Key;
    fn from_key(key: Self::Key) -> Self;
}

macro_rules! values {
    ($($integer:ty),*; $($float:ty: $key:ty, $bits:ty),*) => {
        $(impl Value for $integer {
            type Key = Self;
            fn real(self) -> f64 {
                self as f64
            }
            fn distance(self, other: Self) -> f64 {
                // An f64 holds integers exactly only up to 2^53, just over 9e15. Beyond that, the
                // distance must not round down.
                let distance = self.abs_diff(other) as f64;
                if distance < 9e15 { distance } else { distance.next_up() }
            }
            fn key(self) -> Self {
                self
            }
            fn from_key(key: Self) -> Self {
                key
            }
        })*
        $(impl Value for $float {
            type Key = $key;
            fn real(self) -> f64 {
                self.into()
            }
            fn distance(self, other: Self) -> f64 {
                (self.real() - other.real()).abs()
            }
            fn key(self) -> $key {
                let bits = self.to_bits() as $key;
                if bits < 0 { -(bits & <$key>::MAX) } else { bits }
            }
            fn from_key(key: $key) -> Self {
                Self::from_bits(if key < 0 { -key | <$key>::MIN } else { key } as $bits)
            }
        })*
    };
}
values!(u8, i8, u16, i16, u32, i32, u64, i64; f16: i16, u16, f32: i32, u32, f64: i64, u64);

fn unfit() -> Error {
    Error::unsupported("it takes integers and floats")
}

/// What a decoded chunk is held to. A limit that isn't asked for is infinite.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Limits {
    /// The unit of errors in `squares`: the chunk's range, so that their squares neither overflow
    /// nor vanish.
    unit: f64,
    /// The greatest sum of squared errors, from `psnr`.
    squares: f64,
    /// The greatest error of any value, from `abs`.
    error: f64,
    /// The greatest [`ks::gap`], from `ks`.
    gap: f64,
    /// It is 1 if the spec lists metrics, which the host holds.
    pub has_metrics: u64,
    /// How many valid values the corner has.
    count: f64,
    /// The fill values, from [`Missing::to_words`]. Like NaN and infinities, they are no data and
    /// must come back as they are.
    missing: [[u64; 2]; 3],
    /// The extents of the chunk's corner that holds data for certain. The zeros beyond it may be
    /// the padding of an edge chunk.
    corner: [u32; MAX_RANK],
}

/// What is worked out once from the original chunk, for all trials.
pub struct Reference {
    pub limits: Limits,
    /// The keys of the corner's valid values in order, if `ks` is asked for.
    pub sorted: Vec<u8>,
    /// An error bound that should about meet the limits.
    pub first_guess: f64,
    /// The absolute value of the valid value furthest from zero.
    pub magnitude: f64,
}

/// How a decoded chunk compares with its [`Limits`].
pub struct Measure {
    /// The logarithm of the greatest factor by which the chunk misses a limit. Up to 0, it meets
    /// them all.
    pub excess: f64,
    /// The sum of the squared errors, in the unit of the limits.
    pub squares: f64,
    /// For the record: the PSNR, the greatest error, the p-value if `ks` is asked for, and then the
    /// scores of the metrics.
    pub quality: Vec<f64>,
}

impl Measure {
    /// That of a setting which loses nothing, or of one which can't be used.
    pub fn unmeasured(is_exact: bool) -> Self {
        let [excess, squares] =
            if is_exact { [f64::NEG_INFINITY, 0.0] } else { [f64::INFINITY; 2] };
        Self { excess, squares, quality: Vec::new() }
    }

    /// Takes in a metric's score.
    pub fn add(&mut self, &Score { value, min, max, .. }: &Score) {
        // The search is quickest on a measure that grows as the error bound does. Similarities fall
        // from 1 in that way, and errors rise from 0.
        let below = min.map(|min| match (value, min) {
            (..=1.0, 0.0..1.0) => (value >= min, (1.0 - value) / (1.0 - min)),
            _ => (value >= min, ((min - value) / min.abs().max(1.0)).exp()),
        });
        let above = max.map(|max| match (value, max) {
            (0.0.., f64::MIN_POSITIVE..) => (value <= max, value / max),
            _ => (value <= max, ((value - max) / max.abs().max(1.0)).exp()),
        });
        for (is_met, factor) in below.into_iter().chain(above) {
            self.excess = self.excess.max(excess(is_met, factor));
        }
        self.quality.push(value);
    }
}

/// The logarithm of a factor, on the right side of 0 however that has been rounded.
fn excess(is_met: bool, factor: f64) -> f64 {
    match factor.ln() {
        excess if !is_met => excess.max(f64::MIN_POSITIVE),
        excess if excess.is_nan() => f64::NEG_INFINITY,
        excess => excess.min(0.0),
    }
}

impl Reference {
    pub fn new(
        block: &Block,
        fill: Option<&[u8]>,
        psnr: Option<f64>,
        ks: Option<f64>,
        abs: Option<f64>,
    ) -> Result<Self> {
        Ok(
            with_type!(block.layout().element, reference(block, fill, psnr, ks, abs), else return Err(unfit())),
        )
    }
}

/// Whether it has integers so large that a metric, which works in doubles, could miss their errors.
pub fn is_beyond_doubles(block: &Block, fill: Option<&[u8]>) -> bool {
    let magnitude: fn([u8; 8]) -> u64 = match block.layout().element {
        Element::I64 => |bytes| i64::from_le_bytes(bytes).unsigned_abs(),
        Element::U64 => u64::from_le_bytes,
        _ => return false,
    };
    let mut values = block.bytes().as_chunks().0.iter();
    values.any(|bytes| magnitude(*bytes) >= 1 << 52 && fill != Some(bytes))
}

pub fn measure(
    limits: &Limits,
    sorted: &[u8],
    original: &[u8],
    decoded: &Block,
) -> Result<Measure> {
    Ok(
        with_type!(decoded.layout().element, compare(limits, sorted, original, decoded), else return Err(unfit())),
    )
}

/// The declared fill value, and undeclared ones below and above the data.
#[derive(Clone, Copy)]
struct Missing<T>([Option<T>; 3]);

impl<T: Value> Missing<T> {
    fn is_valid(&self, value: T) -> bool {
        value.real().is_finite() & self.0.iter().all(|missing| *missing != Some(value))
    }

    /// For each fill value, whether there is one, and its bytes.
    fn to_words(self) -> [[u64; 2]; 3] {
        self.0.map(|missing| {
            let mut words = [u64::from(missing.is_some()), 0];
            bytemuck::cast_slice_mut(&mut words[1..])[0] = missing.unwrap_or(T::zeroed());
            words
        })
    }

    fn from_words(words: &[[u64; 2]; 3]) -> Self {
        Self(words.map(|[is_some, bytes]| (is_some != 0).then(|| cast_slice(&[bytes])[0])))
    }
}

/// The start of each row of an array, with the length of its part within the corner.
fn rows<'a>(shape: &'a [usize], corner: &'a [u32]) -> impl Iterator<Item = (usize, usize)> + 'a {
    let (len, outer) = shape.split_last().expect("a layout has an axis");
    (0..outer.iter().product()).map(move |row: usize| {
        let mut rest = row;
        let is_inside = outer.iter().zip(corner).rev().all(|(extent, end)| {
            let at = rest % extent;
            rest /= extent;
            at < *end as usize
        });
        (row * len, if is_inside { corner[outer.len()] as usize } else { 0 })
    })
}

/// The extents of the smallest box from the origin that holds all values other than zero.
fn corner_of<T: Value>(values: &[T], shape: &[usize]) -> [u32; MAX_RANK] {
    let (mut corner, len) = ([0; MAX_RANK], shape[shape.len() - 1]);
    for (row, values) in values.chunks(len).enumerate() {
        let Some(last) = values.iter().rposition(|value| *value != T::zeroed()) else { continue };
        let mut rest = row * len + last;
        for (extent, end) in shape.iter().zip(&mut corner).rev() {
            *end = (*end).max((rest % extent) as u32 + 1);
            rest /= extent;
        }
    }
    corner
}

/// The keys of the valid values within the corner.
fn keys_of<T: Value>(
    values: &[T],
    shape: &[usize],
    corner: &[u32],
    missing: Missing<T>,
) -> Vec<T::Key> {
    let mut keys = Vec::with_capacity(values.len());
    for (start, len) in rows(shape, corner) {
        let valid = values[start..][..len].iter().filter(|value| missing.is_valid(**value));
        keys.extend(valid.map(|value| value.key()));
    }
    keys
}

/// The least and the greatest key, leaving out those of undeclared fill values.
fn extremes<T: Value>(keys: &[T::Key]) -> Option<[T::Key; 2]> {
    let (low, high) = (*keys.iter().min()?, *keys.iter().max()?);
    let above = keys.iter().map(|key| if *key == low { high } else { *key }).min()?;
    let below = keys.iter().map(|key| if *key == high { low } else { *key }).max()?;
    let span = |[low, high]: [T::Key; 2]| T::from_key(low).distance(T::from_key(high));
    let is_data =
        |ends: &[T::Key; 2]| ends[0] < ends[1] && span(*ends) * OUTLYING < span([low, high]);
    [[above, high], [low, below], [above, below]].into_iter().find(is_data).or(Some([low, high]))
}

fn reference<T: Value>(
    block: &Block,
    fill: Option<&[u8]>,
    psnr: Option<f64>,
    ks: Option<f64>,
    abs: Option<f64>,
) -> Reference {
    let (values, shape): (&[T], _) = (cast_slice(block.bytes()), &block.layout().shape);
    let fill = fill.and_then(|fill| bytemuck::try_pod_read_unaligned(fill).ok());
    let (corner, mut missing) = (corner_of(values, shape), Missing([fill, None, None]));
    let mut keys = keys_of(values, shape, &corner, missing);
    let [low, high] = extremes::<T>(&keys).unwrap_or(Zeroable::zeroed());
    keys.retain(|key| {
        if *key < low || *key > high {
            missing.0[1 + usize::from(*key > high)] = Some(T::from_key(*key));
        }
        (low..=high).contains(key)
    });

    let (low, high, count) = (T::from_key(low), T::from_key(high), keys.len());
    let range = low.distance(high).min(f64::MAX);
    let unit = range.max(f64::MIN_POSITIVE);
    let noise = psnr.map(|psnr| range / unit * 10_f64.powf(-psnr / 20.0) * MARGIN);
    let gap = ks.map(|p| ks::allowed_gap(count, values.len(), p));
    let narrowest = gap.map(|gap| {
        keys.sort_unstable();
        let windows = keys.iter().zip(keys.iter().skip(gap.max(1)));
        let widths = windows.map(|(low, high)| T::from_key(*low).distance(T::from_key(*high)));
        widths.filter(|width| *width > 0.0).fold(range, f64::min)
    });
    // Errors that are spread evenly within a bound have a root mean square of that over √3.
    let guesses = [noise.map(|noise| noise * unit * 3_f64.sqrt()), narrowest, abs];
    let limits = Limits {
        unit,
        squares: noise.map_or(f64::INFINITY, |noise| noise * noise * count as f64),
        error: abs.unwrap_or(f64::INFINITY),
        gap: gap.map_or(f64::INFINITY, |gap| gap as f64),
        has_metrics: 0,
        count: count as f64,
        missing: missing.to_words(),
        corner,
    };
    Reference {
        limits,
        sorted: if ks.is_some() { cast_slice(&keys).into() } else { Vec::new() },
        first_guess: guesses.into_iter().flatten().reduce(f64::min).unwrap_or(range / 1000.0),
        magnitude: low.real().abs().max(high.real().abs()),
    }
}

fn compare<T: Value>(limits: &Limits, sorted: &[u8], original: &[u8], decoded: &Block) -> Measure {
    let (missing, scale) = (Missing::<T>::from_words(&limits.missing), limits.unit.recip());
    let (back, shape): (&[T], _) = (cast_slice(decoded.bytes()), &decoded.layout().shape);
    let original = || original.chunks_exact(size_of::<T>()).map(pod_read_unaligned::<T>);
    let (mut squares, mut worst) = (0.0, 0.0_f64);
    for (value, back) in original().zip(back) {
        if missing.is_valid(value) & missing.is_valid(*back) {
            let error = value.distance(*back);
            squares += (error * scale) * (error * scale);
            worst = if error > worst { error } else { worst };
        } else if bytemuck::bytes_of(&value) != bytemuck::bytes_of(back) {
            return Measure::unmeasured(false);
        }
    }
    let gap = limits.gap.is_finite().then(|| {
        let mut keys = keys_of(back, shape, &limits.corner, missing);
        keys.sort_unstable();
        // Each changed zero beyond the corner may add to the gap, if it is data.
        let len = shape[shape.len() - 1];
        let beyond = rows(shape, &limits.corner).flat_map(|(at, used)| &back[at + used..at + len]);
        let changed = beyond.filter(|value| **value != T::zeroed()).count();
        ks::gap(&bytemuck::pod_collect_to_vec(sorted), &keys) + changed
    });
    let held = [
        (squares.sqrt(), limits.squares.sqrt()),
        (worst, limits.error),
        (gap.unwrap_or(0) as f64, limits.gap),
    ];
    let all = held.map(|(found, limit)| excess(found <= limit, found / limit));
    let psnr = -10.0 * (squares / limits.count.max(1.0)).log10();
    let p_value = gap.map(|gap| ks::exact(limits.count as usize, gap).clamp(0.0, 1.0));
    Measure {
        excess: all.into_iter().fold(f64::NEG_INFINITY, f64::max),
        squares,
        quality: [psnr, worst].into_iter().chain(p_value).collect(),
    }
}
