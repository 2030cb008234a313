//! Giving codes to the cells of a scale that a block's values lie in.
//!
//! A cell that has a threshold or a fill value in it is split: the mark itself, and each stretch
//! between marks, gets a code and a point of its own. So no value reaches or crosses a mark, and a
//! field that saturates at a threshold costs no more than any other.

use h5zwasm_format::frame::scale::Scale;
use h5zwasm_format::frame::{Codebook, Split};
use h5zwasm_format::number::Number;

use super::{Rules, is_same};

/// A code and the value that it stands for.
pub(super) type Entry<T> = (u64, T);

/// The cells from the block's least valid value to its greatest.
pub(super) struct Cells<T> {
    pub scale: Scale,
    pub first: f64,
    pub last: f64,
    /// In ascending order.
    splits: Vec<SplitCell<T>>,
}

struct SplitCell<T> {
    cell: f64,
    /// In ascending order.
    marks: Vec<T>,
    /// The stretch below each mark and then the mark, and last the stretch above all. A part that
    /// no value needs, or that has no sound point, has no code.
    parts: Vec<Option<Entry<T>>>,
    /// What is added to the index of a later cell to get its code.
    shift_after: f64,
}

/// What is known of a block's valid values.
pub(super) struct Extent<'a, T> {
    pub low: f64,
    pub high: f64,
    /// Whether zero has a cell to itself, where it must keep its sign too.
    pub isolates_zero: bool,
    /// Whether a mark needs a code.
    pub occurs: &'a dyn Fn(T) -> bool,
}

impl<T: Number> Cells<T> {
    /// There are at most `max_codes`. Values beyond those get none.
    pub fn new(scale: Scale, rules: &Rules<T>, extent: &Extent<T>, max_codes: f64) -> Self {
        let mut marks = [&rules.thresholds[..], &rules.fills].concat();
        marks.extend(extent.isolates_zero.then(|| T::from_f64(0.0)));
        marks.retain(|mark| mark.to_f64().is_finite());
        marks.sort_by(|a, b| a.partial_cmp(b).expect("they are finite"));
        marks.dedup();

        let first = scale.index(extent.low) + 0.0;
        let mut this = Self { scale, first, last: scale.index(extent.high), splits: Vec::new() };
        let cell_of = |mark: &T| scale.index(mark.to_f64()) + 0.0;
        let mut shift = -first;
        for marks in marks.chunk_by(|a, b| cell_of(a) == cell_of(b)) {
            let cell = cell_of(&marks[0]);
            let mut next = cell + shift;
            if cell < first || cell > this.last {
                continue;
            }
            if next + (2 * marks.len()) as f64 >= max_codes {
                this.last = cell - 1.0;
                break;
            }
            let mut with_code = |point: Option<T>| {
                next += f64::from(point.is_some());
                Some(((next - 1.0) as u64, point?))
            };
            let points = this.points_of_parts(cell, marks, rules, extent);
            let parts = points.into_iter().map(&mut with_code).collect();
            shift = next - (cell + 1.0);
            this.splits.push(SplitCell { cell, marks: marks.into(), parts, shift_after: shift });
        }
        this.last = this.last.min(max_codes - 1.0 - shift);
        this
    }

    fn points_of_parts(
        &self,
        cell: f64,
        marks: &[T],
        rules: &Rules<T>,
        extent: &Extent<T>,
    ) -> Vec<Option<T>> {
        let stretch = |above: usize| {
            let (below, above) = (above.checked_sub(1).map(|at| marks[at]), marks.get(above));
            let (low, high) = (below.map(T::to_f64), above.map(|mark| mark.to_f64()));
            let is_unused = low.is_some_and(|low| low >= extent.high)
                || high.is_some_and(|high| high <= extent.low)
                || extent.isolates_zero && cell == 0.0;
            let edge = |side: f64| self.scale.point(cell + side);
            let middle = low.unwrap_or(edge(-0.5)) / 2.0 + high.unwrap_or(edge(0.5)) / 2.0;
            let is_inside = |point: &T| {
                below.is_none_or(|mark| *point > mark) && above.is_none_or(|mark| point < mark)
            };
            // The cell's own point serves the stretch that it lies in. Any other stretch is at most
            // half as wide as the cell.
            let points = [self.scale.point(cell), middle].map(|point| self.settled(cell, point));
            points.into_iter().flatten().find(is_inside).filter(|_| !is_unused)
        };
        let own = |mark: T| (rules.is_valid(mark) && (extent.occurs)(mark)).then_some(mark);
        let pairs = marks.iter().enumerate().flat_map(|(at, mark)| [stretch(at), own(*mark)]);
        pairs.chain([stretch(marks.len())]).collect()
    }

    /// A point in the values' type, unless rounding takes it out of its cell. It would then move
    /// again with the next write, or might cross a mark.
    fn settled(&self, cell: f64, point: f64) -> Option<T> {
        let point = T::from_point(point);
        (point.to_f64().is_finite() && self.scale.index(point.to_f64()) == cell).then_some(point)
    }

    /// How many codes there are.
    pub fn code_count(&self) -> u64 {
        (self.last + 1.0 + self.splits.last().map_or(-self.first, |it| it.shift_after)) as u64
    }

    /// The entry for all values of a cell, unless it is split or unsound.
    pub fn whole(&self, cell: f64) -> Option<Entry<T>> {
        let before = self.splits.iter().take_while(|split| split.cell <= cell).last();
        if !(self.first..=self.last).contains(&cell) || before.is_some_and(|it| it.cell == cell) {
            return None;
        }
        let code = cell + before.map_or(-self.first, |split| split.shift_after);
        Some((code as u64, self.settled(cell, self.scale.point(cell))?))
    }

    /// The entry for a value that lies in this cell.
    pub fn entry(&self, cell: f64, value: T) -> Option<Entry<T>> {
        let Some(split) = self.splits.iter().find(|split| split.cell == cell) else {
            return self.whole(cell);
        };
        let passed = split.marks.iter().take_while(|mark| **mark < value).count();
        match split.marks.get(passed) {
            // Zero equals a zero of the other sign, and that must stay as it is.
            Some(mark) if *mark == value => {
                split.parts[2 * passed + 1].filter(|it| is_same(it.1, value))
            }
            _ => split.parts[2 * passed],
        }
    }

    /// The codebook, in which `extra` is the value of the code after the last cell's.
    pub fn into_codebook(self, has_float_codes: bool, extra: Option<T>) -> Codebook {
        let bytes = |value: T| value.bytes().as_ref().to_vec();
        let listed = |split: &SplitCell<T>| Split {
            cell: split.cell,
            values: split.parts.iter().flatten().flat_map(|entry| bytes(entry.1)).collect(),
        };
        let extra = extra.map(|value| Split { cell: self.last + 1.0, values: bytes(value) });
        let splits = self.splits.iter().map(listed).chain(extra).collect();
        Codebook { scale: self.scale, first: self.first, has_float_codes, splits }
    }
}
