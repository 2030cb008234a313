//! A dataset's promise for people and for programs, in physical units.

use h5zwasm_conventions::{Limit, Promise, Variable};
use h5zwasm_format::tolerance::{Relative, Tolerance};
use serde::Serialize;

use crate::output::number;

/// The limits of a promise, as JSON has them. Each key is the option of a spec.
#[derive(Default, Serialize)]
pub struct Bound {
    #[serde(skip_serializing_if = "Option::is_none")]
    abs: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rel: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pw_rel: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digits: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bits: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    psnr: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ks: Option<f64>,
    /// The bounds of its children, of which one holds for each block.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    any_of: Vec<Bound>,
}

impl Bound {
    pub fn of(promise: &Promise, scale: f64) -> Self {
        let mut this = Self::default();
        for limit in &promise.limits {
            match *limit {
                Limit::Exact => this.abs = Some(0.0),
                Limit::Within(Tolerance { abs, relative }) => {
                    this.abs = (abs > 0.0).then_some(abs * scale);
                    match relative {
                        Some(Relative::Part(part)) => this.pw_rel = Some(part),
                        Some(Relative::Digits(digits)) => this.digits = Some(digits),
                        None => {}
                    }
                }
                Limit::Rel(rel) => this.rel = Some(rel),
                Limit::Bits(bits) => this.bits = Some(bits),
                Limit::Psnr(psnr) => this.psnr = Some(psnr),
                Limit::Ks(ks) => this.ks = Some(ks),
            }
        }
        if promise.are_alternatives_bounded() {
            this.any_of = promise.alternatives.iter().map(|it| Self::of(it, scale)).collect();
        }
        this
    }
}

/// The words for one limit.
pub fn describe_limit(limit: Limit, scale: f64) -> String {
    match limit {
        Limit::Exact => "exact".into(),
        Limit::Within(Tolerance { abs, relative }) => {
            let relative = relative.map(|relative| match relative {
                Relative::Part(part) => format!("{} of each value", number(part)),
                Relative::Digits(digits) => format!("{digits} digits"),
            });
            let parts = (abs > 0.0).then(|| number(abs * scale)).into_iter().chain(relative);
            parts.collect::<Vec<_>>().join(" or ")
        }
        Limit::Rel(rel) => format!("{} of the range", number(rel)),
        Limit::Bits(bits) => format!("{bits} bits"),
        Limit::Psnr(psnr) => format!("PSNR {} dB", number(psnr)),
        Limit::Ks(ks) => format!("KS p-value {}", number(ks)),
    }
}

/// The words for all limits of a promise that has some.
pub fn describe(promise: &Promise, scale: f64) -> String {
    let mut parts: Vec<_> = promise.limits.iter().map(|it| describe_limit(*it, scale)).collect();
    if promise.are_alternatives_bounded() {
        let mut each: Vec<_> = promise.alternatives.iter().map(|it| describe(it, scale)).collect();
        each.retain(|text| text != "exact");
        each.dedup();
        parts.push(each.join(" or "));
    }
    parts.retain(|part| !part.is_empty());
    parts.join(", ")
}

/// Its thresholds in physical units.
pub fn thresholds(promise: &Promise, variable: &Variable) -> Vec<f64> {
    let stored = promise.thresholds.iter().filter_map(|text| text.parse().ok());
    stored.map(|stored| variable.physical(stored)).collect()
}
