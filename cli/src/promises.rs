//! A dataset's promise for programs, in physical units.

use h5zwasm_conventions::{Limit, Promise};
use h5zwasm_format::tolerance::{Relative, Tolerance};
use serde::Serialize;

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    metric: Vec<MetricLimits>,
    /// The bounds of its children, of which one holds for each block.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    any_of: Vec<Bound>,
}

/// In stored units.
#[derive(Serialize)]
struct MetricLimits {
    name: String,
    min: Option<f64>,
    max: Option<f64>,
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
        for metric in &promise.metrics {
            let [min, max] = ["min", "max"].map(|limit| metric.word(limit)?.parse().ok());
            this.metric.push(MetricLimits { name: metric.name.clone(), min, max });
        }
        if promise.are_alternatives_bounded() {
            this.any_of = promise.alternatives.iter().map(|it| Self::of(it, scale)).collect();
        }
        this
    }
}
