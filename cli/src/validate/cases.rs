//! The blocks that a compressor is tried on.

use std::fmt;

use h5zwasm::probe::{self, Probe, Setting};
use h5zwasm::{Element, Layout};

use super::trial::Trial;
use super::values::Values;
use crate::data::Sample;

pub const NUMBERS: [Element; 11] = {
    use Element::*;
    [U8, I8, U16, I16, U32, I32, U64, I64, F16, F32, F64]
};
const OPAQUE: [Element; 3] = [Element::Opaque(3), Element::Opaque(16), Element::Opaque(259)];

#[rustfmt::skip]
const SHAPES: &[&[usize]] = &[
    &[1], &[2], &[3], &[7], &[8], &[30], &[64], &[257], &[1009], &[4096],
    &[1, 1], &[1, 13], &[13, 1], &[5, 7], &[16, 16], &[37, 54],
    &[1, 1, 6], &[3, 5, 7], &[8, 8, 8], &[2, 3, 2, 5], &[2, 1, 3, 1, 2], &[2; 8], &[1; 32],
];
/// For each setting but the first.
const FEW_SHAPES: &[&[usize]] = &[&[1], &[62], &[19, 23]];
/// The host's blocks can be half as large again as this, or as a compressor asks.
const USUAL_BLOCK_BYTES: usize = 256 << 10;
const MAX_BLOCK_BYTES: usize = 8 << 20;
const USER_BLOCK_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Case {
    pub setting: Setting,
    /// With the true type, which the compressor may be shown as opaque.
    pub layout: Layout,
    pub data: Vec<u8>,
    pub values: Values,
}

impl Case {
    pub fn new(setting: &Setting, element: Element, shape: &[usize], values: Values) -> Self {
        let layout = Layout::new(element, shape).expect("the suite's shapes are small");
        Self { setting: setting.clone(), data: values.fill(&layout), layout, values }
    }

    pub fn of_user(setting: &Setting, layout: Layout, data: Vec<u8>) -> Self {
        Self { setting: setting.clone(), layout, data, values: Values::User }
    }

    /// The same setting and layout, with other values.
    pub fn with(&self, values: Values) -> Self {
        Self::new(&self.setting, self.layout.element(), self.layout.shape(), values)
    }

    pub fn count(&self) -> usize {
        self.layout.shape().iter().product()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.setting.spec(), self.layout)
    }
}

/// The same cases on every run.
pub fn all(probe: &Probe, base: &Setting, variations: &[Setting], samples: &[Sample]) -> Vec<Case> {
    let mut cases = Vec::new();
    let others = variations.iter().map(|setting| (setting, FEW_SHAPES));
    for (setting, shapes) in [(base, SHAPES)].into_iter().chain(others) {
        for (shape, element) in shapes
            .iter()
            .flat_map(|shape| NUMBERS.iter().chain(&OPAQUE).map(move |it| (shape, *it)))
        {
            let all = Values::all_for(element).iter();
            cases.extend(all.map(|values| Case::new(setting, element, shape, *values)));
        }
    }
    for element in NUMBERS {
        let sample = Case::new(base, element, &[3, 211, 33], Values::Smooth);
        let asked = Trial::plan(&probe.fresh(), &sample).ok().and_then(|it| it.planned.block_size);
        let bytes = asked.unwrap_or(0).clamp(USUAL_BLOCK_BYTES, MAX_BLOCK_BYTES) * 3 / 2;
        // In any case there are more elements than 16 bits can count.
        let shape = [3, 211, (bytes / element.size()).max(1 << 16).div_ceil(3 * 211)];
        let all = [Values::Noisy, Values::Constant, Values::Random];
        cases.extend(all.map(|values| Case::new(base, element, &shape, values)));
    }
    cases.extend(of_samples(base, samples));
    cases
}

/// The user's data, in blocks.
pub fn of_samples(base: &Setting, samples: &[Sample]) -> Vec<Case> {
    let mut cases = Vec::new();
    for (chunk, data) in samples.iter().flat_map(|sample| &sample.chunks) {
        let mut rest = &data[..];
        for layout in probe::slabs(chunk, USER_BLOCK_BYTES) {
            let block;
            (block, rest) = rest.split_at(layout.byte_len());
            cases.push(Case::of_user(base, layout, block.into()));
        }
    }
    cases
}
