//! The values of a dataset that a lossy pipeline must leave alone.

use h5zwasm_format::Element;
use h5zwasm_format::number::{self, Number};

/// All are little-endian, and of the dataset's type.
#[derive(Clone, Default)]
pub(crate) struct Marks {
    /// The values that mark missing data: the spec's, and then the dataset's own.
    pub fills: Vec<Vec<u8>>,
    pub thresholds: Vec<Vec<u8>>,
    /// Whether the dataset has no fill value of its own, so that HDF5 pads its chunks with zeros.
    pub is_zero_exact: bool,
}

impl Marks {
    pub fn new(
        element: Element,
        [mut fills, thresholds]: [Vec<Vec<u8>>; 2],
        own: Option<&[u8]>,
    ) -> Self {
        fills.extend(own.map(Vec::from).filter(|own| !fills.contains(own)));
        // NaN and the infinities stay as they are anyway, so they only count if there is no other.
        let is_finite = |fill: &Vec<u8>| number::value(element, fill).is_finite();
        match fills.iter().any(is_finite) {
            true => fills.retain(is_finite),
            false => fills.truncate(1),
        }
        Self { fills, thresholds, is_zero_exact: own.is_none() }
    }
}

pub(super) fn typed<T: Number>(values: &[Vec<u8>]) -> Vec<T> {
    values.iter().map(|bytes| T::read(bytes)).collect()
}
