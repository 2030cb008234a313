//! Making a failing case smaller, for as long as it still fails.

use std::ops::Range;
use std::time::{Duration, Instant};

use h5zwasm::Layout;

use super::cases::Case;
use super::suite::Test;
use super::trial::{Fault, Stop};

const PATIENCE: Duration = Duration::from_secs(3);
/// Up to so many elements, each is tried as a zero.
const FEW_ELEMENTS: usize = 64;

pub fn shrink(mut case: Case, mut fault: Fault, test: Test) -> (Case, Fault) {
    let start = Instant::now();
    while !fault.slow {
        let still_fails = |smaller: Case| match test(&smaller) {
            Err(Stop::Fault(fault)) => Some((smaller, fault)),
            _ => None,
        };
        let next =
            candidates(&case).take_while(|_| start.elapsed() < PATIENCE).find_map(still_fails);
        let Some(next) = next else { break };
        (case, fault) = next;
    }
    (case, fault)
}

/// Smaller cases, the boldest first.
fn candidates(case: &Case) -> impl Iterator<Item = Case> {
    let (shape, size) = (case.layout.shape(), case.layout.element().size());
    let flat = (shape.len() > 1).then(|| reshaped(case, vec![case.count()], case.data.clone()));
    let crops = shape.iter().enumerate().flat_map(|(axis, &extent)| {
        // Dropping two keeps an odd length odd.
        let drops = (1..usize::BITS)
            .map(move |shift| extent >> shift)
            .take_while(|drop| *drop > 2)
            .chain([2, 1]);
        drops
            .filter(move |drop| *drop < extent)
            .flat_map(move |drop| [(axis, 0..extent - drop), (axis, drop..extent)])
    });
    let places = 0..if case.count() <= FEW_ELEMENTS { case.count() } else { 0 };
    let zeros = places.filter_map(move |place| {
        let mut simpler = case.clone();
        simpler.data[place * size..][..size].fill(0);
        (simpler.data != case.data).then_some(simpler)
    });
    flat.into_iter().chain(crops.map(|(axis, kept)| cropped(case, axis, kept))).chain(zeros)
}

fn cropped(case: &Case, axis: usize, kept: Range<usize>) -> Case {
    let mut shape = case.layout.shape().to_vec();
    let step = case.layout.element().size() * shape[axis + 1..].iter().product::<usize>();
    let rows = case.data.chunks_exact(shape[axis] * step);
    let data = rows.flat_map(|row| &row[kept.start * step..kept.end * step]).copied().collect();
    shape[axis] = kept.len();
    reshaped(case, shape, data)
}

fn reshaped(case: &Case, shape: Vec<usize>, data: Vec<u8>) -> Case {
    let layout = Layout::new(case.layout.element(), shape).expect("it is no larger than before");
    Case { setting: case.setting.clone(), layout, data, values: case.values }
}
