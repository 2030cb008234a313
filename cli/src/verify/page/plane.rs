//! The part of a dataset that the figures show.

use h5zwasm::Result;
use h5zwasm_format::number;

use crate::conventions;
use crate::hdf5::{Dataset, zeros};
use crate::output::problem;
use crate::tiling::Hyperslab;

/// Along each of its two axes.
const MAX_SIDE: u64 = 2048;

pub struct Plane {
    /// Where it lies, in words.
    pub place: String,
    pub width: usize,
    /// The original and the decoded values, in physical units. Both are NaN where one is missing.
    pub pairs: Vec<[f64; 2]>,
}

impl Plane {
    /// Along the last two axes that are longer than 1. It is taken from the middle of the dataset, or
    /// from an end if nothing has changed there. A dataset with one such axis is wrapped into rows.
    pub fn of(old: &Dataset, new: &Dataset) -> Result<Self> {
        let mut plane = Self::at(old, new, 1)?;
        for halves in [0, 2] {
            if plane.max_error() == 0.0 {
                plane = Self::at(old, new, halves)?;
            }
        }
        Ok(plane)
    }

    /// It starts so many halves of the way along each axis.
    fn at(old: &Dataset, new: &Dataset, halves: usize) -> Result<Self> {
        let shape = &old.shape;
        let long: Vec<_> = (0..shape.len()).rev().filter(|axis| shape[*axis] > 1).take(2).collect();
        let side = if long.len() == 2 { MAX_SIDE } else { MAX_SIDE * MAX_SIDE };
        let extent = |axis: usize| if long.contains(&axis) { shape[axis].min(side) } else { 1 };
        let count: Vec<_> = (0..shape.len()).map(extent).collect();
        let start =
            shape.iter().zip(&count).map(|(all, part)| [0, (all - part) / 2, all - part][halves]);
        let hyperslab = Hyperslab { start: start.collect(), count };

        let (datatype, variable) = (old.datatype.little_endian()?, conventions::variable(old)?);
        let element = datatype.number().ok_or_else(|| problem("it holds no real numbers"))?;
        let read = |dataset: &Dataset| {
            let mut bytes = zeros(hyperslab.len() as usize * datatype.size)?;
            dataset.read(&datatype, &hyperslab, &mut bytes).map(|()| bytes)
        };
        let (before, after, markers) = (read(old)?, read(new)?, variable.markers());
        let pair = |(before, after): (&[u8], &[u8])| {
            let pair = [before, after].map(|it| variable.physical(number::value(element, it)));
            let is_marked = markers.iter().any(|it| it == before || it == after);
            if is_marked || !(pair[1] - pair[0]).is_finite() { [f64::NAN; 2] } else { pair }
        };
        let pairs = before.chunks(datatype.size).zip(after.chunks(datatype.size)).map(pair);
        let mut pairs: Vec<_> = pairs.collect();

        let range = |(start, count): (&u64, &u64)| match count {
            1 => start.to_string(),
            _ => format!("{start}:{}", start + count),
        };
        let ranges: Vec<_> = hyperslab.start.iter().zip(&hyperslab.count).map(range).collect();
        let mut place = format!("At [{}]", ranges.join(", "));
        let width = match long[..] {
            [last, _] => hyperslab.count[last] as usize,
            _ => pairs.len().isqrt(),
        };
        if long.len() < 2 {
            place += &format!(", in rows of {width}");
            pairs.resize(pairs.len().next_multiple_of(width), [f64::NAN; 2]);
        }
        Ok(Self { place, width, pairs })
    }

    pub fn height(&self) -> usize {
        self.pairs.len() / self.width
    }

    /// Those of the valid values.
    pub fn errors(&self) -> impl Iterator<Item = f64> {
        self.pairs.iter().map(|[old, new]| new - old).filter(|it| !it.is_nan())
    }

    pub fn max_error(&self) -> f64 {
        self.errors().fold(0.0, |max, it| it.abs().max(max))
    }
}
