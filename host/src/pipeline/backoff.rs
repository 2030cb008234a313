//! Keeping a job moving when a compressor keeps running into its deadline.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use h5zwasm_format::{Error, ErrorKind};

use crate::base::lock;

/// So many timeouts may be on record before any chunk is skipped.
const PATIENCE: u32 = 2;
/// So many chunks without a timeout take one off the record.
const FORGIVENESS: u32 = 64;

/// Waiting out a deadline for each of a million chunks would be a hang in all but name. So after
/// repeated timeouts, ever longer runs of chunks are stored raw without a try.
#[derive(Default)]
pub(crate) struct Backoff(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each timeout adds `FORGIVENESS`, and each other try takes one away.
    debt: u32,
    chunks_to_skip: u64,
}

impl Backoff {
    /// Whether the next chunk should go to the compressors.
    pub fn may_try(&self) -> bool {
        let mut state = lock(&self.0);
        let skip = state.chunks_to_skip > 0;
        state.chunks_to_skip -= u64::from(skip);
        !skip
    }

    /// The error in place of a try.
    pub fn refusal() -> Error {
        Error::new(ErrorKind::Timeout, "it has exceeded its time limit too often")
    }

    /// Notes how a try ended.
    pub fn record(&self, timed_out: bool) {
        let mut state = lock(&self.0);
        if timed_out {
            state.debt += FORGIVENESS;
            let excess = state.debt.div_ceil(FORGIVENESS).saturating_sub(PATIENCE);
            state.chunks_to_skip = 16_u64.saturating_pow(excess) - 1;
        } else {
            state.debt = state.debt.saturating_sub(1);
        }
    }
}

/// One backoff for each spec, which outlives its pipelines as long as it has timeouts on record.
#[derive(Default)]
pub(crate) struct Backoffs(Mutex<HashMap<Arc<str>, Arc<Backoff>>>);

impl Backoffs {
    pub fn of(&self, spec: &Arc<str>) -> Arc<Backoff> {
        let mut all = lock(&self.0);
        if all.len().is_power_of_two() && !all.contains_key(spec) {
            all.retain(|_, backoff| Arc::strong_count(backoff) > 1 || lock(&backoff.0).debt > 0);
        }
        Arc::clone(all.entry(Arc::clone(spec)).or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a million chunks, how many time out and how many are skipped.
    fn run(times_out: impl Fn(usize) -> bool) -> (usize, usize) {
        let backoff = Backoff::default();
        let (mut timeouts, mut skipped) = (0, 0);
        for chunk in 0..1_000_000 {
            if backoff.may_try() {
                backoff.record(times_out(chunk));
                timeouts += usize::from(times_out(chunk));
            } else {
                skipped += 1;
            }
        }
        (timeouts, skipped)
    }

    #[test]
    fn a_million_chunks_wait_for_a_handful_of_deadlines() {
        assert_eq!(run(|_| true).0, 7);
        assert!(run(|chunk| chunk % 3 == 0).0 < 10);
    }

    #[test]
    fn only_specs_that_are_in_use_or_have_timed_out_are_kept() {
        let backoffs = Backoffs::default();
        let in_use = backoffs.of(&"in use".into());
        (0..3).for_each(|_| backoffs.of(&"loops".into()).record(true));
        (0..10_000).for_each(|number| drop(backoffs.of(&number.to_string().into())));
        assert!(lock(&backoffs.0).len() <= 4);
        assert!(Arc::ptr_eq(&in_use, &backoffs.of(&"in use".into())));
        assert!(!backoffs.of(&"loops".into()).may_try());
    }

    #[test]
    fn rare_timeouts_skip_nothing() {
        assert_eq!(run(|chunk| chunk % 1000 < 2), (2000, 0));
    }
}
