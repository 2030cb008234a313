//! Holding a lossy compressor to its guarantees, whatever it does.
//!
//! Values that no bound can describe are hidden from it. What it wrote is decoded, and every value
//! that was hidden or breaks a guarantee is stored exactly, as a patch. Where that would take many
//! patches, the host [quantizes](quantize) the block itself.

mod cells;
mod coder;
mod marks;
mod quantize;
mod range;
mod scales;

use h5zwasm_format::frame::{Grid, patches};
use h5zwasm_format::number::Number;
use h5zwasm_format::tolerance::Tolerance;
use h5zwasm_format::{Element, Result, with_number};

use crate::base::buffer::{Buffer, Bytes};
use coder::TILE;
pub(crate) use marks::Marks;
pub(crate) use range::Extremes;

/// The guarantees for one chunk. All blocks and values here are little-endian.
#[derive(Clone, Copy)]
pub(crate) struct Guard<'a> {
    pub element: Element,
    pub tolerance: Tolerance,
    pub marks: &'a Marks,
}

/// The same, for values of one type.
struct Rules<T> {
    tolerance: Tolerance,
    fills: Vec<T>,
    thresholds: Vec<T>,
    is_zero_exact: bool,
}

impl<T: Number> Rules<T> {
    /// Whether a value is data, and not NaN, an infinity or a fill value.
    fn is_valid(&self, value: T) -> bool {
        value.to_f64().is_finite() && self.fills.iter().all(|fill| *fill != value)
    }

    /// Whether a value may come back as this. As a fill value it would pass for missing.
    fn keeps(&self, value: T, back: T) -> bool {
        let stays = |it: &T| value < *it && back < *it || value > *it && back > *it;
        let number = value.to_f64();
        is_same(value, back)
            || self.is_valid(value)
                && self.is_valid(back)
                && value.is_within(back, self.tolerance.at(number))
                && self.thresholds.iter().all(stays)
                && !(self.is_zero_exact && number == 0.0 && back != value)
    }

    /// A test of many values on SIMD. It passes only if [`Self::keeps`] would for each.
    fn surely_keeps(&self, block: &[u8], back: &[u8]) -> bool {
        let is_close = |(value, back): (T, T)| {
            value.is_within(back, self.tolerance.abs) & (value.to_f64() != 0.0)
        };
        self.thresholds.is_empty()
            && values(block).zip(values(back)).fold(true, |all, pair| all & is_close(pair))
            && self.fills.iter().all(|fill| !has(block, *fill) && !has(back, *fill))
    }
}

impl Guard<'_> {
    fn rules<T: Number>(&self) -> Rules<T> {
        Rules {
            tolerance: self.tolerance,
            fills: marks::typed(&self.marks.fills),
            thresholds: marks::typed(&self.marks.thresholds),
            is_zero_exact: self.marks.is_zero_exact,
        }
    }

    /// The least and greatest of a block's valid values. Zero doesn't count, since it may be the
    /// padding of an edge chunk.
    pub fn extremes(&self, block: &[u8]) -> Extremes {
        with_number!(self.element, T => {
            let rules = self.rules::<T>();
            let valid = values::<T>(block).filter(|value| rules.is_valid(*value));
            let extremes = Extremes::of(valid.map(T::to_f64).filter(|value| *value != 0.0));
            Extremes { is_rounded: matches!(self.element, Element::U64 | Element::I64), ..extremes }
        }, else Extremes::of(std::iter::empty()))
    }

    /// Whether each place holds data: no NaN, infinity or fill value, be that declared or not.
    pub fn valid_places(&self, block: &[u8]) -> Vec<bool> {
        let [low, high] = self.extremes(block).ends();
        let is_data = |number: f64| number == 0.0 || (low..=high).contains(&number);
        with_number!(self.element, T => {
            let rules = self.rules::<T>();
            values::<T>(block).map(|it| rules.is_valid(it) && is_data(it.to_f64())).collect()
        }, else Vec::new())
    }

    /// Whether the block has a zero that must stay exact.
    pub fn has_exact_zero(&self, block: &[u8]) -> bool {
        self.marks.is_zero_exact
            && with_number!(self.element, T => has(block, <T as Number>::from_f64(0.0)), else false)
    }

    /// Whether the block has NaN, an infinity or a fill value.
    pub fn has_missing(&self, block: &[u8]) -> bool {
        with_number!(self.element, T => {
            let rules = self.rules::<T>();
            !values::<T>(block).all(|value| rules.is_valid(value))
        }, else false)
    }

    /// The block with a valid neighbour in place of each NaN, infinity and fill value.
    pub fn hide<'b>(&self, block: &'b [u8]) -> Result<Bytes<'b>> {
        if !self.has_missing(block) {
            return Ok(Bytes::Borrowed(block));
        }
        let mut hidden = Buffer::copy_of(block)?;
        with_number!(self.element, T => {
            let rules = self.rules::<T>();
            let first = values::<T>(block).find(|value| rules.is_valid(*value));
            let mut neighbour = first.unwrap_or(<T as Number>::from_f64(0.0));
            for place in hidden.chunks_exact_mut(T::SIZE) {
                match T::read(place) {
                    value if rules.is_valid(value) => neighbour = value,
                    _ => place.copy_from_slice(neighbour.bytes().as_ref()),
                }
            }
        }, else {});
        Ok(Bytes::Pooled(hidden))
    }

    /// For a compressor that can be told of one fill value: the first that occurs, and the block
    /// with that one in place of all others.
    pub fn with_one_fill<'b>(&self, block: &'b [u8]) -> Result<(Option<&[u8]>, Bytes<'b>)> {
        let fills = &self.marks.fills;
        with_number!(self.element, T => {
            let occurs = |fill: &&Vec<u8>| fills.len() > 1 && has(block, T::read(fill));
            let found: Vec<_> = fills.iter().filter(occurs).collect();
            let [fill, _, ..] = found[..] else {
                return Ok((found.first().copied().or(fills.first()).map(Vec::as_slice), Bytes::Borrowed(block)));
            };
            let (rules, mut merged) = (self.rules::<T>(), Buffer::copy_of(block)?);
            let places = merged.chunks_exact_mut(T::SIZE);
            places.filter(|it| rules.fills.contains(&T::read(it))).for_each(|it| it.copy_from_slice(fill));
            Ok((Some(fill), Bytes::Pooled(merged)))
        }, else Ok((None, Bytes::Borrowed(block))))
    }

    /// The block with each value on the grid, if that keeps the guarantees and it would stay there.
    pub fn snapped(&self, grid: Grid, block: &[u8]) -> Result<Buffer> {
        let mut snapped = Buffer::copy_of(block)?;
        with_number!(self.element, T => {
            let rules = self.rules::<T>();
            for place in snapped.chunks_exact_mut(T::SIZE) {
                let value = T::read(place);
                let point = grid.snap(value);
                if rules.keeps(value, point) && grid.snap(point) == point {
                    place.copy_from_slice(point.bytes().as_ref());
                }
            }
        }, else {});
        Ok(snapped)
    }

    /// The patches that make `decoded` keep the guarantees for `block`, or equal it if `exactly`.
    pub fn patches(&self, block: &[u8], decoded: &[u8], exactly: bool) -> Vec<u8> {
        let missed: Vec<u32> = with_number!(self.element, T => {
            let rules = self.rules::<T>();
            let kept = |(value, back): (T, T)| if exactly { is_same(value, back) } else { rules.keeps(value, back) };
            let tiles = block.chunks(TILE * T::SIZE).zip(decoded.chunks(TILE * T::SIZE));
            let mut missed = Vec::new();
            for (start, (tile, back)) in (0..).step_by(TILE).zip(tiles) {
                if exactly || !rules.surely_keeps(tile, back) {
                    let pairs = (start..).zip(values::<T>(tile).zip(values::<T>(back)));
                    missed.extend(pairs.filter(|it| !kept(it.1)).map(|it| it.0));
                }
            }
            missed
        }, else (0..(block.len() / self.element.size()) as u32).collect());
        patches::write(block, self.element.size(), missed)
    }

    /// The first element for which `decoded` breaks a guarantee, with no patches.
    pub fn first_miss(&self, block: &[u8], decoded: &[u8]) -> Option<usize> {
        with_number!(self.element, T => {
            let rules = self.rules::<T>();
            values::<T>(block).zip(values::<T>(decoded)).position(|(value, back)| !rules.keeps(value, back))
        }, else Some(0))
    }
}

#[inline(always)]
fn is_same<T: Number>(a: T, b: T) -> bool {
    a.bits() == b.bits()
}

fn values<T: Number>(block: &[u8]) -> impl Iterator<Item = T> {
    block.chunks_exact(T::SIZE).map(T::read)
}

/// Whether any of a block's values equals this one.
fn has<T: Number>(block: &[u8], wanted: T) -> bool {
    // The inner loop doesn't stop early, so that it runs on SIMD.
    block
        .chunks(4096)
        .any(|part| values::<T>(part).fold(false, |any, value| any | (value == wanted)))
}
