//! Whether a new build reads what an old one wrote.

use h5zwasm::probe::Probe;

use super::cases::Case;
use super::report::{Check, Verdict};
use super::round_trip::difference;
use super::suite::Suite;
use super::trial::{Stop, Trial, fault};

pub fn check(suite: &Suite, old: &Probe, cases: &[Case]) -> Verdict {
    let too_slow = std::cell::Cell::new(false);
    let test = |case: &Case| {
        let old = old.fresh();
        // What the old build couldn't read itself was never stored.
        let unwritten = |stop| {
            too_slow.set(matches!(stop, Stop::Fault(fault) if fault.slow));
            Stop::Declined(String::new())
        };
        let trial = Trial::plan(&old, case).map_err(unwritten)?;
        let (stream, expected) = trial.run(&old).map_err(unwritten)?;
        if !trial.is_lossy() && expected != case.data {
            return Err(Stop::Declined(String::new()));
        }
        if let Err(error) = suite.probe.bind(&case.setting) {
            return fault(format_args!(
                "appending to the old build's datasets would store raw data: {error}"
            ));
        }
        // Even a lossy stream must decode to the same bits, as frames have a checksum of them.
        let change = match trial.decode(&suite.probe.fresh(), &stream) {
            Ok(found) => difference(case.layout.element(), &expected, &found),
            Err(Stop::Fault(fault)) if !fault.slow => Some(fault.message),
            Err(stop) => return Err(stop),
        };
        change.map_or(Ok(()), |change| {
            fault(format_args!("it can't read what the old build wrote: {change}"))
        })
    };
    match suite.sweep(Check::Against, cases.iter().take_while(|_| !too_slow.get()), &test) {
        Err(verdict) if old.info().name != suite.probe.info().name => {
            verdict.noting([format!("The old file is another compressor, `{}`.", old.info().name)])
        }
        Ok(0) => Verdict::fail("the old build wrote no block to compare"),
        Ok(count) => {
            let version = &old.info().version;
            Verdict::pass(format_args!("it reads all {count} blocks that version {version} wrote"))
        }
        Err(verdict) => verdict,
    }
}
