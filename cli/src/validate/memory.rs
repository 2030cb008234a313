//! Whether an instance keeps growing.

use std::time::{Duration, Instant};

use super::cases::Case;
use super::report::{Check, Verdict};
use super::suite::{Suite, spread};
use super::trial::{Stop, Trial, fault};
use crate::output::problem;

/// Memory grows in pages of 64 KiB, so it takes this many calls to see a leak of a few bytes.
const CALLS: usize = 5000;
const FEW_CALLS: usize = 30;
/// For a slow compressor, there are fewer calls.
const PATIENCE: Duration = Duration::from_millis(400);

pub fn check(suite: &Suite, cases: &[&Case]) -> Verdict {
    // One case gets enough calls for a small leak. Many get a few, for a leak on a rare path.
    let typical = cases.iter().copied().min_by_key(|case| case.count().abs_diff(30));
    let mut others = cases.to_vec();
    others.retain(|case| (1000..100_000).contains(&case.data.len()));
    let long = |case: &Case| test(suite, case, CALLS);
    let found = |case: &Case| test(suite, case, FEW_CALLS).or_else(|_| long(case));
    let first_fault = typical.map(|case| (case, long(case))).into_iter();
    let first_fault = first_fault.chain(spread(&others, 20).map(|case| (case, found(case))));
    for (case, outcome) in first_fault {
        if let Err(Stop::Fault(fault)) = outcome {
            return suite.save(Check::Memory, case, &fault, true);
        }
    }
    Verdict::pass("it stays level over many calls")
}

/// After a first round, in which buffers and tables settle, a leak grows in both of two more.
fn test(suite: &Suite, case: &Case, calls: usize) -> Result<(), Stop> {
    let probe = suite.probe.fresh();
    let mut levels = Vec::new();
    for _ in 0..3 {
        let (start, mut made) = (Instant::now(), 0);
        // The last limit keeps a large leak from running into the cap.
        let ceiling = probe.memory() + (32 << 20);
        while made == 0 || made < calls && start.elapsed() < PATIENCE && probe.memory() < ceiling {
            Trial::plan(&probe, case)?.run(&probe)?;
            made += 1;
        }
        levels.push((probe.memory(), made));
    }
    match levels[..] {
        [(first, _), (second, some), (third, more)] if first < second && second < third => {
            fault(format_args!(
                "it leaks about {} bytes for each block that it encodes and decodes",
                (third - first) / (some + more)
            ))
        }
        _ => Ok(()),
    }
}

/// The same test for other guests. `round` makes some calls, and returns the guest's bytes of memory.
pub fn stays_level(round: impl Fn() -> h5zwasm::Result<usize>) -> h5zwasm::Result<Verdict> {
    let mut levels = [0; 3];
    for level in &mut levels {
        let start = Instant::now();
        while *level == 0 || start.elapsed() < PATIENCE / 4 {
            *level = round()?.max(1);
        }
    }
    match levels {
        [first, second, third] if first < second && second < third => {
            Err(problem(format_args!("it leaks: its memory grows from {first} to {third} bytes")))
        }
        _ => Ok(Verdict::pass("it stays level over many calls")),
    }
}
