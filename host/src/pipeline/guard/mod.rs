//! Holding a lossy compressor to its error bound, whatever it does.
//!
//! Values that no bound can describe are hidden from it. What it wrote is decoded, and every value
//! that was hidden or came back too far off is stored exactly, as a patch.

mod range;

use h5zwasm_format::frame::{Grid, patches};
use h5zwasm_format::number::Number;
use h5zwasm_format::{Element, Result, with_number};

use crate::base::buffer::{Buffer, Bytes};
pub(crate) use range::Extremes;

/// The promise for one chunk. All blocks and values here are little-endian.
pub(crate) struct Guard<'a> {
    pub element: Element,
    pub abs: f64,
    pub fill: Option<&'a [u8]>,
}

impl Guard<'_> {
    /// The least and greatest of a block's finite values, other than the fill value. Zero doesn't
    /// count either, since it may be the padding of an edge chunk.
    pub fn extremes(&self, block: &[u8]) -> Extremes {
        with_number!(self.element, T => {
            let fill = self.fill.map(T::read);
            let valid = values::<T>(block).filter(|value| !is_special(*value, fill));
            let extremes = Extremes::of(valid.map(T::to_f64).filter(|value| *value != 0.0));
            Extremes { is_rounded: matches!(self.element, Element::U64 | Element::I64), ..extremes }
        }, else Extremes::of(std::iter::empty()))
    }

    /// The block with a valid neighbour in place of each NaN, infinity and fill value.
    pub fn hide<'b>(&self, block: &'b [u8]) -> Result<Bytes<'b>> {
        with_number!(self.element, T => {
            let fill = self.fill.map(T::read);
            if !values::<T>(block).any(|value| is_special(value, fill)) {
                return Ok(Bytes::Borrowed(block));
            }
            let first = values::<T>(block).find(|value| !is_special(*value, fill));
            let mut neighbour = first.unwrap_or(<T as Number>::from_f64(0.0));
            let mut hidden = Buffer::copy_of(block)?;
            for place in hidden.chunks_exact_mut(T::SIZE) {
                match T::read(place) {
                    value if is_special(value, fill) => {
                        place.copy_from_slice(neighbour.bytes().as_ref());
                    }
                    value => neighbour = value,
                }
            }
            Ok(Bytes::Pooled(hidden))
        }, else Ok(Bytes::Borrowed(block)))
    }

    /// The block with each value on the grid, if that keeps the bound and it would stay there.
    pub fn snapped(&self, grid: Grid, block: &[u8]) -> Result<Buffer> {
        let mut snapped = Buffer::copy_of(block)?;
        with_number!(self.element, T => {
            let fill = self.fill.map(T::read);
            for place in snapped.chunks_exact_mut(T::SIZE) {
                let value = T::read(place);
                let point = grid.snap(value);
                if self.keeps(value, point, fill) && grid.snap(point) == point {
                    place.copy_from_slice(point.bytes().as_ref());
                }
            }
        }, else {});
        Ok(snapped)
    }

    /// The patches that make `decoded` keep the promise for `block`, or equal it if `exactly`.
    pub fn patches(&self, block: &[u8], decoded: &[u8], exactly: bool) -> Vec<u8> {
        let missed: Vec<u32> = with_number!(self.element, T => {
            let fill = self.fill.map(T::read);
            let kept = |(value, back): (T, T)| if exactly { is_same(value, back) } else { self.keeps(value, back, fill) };
            let pairs = (0..).zip(values::<T>(block).zip(values::<T>(decoded)));
            pairs.filter_map(|(index, pair)| (!kept(pair)).then_some(index)).collect()
        }, else (0..(block.len() / self.element.size()) as u32).collect());
        patches::write(block, self.element.size(), missed)
    }

    /// The first element for which `decoded` breaks the promise, with no patches.
    pub fn first_miss(&self, block: &[u8], decoded: &[u8]) -> Option<usize> {
        with_number!(self.element, T => {
            let fill = self.fill.map(T::read);
            let mut pairs = values::<T>(block).zip(values::<T>(decoded));
            pairs.position(|(value, back)| !self.keeps(value, back, fill) && !is_same(value, back))
        }, else Some(0))
    }

    /// Whether a valid value may come back as this. As the fill value it would pass for missing.
    fn keeps<T: Number>(&self, value: T, back: T, fill: Option<T>) -> bool {
        value.is_within(back, self.abs) && Some(value) != fill && Some(back) != fill
    }
}

fn is_same<T: Number>(a: T, b: T) -> bool {
    a.bytes().as_ref() == b.bytes().as_ref()
}

fn values<T: Number>(block: &[u8]) -> impl Iterator<Item = T> {
    block.chunks_exact(T::SIZE).map(T::read)
}

fn is_special<T: Number>(value: T, fill: Option<T>) -> bool {
    !value.to_f64().is_finite() || Some(value) == fill
}
