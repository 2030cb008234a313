//! How far values move on their way from a program to the filter.

/// The steps that lie between a program's values and the filter: packing, a narrower type, and
/// netCDF's own rounding. The variable's attributes name them.
#[derive(Clone, Copy, Default)]
pub struct Encoding {
    /// What they do to the values, if those are at hand. This leaves out `significant_digits`,
    /// which only libnetcdf can apply.
    pub measured: Option<Change>,
}

/// How far values move, in physical units. One that becomes missing, or stops being so, moves
/// infinitely.
#[derive(Clone, Copy, Default)]
pub struct Change {
    /// The greatest distance.
    pub abs: f64,
    /// The greatest distance as a part of the value.
    pub relative: f64,
    /// The least and the greatest of the values.
    pub extremes: [f64; 2],
}

impl Change {
    pub(crate) fn magnitude(self) -> f64 {
        self.extremes[0].abs().max(self.extremes[1].abs())
    }

    /// The greatest distance as a part of the values' range.
    pub(crate) fn of_range(self) -> f64 {
        if self.abs == 0.0 { 0.0 } else { self.abs / (self.extremes[1] - self.extremes[0]) }
    }
}
