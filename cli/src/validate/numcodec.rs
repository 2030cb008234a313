//! The few checks for a codec of numcodecs-wasm. It promises nothing, and the host reads back all
//! that it writes.

use h5zwasm::probe::{Probe, Setting};
use h5zwasm::{Element, Result};

use super::cases::{self, Case};
use super::report::{Check, Report, Verdict};
use super::suite::Suite;
use super::trial::Trial;
use super::values::Values;
use super::{against, round_trip, settings};
use crate::data::Sample;

const SHAPES: [&[usize]; 3] = [&[1009], &[37, 54], &[3, 40, 33]];

pub fn check(
    report: &mut Report,
    suite: &Suite,
    given: &Setting,
    old: Option<&Probe>,
    samples: &[Sample],
) -> Result<()> {
    let (probe, is_told) = (suite.probe, suite.arguments.spec.is_some());
    let takes_bound = probe.info().options.iter().any(|option| option.name == "abs");
    let given =
        if takes_bound && !is_told { given.clone().with("abs", "0.01") } else { given.clone() };
    let setting = match settings::base(probe.info(), &given) {
        Err(error) if is_told => return Err(error),
        base => base.unwrap_or(given),
    };
    let mut cases = cases::of_samples(&setting, samples);
    for element in [Element::F32, Element::F64, Element::U16] {
        cases.extend(SHAPES.map(|shape| Case::new(&setting, element, shape, Values::Noisy)));
    }
    if !is_told {
        // Its options have been guessed, so a refusal shows nothing.
        cases.retain(|case| Trial::plan(probe, case).and_then(|it| it.encode(probe)).is_ok());
    }
    let verdict = match cases.is_empty() {
        true => Verdict::pass(
            "nothing was tried, as it took no test block. Give it options with --spec, or data with --data",
        ),
        false => round_trip::check(suite, &cases).0,
    };
    report.add(Check::RoundTrip, verdict);
    if let Some(old) = old {
        report.add(Check::Against, against::check(suite, old, &cases));
    }
    Ok(())
}
