//! Whether a result depends on its call's arguments alone.

use std::cell::Cell;

use h5zwasm::Resources;
use h5zwasm::probe::{self, Probe, Trait};

use super::cases::Case;
use super::report::{Check, Verdict};
use super::round_trip::difference;
use super::suite::{Suite, spread};
use super::trial::{Outcome, Stop, Trial, fault};
use super::values::Values;

/// How many cases get instances of their own.
const CASES: usize = 300;

pub fn check_same_bytes(suite: &Suite, cases: &[&Case]) -> Verdict {
    let is_collective = Cell::new(false);
    let test = |case: &Case| {
        let probe = suite.probe.fresh();
        let trial = Trial::plan(&probe, case)?;
        let first = trial.encode(&probe)?;
        for _ in 0..2 {
            if trial.encode(&probe)? != first {
                return fault("the same input gives other bytes the next time");
            }
        }
        for threads in ["1", "4"] {
            let mut resources = Resources::default();
            let grant = resources
                .set(None, "pressio:nthreads", Some(threads))
                .and_then(|()| probe.runtime().grant(resources));
            if grant.or_else(fault)?.apply(|| trial.encode(&probe.fresh()))? != first {
                return fault("its bytes depend on the number of threads");
            }
        }
        if trial.planned.has(Trait::Collective) {
            is_collective.set(true);
            same_on_ranks(&probe, &trial, &first)?;
        }
        Ok(())
    };
    let passed = suite.sweep(Check::SameBytes, spread(cases, CASES), &test);
    let ranks = if is_collective.get() { ", also on 2, 3 and 4 ranks" } else { "" };
    passed.map_or_else(
        |verdict| verdict,
        |_| Verdict::pass(format_args!("the same input gives the same bytes{ranks}")),
    )
}

fn same_on_ranks(probe: &Probe, trial: &Trial, alone: &[u8]) -> Outcome {
    for (ranks, worker_groups) in [(2, 2), (3, 3), (4, 2)] {
        let stream = probe::on_ranks(probe.runtime(), ranks, worker_groups, || trial.encode(probe));
        match stream.or_else(fault)? {
            Ok(stream) if stream == alone => {}
            Ok(_) => {
                return fault(format_args!("on {ranks} ranks it gives other bytes than on one"));
            }
            Err(Stop::Declined(reason)) => {
                return fault(format_args!("on {ranks} ranks: {reason}"));
            }
            Err(Stop::Fault(mut fault)) => {
                fault.message = format!("on {ranks} ranks, {}", fault.message);
                return Err(Stop::Fault(fault));
            }
        }
    }
    Ok(())
}

pub fn check_no_state(suite: &Suite, cases: &[&Case]) -> Verdict {
    let test = |case: &Case| {
        let used = suite.probe.fresh();
        let larger = [2 * case.count().min(1 << 16) + 100];
        let larger = Case::new(&case.setting, case.layout.element(), &larger, Values::Random);
        for other in [larger, case.with(Values::Noisy)] {
            // Whether these pass is for another check to say.
            _ = Trial::plan(&used, &other).and_then(|trial| trial.run(&used));
            compare(&used, case)?;
        }
        Ok(())
    };
    if let Err(verdict) = suite.sweep(Check::NoState, spread(cases, CASES), &test) {
        return verdict;
    }
    // Some state takes many calls, or other types and options, to show.
    let mut used = suite.probe.fresh();
    for case in cases {
        if let Err(Stop::Fault(fault)) = compare(&used, case) {
            return suite.save(Check::NoState, case, &fault, false);
        }
        // The host drops an instance that has grown, and a leak is for another check to find.
        if used.memory() > 128 << 20 {
            used = used.fresh();
        }
    }
    Verdict::pass("no call depends on an earlier one")
}

/// Holds instances that have been used against new ones.
fn compare(used: &Probe, case: &Case) -> Outcome {
    let fresh = used.fresh();
    let trial = Trial::plan(&fresh, case)?;
    let (stream, back) = trial.run(&fresh)?;
    let on_used = || {
        if Trial::plan(used, case)?.planned != trial.planned {
            return fault("plan gives another answer");
        }
        if trial.encode(used)? != stream {
            return fault("encode gives other bytes");
        }
        let change = difference(case.layout.element(), &back, &trial.decode(used, &stream)?);
        change.map_or(Ok(()), |change| fault(format_args!("decode's {change}")))
    };
    let blame = |what| format!("it depends on an earlier call: after other blocks, {what}");
    match on_used() {
        Ok(()) => Ok(()),
        Err(Stop::Declined(reason)) => fault(blame(format!("it declines this one: {reason}"))),
        Err(Stop::Fault(mut fault)) => {
            fault.message = blame(fault.message);
            Err(Stop::Fault(fault))
        }
    }
}
