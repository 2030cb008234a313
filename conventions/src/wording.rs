//! A promise in words and in physical units, as the command and the JavaScript package show it.

use h5zwasm_format::spec::Stage;
use h5zwasm_format::tolerance::{Relative, Tolerance};

use crate::{Limit, Promise, Variable, rounded};

impl Limit {
    /// The words for it. `scale` is the physical size of one stored unit.
    pub fn describe(self, scale: f64) -> String {
        let number = |value| rounded(value, 4);
        match self {
            Self::Exact => "exact".into(),
            Self::Within(Tolerance { abs, relative }) => {
                let relative = relative.map(|relative| match relative {
                    Relative::Part(part) => format!("{} of each value", number(part)),
                    Relative::Digits(digits) => format!("{digits} digits"),
                });
                let parts = (abs > 0.0).then(|| number(abs * scale)).into_iter().chain(relative);
                parts.collect::<Vec<_>>().join(" or ")
            }
            Self::Rel(rel) => format!("{} of the range", number(rel)),
            Self::Bits(bits) => format!("{bits} bits"),
            Self::Psnr(psnr) => format!("PSNR {} dB", number(psnr)),
            Self::Ks(ks) => format!("KS p-value {}", number(ks)),
        }
    }

    fn state(self, scale: f64) -> String {
        let number = |value| rounded(value, 12);
        match self {
            Self::Exact => "no error".into(),
            Self::Within(Tolerance { abs, relative }) => {
                let relative = relative.map(|relative| match relative {
                    Relative::Part(part) => format!("{} of each value", number(part)),
                    Relative::Digits(digits) => {
                        format!("half a unit in the last of {digits} significant digits")
                    }
                });
                match ((abs > 0.0).then(|| number(abs * scale)), relative) {
                    (Some(abs), Some(relative)) => {
                        format!("error at most {abs} or {relative}, whichever is greater")
                    }
                    (abs, relative) => {
                        format!("error at most {}", abs.or(relative).unwrap_or_default())
                    }
                }
            }
            Self::Rel(rel) => format!("error at most {} of the range of each chunk", number(rel)),
            Self::Bits(bits) => format!("rounded to {bits} bits of the mantissa"),
            Self::Psnr(psnr) => format!("PSNR at least {} dB in each chunk", number(psnr)),
            Self::Ks(ks) => {
                format!("Kolmogorov-Smirnov p-value at least {} in each chunk", number(ks))
            }
        }
    }
}

/// The words for the limits on a metric.
pub fn describe_metric(metric: &Stage) -> String {
    let limits = [("min", "at least"), ("max", "at most")];
    let limits = limits.map(|(option, words)| Some(format!("{words} {}", metric.word(option)?)));
    format!("{} {}", metric.name, limits.into_iter().flatten().collect::<Vec<_>>().join(" and "))
}

impl Promise {
    /// The words for all its limits, if it has some.
    pub fn describe_limits(&self, scale: f64) -> String {
        let mut parts: Vec<_> = self.limits.iter().map(|it| it.describe(scale)).collect();
        parts.extend(self.metrics.iter().map(describe_metric));
        if self.are_alternatives_bounded() {
            let mut each: Vec<_> =
                self.alternatives.iter().map(|it| it.describe_limits(scale)).collect();
            each.retain(|text| text != "exact");
            each.dedup();
            parts.push(each.join(" or "));
        }
        parts.retain(|part| !part.is_empty());
        parts.join(", ")
    }

    /// Its thresholds in physical units.
    pub fn physical_thresholds(&self, variable: &Variable) -> Vec<f64> {
        let stored = self.thresholds.iter().filter_map(|text| text.parse().ok());
        stored.map(|stored| variable.physical(stored)).collect()
    }

    /// The words for its limits and its thresholds.
    pub fn describe(&self, variable: &Variable) -> String {
        let limits = match self.is_bounded() {
            true => self.describe_limits(variable.scale()),
            false => "unstated".into(),
        };
        match self.describe_thresholds(variable) {
            None => limits,
            Some(list) => format!("{limits}, keeps {list}"),
        }
    }

    pub(crate) fn describe_thresholds(&self, variable: &Variable) -> Option<String> {
        // More digits would show the rounding of a `scale_factor` in f32.
        let digits = if variable.is_packed() { 7 } else { 17 };
        let thresholds = self.physical_thresholds(variable).into_iter();
        let list = thresholds.map(|it| rounded(it, digits)).collect::<Vec<_>>().join(" and ");
        (!list.is_empty()).then_some(list)
    }

    /// It in full, for a reader who doesn't know h5zwasm.
    pub(crate) fn state(&self, scale: f64, thresholds: Option<String>) -> String {
        let mut parts: Vec<_> = self.limits.iter().map(|it| it.state(scale)).collect();
        parts
            .extend(self.metrics.iter().map(|it| format!("{} in each chunk", describe_metric(it))));
        if self.are_alternatives_bounded() {
            let mut each: Vec<_> =
                self.alternatives.iter().map(|it| it.state(scale, None)).collect();
            each.dedup();
            parts.push(each.join(", or else "));
        }
        if parts.is_empty() {
            parts.push("lossy, with no bound on the error".into());
        }
        parts.extend(thresholds.map(|list| format!("no value reaches, leaves or crosses {list}")));
        parts.join("; ")
    }
}
