//! Holding a chunk's values to the promise of its spec.

use std::collections::BTreeMap;

use h5zwasm::Element;
use h5zwasm_conventions::{Limit, Promise};
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;

use crate::output::count;

/// A figure that is worked out again here may be rounded otherwise than by the writer.
const ROUNDING: f64 = 1.0 + 1e-9;

/// Counts how often each part of a promise is broken.
pub struct Audit<'a> {
    promise: &'a Promise,
    element: Element,
    /// The values that stand for no data, little-endian.
    markers: &'a [Vec<u8>],
    scale: f64,
    /// By what is counted, and by what has happened to it.
    breaches: BTreeMap<(&'static str, String), u64>,
}

/// A chunk's valid values, each with the one that it has become.
struct Chunk<T> {
    element: Element,
    pairs: Vec<(T, T)>,
    range: f64,
}

/// What a promise asks of each value, in one chunk.
struct Demands<T> {
    limits: Vec<Limit>,
    thresholds: Vec<T>,
    /// The fill values that it names.
    fills: Vec<T>,
    /// The alternatives that the chunk as a whole meets, if it has alternatives.
    alternatives: Option<Vec<Demands<T>>>,
}

impl<'a> Audit<'a> {
    pub fn new(promise: &'a Promise, element: Element, markers: &'a [Vec<u8>], scale: f64) -> Self {
        Self { promise, element, markers, scale, breaches: BTreeMap::new() }
    }

    /// Both arrays are one chunk, little-endian.
    pub fn add(&mut self, original: &[u8], decoded: &[u8]) {
        with_number!(self.element, T => self.add_numbers::<T>(original, decoded), else ());
    }

    fn add_numbers<T: Number>(&mut self, original: &[u8], decoded: &[u8]) {
        let markers: Vec<T> = self.markers.iter().map(|marker| T::read(marker)).collect();
        let is_valid = |value: &T| value.to_f64().is_finite() && !markers.contains(value);
        let [old, new] = [original, decoded].map(|bytes| bytes.chunks_exact(T::SIZE).map(T::read));
        // A change to or from a special value is reported by itself.
        let pairs: Vec<_> =
            old.zip(new).filter(|(old, new)| is_valid(old) && is_valid(new)).collect();
        let values = || pairs.iter().map(|pair| pair.0.to_f64());
        let range = values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min);
        let chunk = Chunk { element: self.element, range: range.clamp(0.0, f64::MAX), pairs };

        let (promise, scale) = (self.promise, self.scale);
        let mut note = |unit, what: String, count: usize| {
            if count > 0 {
                *self.breaches.entry((unit, what)).or_default() += count as u64;
            }
        };
        let misses = |keeps: &dyn Fn(T, T) -> bool| {
            chunk.pairs.iter().filter(|(old, new)| old != new && !keeps(*old, *new)).count()
        };
        for limit in &promise.limits {
            let what = || format!("missed its bound of {}", limit.describe(scale));
            note("chunk", what(), usize::from(!chunk.meets(*limit)));
            note("value", what(), misses(&|old, new| chunk.keeps(*limit, old, new)));
        }
        let demands = chunk.demands(promise);
        for (text, threshold) in promise.thresholds.iter().zip(&demands.thresholds) {
            let what = format!("left, reached or crossed its threshold of {text}");
            note("value", what, misses(&|old, new| stays(*threshold, old, new)));
        }
        if let Some(alternatives) = &demands.alternatives {
            let children =
                Promise { alternatives: promise.alternatives.clone(), ..Promise::default() };
            let what = match children.describe_limits(scale) {
                bounds if bounds.is_empty() => "broke the promises of all its children".into(),
                bounds => format!("broke the promises of all its children ({bounds})"),
            };
            note(
                "value",
                what,
                misses(&|old, new| alternatives.iter().any(|it| chunk.grants(it, old, new))),
            );
        }
    }

    pub fn faults(&self) -> impl Iterator<Item = String> {
        self.breaches
            .iter()
            .map(|((unit, what), number)| format!("{} {what}", count(*number, unit)))
    }
}

fn stays<T: Number>(threshold: T, old: T, new: T) -> bool {
    old.partial_cmp(&threshold) == new.partial_cmp(&threshold)
}

impl<T: Number> Chunk<T> {
    fn demands(&self, promise: &Promise) -> Demands<T> {
        let typed = |texts: &[String]| texts.iter().filter_map(|text| T::parse(text)).collect();
        let is_met = |it: &&Promise| it.limits.iter().all(|limit| self.meets(*limit));
        let alternatives = promise.alternatives.iter().filter(is_met).map(|it| self.demands(it));
        Demands {
            limits: promise.limits.clone(),
            thresholds: typed(&promise.thresholds),
            fills: typed(&promise.fills),
            alternatives: (!promise.alternatives.is_empty()).then(|| alternatives.collect()),
        }
    }

    /// Whether a value that has changed meets all these demands.
    fn grants(&self, demands: &Demands<T>, old: T, new: T) -> bool {
        demands.limits.iter().all(|limit| self.keeps(*limit, old, new))
            && demands.thresholds.iter().all(|threshold| stays(*threshold, old, new))
            && demands.fills.iter().all(|fill| *fill != old && *fill != new)
            && (demands.alternatives.as_ref())
                .is_none_or(|all| all.iter().any(|it| self.grants(it, old, new)))
    }

    /// Whether a value that has changed keeps a limit, as far as that is about single values.
    fn keeps(&self, limit: Limit, old: T, new: T) -> bool {
        let bound = match limit {
            Limit::Exact => return false,
            Limit::Psnr(_) | Limit::Ks(_) => return true,
            Limit::Within(tolerance) => tolerance.at(old.to_f64()),
            Limit::Rel(rel) => rel * self.range * ROUNDING,
            Limit::Bits(bits) => {
                let least_normal = match self.element {
                    Element::F16 => 1.0 / 16384.0,
                    Element::F32 => f32::MIN_POSITIVE.into(),
                    _ => f64::MIN_POSITIVE,
                };
                let leading_bit = old.to_f64().abs().max(least_normal).to_bits() >> 52 << 52;
                f64::from_bits(leading_bit) * (-1.0 - f64::from(bits)).exp2()
            }
        };
        old.is_within(new, bound)
    }

    /// Whether the chunk keeps a limit, as far as that is about all its values together.
    fn meets(&self, limit: Limit) -> bool {
        match limit {
            Limit::Psnr(psnr) => {
                let errors = self.pairs.iter().filter(|(old, new)| old != new);
                let squares =
                    errors.map(|(old, new)| ((old.to_f64() - new.to_f64()) / self.range).powi(2));
                squares.sum::<f64>()
                    <= self.pairs.len() as f64 * 10_f64.powf(-psnr / 10.0) * ROUNDING
            }
            Limit::Ks(least) => p_value(self.pairs.len(), self.ks_gap()) * ROUNDING >= least,
            _ => true,
        }
    }

    /// The Kolmogorov-Smirnov statistic, times the number of values.
    fn ks_gap(&self) -> usize {
        let mut steps: Vec<_> =
            self.pairs.iter().flat_map(|(old, new)| [(*old, 1), (*new, -1)]).collect();
        steps.sort_unstable_by(|a, b| a.0.partial_cmp(&b.0).expect("the values are finite"));
        let mut lead = 0_isize;
        let leads = steps.chunk_by(|a, b| a.0 == b.0).map(|equal| {
            lead += equal.iter().map(|step| step.1).sum::<isize>();
            lead.unsigned_abs()
        });
        leads.max().unwrap_or(0)
    }
}

/// The chance of such a gap or a greater one between two samples of `len` values from one
/// distribution.
///
/// It counts the lattice paths that stray so far, by reflection: 2 (r(gap) - r(2 gap) + ...), where
/// r(k) is C(2 len, len - k) / C(2 len, len).
fn p_value(len: usize, gap: usize) -> f64 {
    if gap == 0 {
        return 1.0;
    }
    let ratios = (0..len).scan(1.0, |ratio, k| {
        *ratio *= (len - k) as f64 / (len + k + 1) as f64;
        Some(*ratio)
    });
    let terms = ratios.skip(gap - 1).step_by(gap).zip([2.0, -2.0].into_iter().cycle());
    terms.map(|(ratio, sign)| sign * ratio).sum()
}
