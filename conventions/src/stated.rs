//! What a variable's attributes state about its precision and its extremes.

use h5zwasm_format::{Spec, number};

use crate::claims::{BITS, DIGITS, EARLIER, GUARANTEE, OTHERS, RANGES, SPEC};
use crate::{Variable, rounded};

impl Variable {
    /// What its attributes say about an earlier loss.
    pub fn notes_of_precision(&self) -> Vec<String> {
        if self.has(GUARANTEE) {
            return vec![self.text(GUARANTEE)];
        }
        // In an encoding, this one is yet to be applied, and counts against the bound.
        let is_due = |name: &str| self.encoding.is_some() && name == "least_significant_digit";
        let names = DIGITS.iter().chain(&BITS).chain(&OTHERS).filter(|it| !is_due(it));
        let note = |name: &&str| Some(format!("{name} = {}", rounded(self.number(name)?, 7)));
        names.filter_map(note).collect()
    }

    /// Whether its guarantee is that of one loss among several.
    pub fn states_earlier_loss(&self) -> bool {
        self.text(GUARANTEE).contains(EARLIER)
    }

    /// Specs that promise what its attributes state. One of ours comes first.
    pub fn stated_specs(&self) -> Vec<Spec> {
        let first = |names: &[&str]| names.iter().find_map(|name| self.number(name));
        let texts = [
            self.has(SPEC).then(|| self.text(SPEC)),
            first(&DIGITS)
                .filter(|it| (1.0..20.0).contains(it))
                .map(|it| format!("quant(digits={it})")),
            first(&BITS).map(|bits| format!("bitround(bits={bits})")),
        ];
        texts.into_iter().flatten().filter_map(|text| text.parse().ok()).collect()
    }

    /// Those of them that are about a loss since it was `original`.
    pub fn stated_since(&self, original: &Self) -> Vec<Spec> {
        let (mut specs, old) = (self.stated_specs(), original.stated_specs());
        if self.text(GUARANTEE) == original.text(GUARANTEE) {
            specs.retain(|spec| !old.contains(spec));
        }
        specs
    }

    /// The least and the greatest of those stored values that are valid.
    pub fn extremes(&self, values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
        let element = self.element?;
        let markers: Vec<_> = self.markers().iter().map(|it| number::value(element, it)).collect();
        let valid = self.valid_range().filter(|_| !self.has_physical_valid_range());
        let is_valid = |value: &f64| {
            value.is_finite()
                && !markers.contains(value)
                && valid.as_ref().is_none_or(|range| range.contains(value))
        };
        let widen = |[low, high]: [f64; 2], [value, _]: [f64; 2]| [low.min(value), high.max(value)];
        values.filter(is_valid).map(|value| [value; 2]).reduce(widen)
    }

    /// Whether an attribute gives its extremes.
    pub fn has_ranges(&self) -> bool {
        !self.ranges([0.0; 2]).is_empty()
    }

    /// What such attributes must say if the stored values have these extremes.
    pub fn ranges(&self, stored: [f64; 2]) -> Vec<(&'static str, Vec<f64>)> {
        let range = |(name, places): &(&'static str, &[usize])| {
            let texts = self.attributes.get(*name).filter(|it| it.len() == places.len())?;
            texts.iter().try_for_each(|text| text.parse::<f64>().map(drop).ok())?;
            // CF asks for physical floats, but packed files also give stored integers.
            let [low, high] = match texts[0].parse::<i128>() {
                Ok(_) => [stored[0].floor(), stored[1].ceil()],
                Err(_) => stored.map(|it| self.physical(it)),
            };
            let ends = [low.min(high), low.max(high)];
            Some((*name, places.iter().map(|place| ends[*place]).collect()))
        };
        RANGES.iter().filter(|_| !self.is_complex).filter_map(range).collect()
    }
}
