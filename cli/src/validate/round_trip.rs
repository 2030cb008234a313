//! Whether what goes in comes back.

use std::collections::BTreeSet;

use h5zwasm::Element;
use h5zwasm::probe::Probe;

use super::cases::Case;
use super::report::{Check, Verdict};
use super::suite::Suite;
use super::trial::{Outcome, Stop, Trial, fault};
use super::values::{show, to_f64};

/// After so many failures, no more cases are tried.
const ENOUGH_FAULTS: usize = 5000;

/// Also returns the cases that pass, on which the other checks build.
pub fn check<'a>(suite: &Suite, cases: &'a [Case]) -> (Verdict, Vec<&'a Case>) {
    let (mut sound, mut declined, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases {
        match test(suite.probe, case) {
            Ok(()) => sound.push(case),
            Err(Stop::Declined(reason)) => declined.push((case, reason)),
            Err(Stop::Fault(fault)) => failed.push((case, fault)),
        }
        if failed.len() == ENOUGH_FAULTS || failed.last().is_some_and(|(_, fault)| fault.slow) {
            break;
        }
    }

    let failing: Vec<_> = failed.iter().map(|failure| failure.0).collect();
    if let Some((case, fault)) = failed.into_iter().min_by_key(|(case, _)| case.data.len()) {
        let notes = (!fault.slow && cases.len() > 1).then(|| pattern(&failing, &sound));
        let verdict = suite.blame(Check::RoundTrip, case, fault, &|case| test(suite.probe, case));
        return (verdict.noting(notes), sound);
    }
    // A refusal of a type that it lists says the most.
    let listed =
        |element: Element| suite.probe.info().elements.iter().any(|name| name == element.name());
    declined.sort_by_key(|(case, _)| !listed(case.layout.element()));
    let never_taken = |(case, _): &&(&Case, String)| {
        let element = case.layout.element();
        // With --spec the user has chosen options, which may rightly rule out a type.
        let promised = listed(element) && element.is_number() && suite.arguments.spec.is_none();
        sound.is_empty() || promised && sound.iter().all(|it| it.layout.element() != element)
    };
    let verdict = match declined.iter().find(never_taken) {
        Some((case, reason)) if sound.is_empty() => {
            Verdict::fail(format_args!("it takes no block at all, such as {case}: {reason}"))
        }
        Some((case, reason)) => Verdict::fail(format_args!(
            "it lists {}, but takes no such block: {reason}",
            case.layout.element().name()
        )),
        None => {
            let settings: BTreeSet<_> =
                sound.iter().map(|it| it.setting.spec().to_string()).collect();
            let note = |(case, reason): &(&Case, String)| {
                format!("It declines {} more, such as {case}: {reason}", declined.len())
            };
            Verdict::pass(format_args!("blocks: {}, settings: {}", sound.len(), settings.len()))
                .noting(declined.first().map(note))
        }
    };
    (verdict, sound)
}

fn test(probe: &Probe, case: &Case) -> Outcome {
    let probe = probe.fresh();
    let trial = Trial::plan(&probe, case)?;
    let (_, back) = trial.run(&probe)?;
    match difference(case.layout.element(), &case.data, &back) {
        Some(difference) if !trial.is_lossy() => {
            fault(format_args!("it claims to be lossless, but {difference}"))
        }
        _ => Ok(()),
    }
}

/// The first element that differs between two blocks.
pub fn difference(element: Element, expected: &[u8], found: &[u8]) -> Option<String> {
    let size = element.size();
    let at = expected.iter().zip(found).position(|(a, b)| a != b)? / size;
    let [expected, found] = [expected, found].map(|block| &block[at * size..][..size]);
    let kind = match to_f64(element, expected).zip(to_f64(element, found)) {
        Some((a, b)) if a.is_nan() && b.is_nan() => ", so it loses NaN payloads",
        Some((a, b)) if a == 0.0 && b == 0.0 => ", so it loses the sign of zero",
        _ => "",
    };
    let (expected, found) = (show(element, expected), show(element, found));
    Some(format!("element {at} is {found} instead of {expected}{kind}"))
}

/// What the failing cases have in common, and some passing ones lack.
fn pattern(failing: &[&Case], passing: &[&Case]) -> String {
    let properties: [fn(&Case) -> String; 6] = [
        |case| case.setting.spec().to_string(),
        |case| case.layout.element().name().into(),
        |case| if case.count() > 1 << 16 { "over 65,536 elements" } else { "small blocks" }.into(),
        |case| if case.count() % 2 == 1 { "odd lengths" } else { "even lengths" }.into(),
        |case| format!("rank {}", case.layout.shape().len()),
        |case| case.values.name().into(),
    ];
    // Each property counts only for the passing cases that the ones before it don't explain.
    let (mut shared, mut unexplained) = (Vec::new(), passing.to_vec());
    for property in properties {
        let kinds: BTreeSet<_> = failing.iter().map(|case| property(case)).collect();
        let mut alike = unexplained.clone();
        alike.retain(|case| kinds.contains(&property(case)));
        // With few failures, most of what they share is chance.
        let part =
            (alike.len() + failing.len()) as f64 / (unexplained.len() + failing.len()) as f64;
        if kinds.len() <= 3 && part < 0.75 && part.powi(failing.len() as i32) < 1e-3 {
            shared.push(kinds.into_iter().collect::<Vec<_>>().join(" or "));
            unexplained = alike;
        }
    }
    let count = format!("{} of {} blocks fail", failing.len(), failing.len() + passing.len());
    if shared.is_empty() {
        format!("{count}.")
    } else {
        format!("{count}, and only with: {}.", shared.join("; "))
    }
}
