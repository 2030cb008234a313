//! What a stored spec promises about each chunk, for `inspect` to show and `verify` to check.

use h5zwasm_format::Spec;
use h5zwasm_format::spec::{Stage, items};
use h5zwasm_format::tolerance::{Relative, Tolerance};

use crate::Compressors;

/// All that one pipeline promises, in stored units.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Promise {
    /// Each of these holds.
    pub limits: Vec<Limit>,
    /// Each chunk is within the `min` and `max` of each of these metrics.
    pub metrics: Vec<Stage>,
    /// The values that mark missing data, as the spec spells them.
    pub fills: Vec<String>,
    /// The values that no other reaches or crosses, likewise.
    pub thresholds: Vec<String>,
    /// If there are any, one of these holds too, for each block.
    pub alternatives: Vec<Promise>,
}

/// One promise about the valid values of a chunk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// No value changes.
    Exact,
    /// `abs`, `pw_rel` and `digits`.
    Within(Tolerance),
    /// No value changes by more than this part of the chunk's range.
    Rel(f64),
    /// Each float is rounded to so many bits of its mantissa.
    Bits(u8),
    /// The least peak signal-to-noise ratio, in decibels.
    Psnr(f64),
    /// The least p-value of the two-sample Kolmogorov-Smirnov test.
    Ks(f64),
}

impl Promise {
    /// The promise of a spec that is lossy, or may be.
    pub fn of(spec: &Spec, compressors: &dyn Compressors) -> Self {
        Self::of_stage(&spec.stages[0], &[], compressors)
    }

    /// `varied` are the options that a parent sets anew for each chunk.
    fn of_stage(stage: &Stage, varied: &[&str], compressors: &dyn Compressors) -> Self {
        let word = |option: &str| stage.word(option).filter(|_| !varied.contains(&option));
        let hosts =
            |option: &str| word(option).filter(|_| !compressors.declares(&stage.name, option));
        let own =
            |compressor: &str, option: &str| word(option).filter(|_| stage.name == compressor);
        let real = |word: Option<&str>| word?.parse::<f64>().ok();
        let list = |options: [&str; 2]| {
            options.into_iter().filter_map(hosts).flat_map(items).map(Into::into).collect()
        };

        let digits = hosts("digits").and_then(|it| it.parse().ok()).map(Relative::Digits);
        let (abs, relative) =
            (real(word("abs")), real(hosts("pw_rel")).map(Relative::Part).or(digits));
        let tolerance = Tolerance { abs: abs.unwrap_or(0.0), relative };
        let bounds = [
            (tolerance != Tolerance::default()).then_some(Limit::Within(tolerance)),
            real(hosts("rel")).map(Limit::Rel),
        ];
        let others = [
            own("bitround", "bits").and_then(|it| it.parse().ok()).map(Limit::Bits),
            real(own("opt", "psnr")).map(Limit::Psnr),
            real(own("opt", "ks")).map(Limit::Ks),
        ];
        let bounds =
            bounds.into_iter().filter(|_| !varied.iter().any(|it| matches!(*it, "abs" | "rel")));

        let is_opt = stage.name == "opt";
        let vary = stage.word("vary").unwrap_or("abs").to_ascii_lowercase();
        let names = items(&vary).filter_map(|item| Some(item.split('=').next()?.trim()));
        let varies: Vec<_> = names.filter(|_| is_opt).collect();
        let alternative = |(name, child): (&str, &Spec)| {
            let is_varied = varies.iter().any(|it| compressors.declares(&child.stages[0].name, it));
            // `opt` may add an option that makes a lossless child lossy, as `abs` does with `zfp`.
            match (name == "fallback" || !is_varied)
                && matches!(compressors.is_lossy(child), Ok(false))
            {
                true => Self { limits: vec![Limit::Exact], ..Self::default() },
                false => Self::of_stage(&child.stages[0], &varies, compressors),
            }
        };
        // What other compressors do with their children is unknown.
        let children =
            stage.children().filter(|it| stage.name == "best" || is_opt && it.0 != "metric");
        let mut alternatives: Vec<_> = children.map(alternative).collect();
        if alternatives.contains(&Self::default()) {
            alternatives.clear();
        }
        Self {
            limits: bounds.chain(others).flatten().collect(),
            metrics: stage.metrics("metric").ok().filter(|_| is_opt).unwrap_or_default(),
            fills: list(["fill", "host-fill"]),
            thresholds: list(["threshold", "host-threshold"]),
            alternatives,
        }
    }

    /// Whether it limits the error in any way.
    pub fn is_bounded(&self) -> bool {
        !self.limits.is_empty() || !self.metrics.is_empty() || self.are_alternatives_bounded()
    }

    /// Whether there are alternatives, and each limits the error.
    pub fn are_alternatives_bounded(&self) -> bool {
        !self.alternatives.is_empty() && self.alternatives.iter().all(Self::is_bounded)
    }
}
