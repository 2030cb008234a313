//! What a field's values say about the kind of guarantee that it needs.

use h5zwasm_conventions::{Variable, rounded};
use serde::Serialize;

use crate::data::Sample;

/// A field saturates at an extreme that this part of its values has.
const SATURATED: f64 = 0.01;
/// `pw_rel` is proposed where the middle nine tenths of the magnitudes span so many decades.
const DECADES: f64 = 3.0;

/// In physical units.
#[derive(Serialize)]
pub struct Character {
    pub range: f64,
    /// The extremes at which it saturates.
    thresholds: Vec<f64>,
    /// The orders of magnitude that most values other than zero span.
    decades: f64,
}

impl Character {
    pub fn of(sample: &Sample, variable: &Variable) -> Self {
        let size = sample.chunks[0].0.element().size();
        let stored = sample.chunks.iter().flat_map(|(_, data)| data.chunks(size));
        let physical = stored.filter_map(|it| sample.value(it)).map(|it| variable.physical(it));
        let mut values: Vec<_> = physical.collect();
        let (low, high) =
            values.iter().fold((f64::MAX, f64::MIN), |(low, high), it| (it.min(low), it.max(high)));
        let is_saturated = |end: &f64| {
            let count = values.iter().filter(|it| *it == end).count();
            low < high && count > 1 && count as f64 >= SATURATED * values.len() as f64
        };
        let thresholds = [low, high].into_iter().filter(is_saturated).collect();

        values.retain(|value| *value != 0.0);
        let mut decade_at = |twentieths: usize| {
            let at = values.len().checked_sub(1)? * twentieths / 20;
            let (_, value, _) =
                values.select_nth_unstable_by(at, |a, b| a.abs().total_cmp(&b.abs()));
            Some(value.abs().log10())
        };
        let decades = decade_at(19).zip(decade_at(1)).map_or(0.0, |(high, low)| high - low);
        Self { range: (high - low).clamp(0.0, f64::MAX), thresholds, decades }
    }

    pub fn needs_pw_rel(&self) -> bool {
        self.decades >= DECADES
    }

    /// The value for the option `threshold`, if it needs one.
    pub fn threshold(&self) -> Option<String> {
        let list: Vec<_> = self.thresholds.iter().map(|it| rounded(*it, 17)).collect();
        (!list.is_empty()).then(|| list.join(","))
    }

    pub fn advice(&self) -> impl Iterator<Item = String> {
        let saturation = self.threshold().map(|list| {
            format!("It saturates at {list}. With `threshold`, just the same values stay there.")
        });
        let spread = self.needs_pw_rel().then(|| {
            let decades = self.decades.floor();
            format!(
                "It spans {decades} orders of magnitude. With `pw_rel`, its small values count too."
            )
        });
        saturation.into_iter().chain(spread)
    }
}
