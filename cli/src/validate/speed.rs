//! Ratio and speed in a real pipeline, on the user's data or else on made-up values.

use h5zwasm::{Element, ErrorKind, Result, Runtime, Spec};

use super::cases::Case;
use super::report::Verdict;
use super::suite::Suite;
use super::values::Values;
use crate::data::Sample;
use crate::measure::{Measurement, measure};

pub fn check(
    suite: &Suite,
    runtime: &Runtime,
    spec: &Spec,
    mut samples: Vec<Sample>,
    sound: &[&Case],
) -> Result<(Verdict, Vec<Measurement>)> {
    let made_up = samples.is_empty();
    if made_up {
        samples = made_up_samples(sound);
    }
    let (mut measurements, mut refusals) = (Vec::new(), Vec::new());
    for sample in &samples {
        // It runs without deadlines only on data that it has just got through with them.
        for trusted in [false, true] {
            suite.probe.pin(runtime, suite.name, trusted)?;
            match measure(runtime, spec, sample) {
                Ok(mut measurement) => {
                    measurement.label += if trusted { " (trusted)" } else { "" };
                    measurements.push(measurement);
                }
                Err(error) if error.kind() == ErrorKind::Invalid => {
                    refusals.push(format!("It doesn't take {}: {error}", sample.name));
                    break;
                }
                Err(error) => {
                    return Ok((
                        Verdict::fail(format_args!("on {}: {error}", sample.name)),
                        measurements,
                    ));
                }
            }
        }
    }
    let threads = runtime.threads();
    let verdict = match (made_up, measurements.is_empty()) {
        (false, true) => Verdict::fail("it takes none of your data"),
        (false, false) => {
            Verdict::pass(format_args!("in memory, on your data. Threads: {threads}"))
        }
        (true, _) => Verdict::pass(format_args!(
            "in memory, on made-up data; try --data. Threads: {threads}"
        )),
    };
    Ok((verdict.noting(refusals), measurements))
}

/// A float array and an integer one if it takes them, or else one of a type that it does take.
fn made_up_samples(sound: &[&Case]) -> Vec<Sample> {
    let Some(first) = sound.first() else { return Vec::new() };
    let mut elements = vec![Element::F32, Element::I16];
    elements.retain(|element| sound.iter().any(|case| case.layout.element() == *element));
    if elements.is_empty() {
        elements.push(first.layout.element());
    }
    let sample = |element: Element| {
        let shape = [512, 2048_usize.div_ceil(element.size())];
        let Case { layout, data, values, .. } =
            Case::new(&first.setting, element, &shape, Values::Noisy);
        let name = format!("{}, {}", element.name(), values.name());
        Sample { name, chunks: vec![(layout, data)], fills: Vec::new() }
    };
    elements.into_iter().map(sample).collect()
}
