//! `h5zwasm:metric/scoring`.

use super::generated::h5zwasm::metric::scoring::{Host, Score as GuestScore};
use super::{Answer, GuestLayout};
use crate::sandbox::Score;
use crate::sandbox::instance::StoreState;

impl Host for StoreState {
    fn measure(
        &mut self,
        option: String,
        block: GuestLayout,
        original: Vec<u8>,
        decoded: Vec<u8>,
    ) -> Answer<Vec<GuestScore>> {
        let lower = |Score { name, value, min, max }| GuestScore { name, value, min, max };
        self.with_other_guest(block, |imports, block| {
            let scores = imports.metrics.measure(&option, block, [&original, &decoded])?;
            Ok(scores.into_iter().map(lower).collect())
        })
    }
}
