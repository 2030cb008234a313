//! Keeping a job moving when a compressor keeps running into its deadline.

use std::sync::Mutex;

use crate::runtime::lock;

/// So many chunks in a row may time out before any is skipped.
const PATIENCE: u32 = 2;

/// Waiting out a deadline for each of a million chunks would be a hang in all but name. So after
/// repeated timeouts, ever longer runs of chunks are stored raw without a try.
#[derive(Default)]
pub(crate) struct Backoff(Mutex<State>);

#[derive(Default)]
struct State {
    timeouts_in_a_row: u32,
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

    /// Notes how a try ended.
    pub fn record(&self, timed_out: bool) {
        let mut state = lock(&self.0);
        state.timeouts_in_a_row = if timed_out { state.timeouts_in_a_row + 1 } else { 0 };
        state.chunks_to_skip =
            16_u64.saturating_pow(state.timeouts_in_a_row.saturating_sub(PATIENCE)) - 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_million_chunks_wait_for_a_handful_of_deadlines() {
        let backoff = Backoff::default();
        let tries =
            (0..1_000_000).filter(|_| backoff.may_try().then(|| backoff.record(true)).is_some());
        assert_eq!(tries.count(), 7);
    }

    #[test]
    fn scattered_timeouts_skip_nothing() {
        let backoff = Backoff::default();
        for chunk in 0..100 {
            assert!(backoff.may_try());
            backoff.record(chunk % 3 != 0);
        }
    }
}
