//! Arrays of four axes, and parting them into their even and odd positions along one.

use bytemuck::Pod;

use crate::lanes::SLACK;

/// The extents, the fastest first.
#[derive(Clone, Copy, PartialEq)]
pub struct Extents(pub [usize; 4]);

impl Extents {
    pub fn count(self) -> usize {
        self.0.iter().product()
    }

    pub fn stride(self, axis: usize) -> usize {
        self.0[..axis].iter().product()
    }

    /// The axes that have more than one position.
    pub fn axes(self) -> impl Iterator<Item = usize> + Clone {
        (0..4).filter(move |axis| self.0[*axis] > 1)
    }

    /// Those of the even and of the odd positions along an axis.
    pub fn halves(self, axis: usize) -> [Self; 2] {
        [self.0[axis].div_ceil(2), self.0[axis] / 2].map(|extent| {
            let mut half = self;
            half.0[axis] = extent;
            half
        })
    }

    /// The same without the axes of one position.
    pub fn squeezed(self) -> Self {
        let mut extents = [1; 4];
        extents.iter_mut().zip(self.axes()).for_each(|(extent, axis)| *extent = self.0[axis]);
        Self(extents)
    }

    /// The position along each axis of the place with this index.
    #[inline(always)]
    pub fn position(self, mut index: usize) -> [usize; 4] {
        self.0.map(|extent| {
            let at = index % extent;
            index /= extent;
            at
        })
    }

    #[inline(always)]
    pub fn index(self, [x, y, z, w]: [usize; 4]) -> usize {
        x + self.0[0] * (y + self.0[1] * (z + self.0[2] * w))
    }

    /// The position of the first place of each row.
    #[inline(always)]
    pub fn rows(self) -> impl Iterator<Item = [usize; 4]> {
        let mut next = [0; 4];
        (0..self.count() / self.0[0]).map(move |_| {
            let position = next;
            next = match position {
                [_, y, z, w] if y + 1 < self.0[1] => [0, y + 1, z, w],
                [_, _, z, w] if z + 1 < self.0[2] => [0, 0, z + 1, w],
                [.., w] => [0, 0, 0, w + 1],
            };
            position
        })
    }
}

#[derive(Clone)]
pub struct Grid<T = i32> {
    pub extents: Extents,
    /// The numbers, and [`SLACK`] more.
    pub data: Vec<T>,
}

impl<T: Pod> Grid<T> {
    pub fn zeroed(extents: Extents) -> Self {
        Self { extents, data: vec![T::zeroed(); extents.count() + SLACK] }
    }

    pub fn numbers(&self) -> &[T] {
        &self.data[..self.extents.count()]
    }

    pub fn map<U: Pod>(&self, convert: impl Fn(T) -> U) -> Grid<U> {
        Grid { extents: self.extents, data: self.data.iter().map(|it| convert(*it)).collect() }
    }

    /// Its even and its odd positions along an axis.
    pub fn split(&self, axis: usize) -> [Self; 2] {
        let mut halves = self.extents.halves(axis).map(Self::zeroed);
        let [even, odd] = &mut halves;
        each_slab(self.extents, axis, |[whole, to_even, to_odd], extent, run| {
            let (from, even, odd) =
                (&self.data[whole..], &mut even.data[to_even..], &mut odd.data[to_odd..]);
            if run == 1 {
                let pairs = from[..extent].as_chunks().0.iter().zip(&mut *even).zip(odd);
                pairs.for_each(|(([a, b], even), odd)| (*even, *odd) = (*a, *b));
                return even[(extent - 1) / 2] = from[(extent - 1) & !1];
            }
            for at in 0..extent {
                let half = if at % 2 == 0 { &mut *even } else { &mut *odd };
                copy(&mut half[at / 2 * run..], &from[at * run..], run);
            }
        });
        halves
    }

    /// Undoes [`Self::split`].
    pub fn join([even, odd]: [&Self; 2], axis: usize) -> Self {
        let mut extents = even.extents;
        extents.0[axis] += odd.extents.0[axis];
        let mut joined = Self::zeroed(extents);
        each_slab(extents, axis, |[whole, from_even, from_odd], extent, run| {
            let (to, even, odd) =
                (&mut joined.data[whole..], &even.data[from_even..], &odd.data[from_odd..]);
            if run == 1 {
                let pairs = to[..extent].as_chunks_mut().0.iter_mut().zip(even).zip(odd);
                pairs.for_each(|((pair, even), odd)| *pair = [*even, *odd]);
                return to[(extent - 1) & !1] = even[(extent - 1) / 2];
            }
            for at in 0..extent {
                copy(&mut to[at * run..], &[even, odd][at % 2][at / 2 * run..], run);
            }
        });
        joined
    }

    /// The same numbers, with the first `axes` axes moved behind the others.
    pub fn rotated(self, axes: usize) -> Self {
        let (columns, mut extents) = (self.extents.stride(axes), self.extents);
        extents.0.rotate_left(axes);
        let rows = extents.count() / columns;
        if rows == 1 || columns == 1 {
            return Self { extents, ..self };
        }
        let mut rotated = Self::zeroed(extents);
        for (column, out) in rotated.data.chunks_exact_mut(rows).take(columns).enumerate() {
            out.iter_mut()
                .zip(self.data[column..].iter().step_by(columns))
                .for_each(|(a, b)| *a = *b);
        }
        rotated
    }
}

/// Calls `visit` for each position of the axes slower than `axis`. It gets the start in the whole
/// and in both halves, the extent along the axis, and its stride.
#[inline(always)]
fn each_slab(extents: Extents, axis: usize, mut visit: impl FnMut([usize; 3], usize, usize)) {
    let (extent, run) = (extents.0[axis], extents.stride(axis));
    for slab in 0..extents.count() / (extent * run) {
        visit([extent, extent.div_ceil(2), extent / 2].map(|it| slab * it * run), extent, run);
    }
}

/// Copies `len` numbers and up to seven more, which later copies replace. Runs are short, and a
/// call of the runtime's `memory.copy` would take longer than they do.
#[inline(always)]
fn copy<T: Pod>(to: &mut [T], from: &[T], len: usize) {
    let pieces = to.as_chunks_mut::<8>().0.iter_mut().zip(from.as_chunks::<8>().0);
    for (to, from) in pieces.take(len.div_ceil(8)) {
        *to = *from;
    }
}
