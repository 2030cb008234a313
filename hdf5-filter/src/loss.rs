//! Applying a lossy spec to values that are to be stored without the filter.
//!
//! gzip gains from zeros in the low bits. Most compressors return values that have none, so an
//! error bound is met here by rounding to a power of two. Other promises take a round trip.

use h5zwasm::{Array, Result, Runtime, Spec, probe};
use h5zwasm_conventions::{Limit, Promise};
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;

use crate::CompressorsFor;

/// Changes the little-endian `values` of one chunk, as far as the spec allows.
pub fn apply_loss(runtime: &Runtime, spec: &Spec, array: Array, values: &mut [u8]) -> Result<()> {
    let element = array.layout.element();
    let promise = Promise::of(spec, &CompressorsFor { runtime, array: array.clone() });
    let round_trip = || {
        let spec = runtime.complete(spec)?;
        let contents = runtime.contents_for(&spec, array.clone().into());
        let pipeline = runtime.pipeline(spec, contents);
        pipeline.open(&probe::encode_strictly(&pipeline, values)?.to_vec())?.decode()
    };
    let is_plain = promise.metrics.is_empty() && promise.alternatives.is_empty();
    let bound: &dyn Fn(f64) -> f64 = match promise.limits[..] {
        [Limit::Within(tolerance)] if is_plain => &move |value| tolerance.at(value),
        [Limit::Bits(bits)] if is_plain => {
            &move |value: f64| leading_bit(value.abs()) / (2_u64 << bits.min(60)) as f64
        }
        // The host knows which values count towards the range.
        [Limit::Rel(_)] if is_plain => {
            let decoded = round_trip()?;
            let error = with_number!(element, T => max_error::<T>(values, &decoded), else 0.0);
            &{ move |_| error }
        }
        _ => {
            let decoded = round_trip()?;
            values.copy_from_slice(&decoded);
            return Ok(());
        }
    };
    let fill = array.fill.as_deref();
    with_number!(element, T => round::<T>(values, bound, &promise, fill), else ());
    Ok(())
}

/// The greatest power of two that is no greater than a magnitude.
fn leading_bit(magnitude: f64) -> f64 {
    f64::from_bits(magnitude.to_bits() >> 52 << 52)
}

fn max_error<T: Number>(original: &[u8], decoded: &[u8]) -> f64 {
    let [old, new] = [original, decoded].map(|it| it.chunks_exact(T::SIZE).map(T::read));
    let errors = old.zip(new).map(|(old, new)| (old.to_f64() - new.to_f64()).abs());
    errors.filter(|error| error.is_finite()).fold(0.0, f64::max)
}

fn round<T: Number>(
    values: &mut [u8],
    bound_at: &dyn Fn(f64) -> f64,
    promise: &Promise,
    fill: Option<&[u8]>,
) {
    let typed =
        |texts: &[String]| -> Vec<T> { texts.iter().filter_map(|it| T::parse(it)).collect() };
    let (thresholds, mut fills) = (typed(&promise.thresholds), typed(&promise.fills));
    fills.extend(fill.map(T::read));
    for bytes in values.chunks_exact_mut(T::SIZE) {
        let old = T::read(bytes);
        let value = old.to_f64();
        if !value.is_finite() || fills.contains(&old) {
            continue;
        }
        let bound = bound_at(value);
        // The nearest multiple of two steps is near enough. So are both neighbours that are
        // multiples of one step, for when a threshold is in the way.
        let step = leading_bit(bound);
        let points = [
            (value / (2.0 * step)).round_ties_even() * 2.0 * step,
            (value / step).floor() * step,
            (value / step).ceil() * step,
        ];
        let is_allowed = |new: &T| {
            old.is_within(*new, bound)
                && !fills.contains(new)
                && thresholds.iter().all(|it| old.partial_cmp(it) == new.partial_cmp(it))
        };
        let points = points.into_iter().filter(|point| point.is_finite());
        if let Some(new) = points.map(T::from_point).find(is_allowed) {
            bytes.copy_from_slice(new.bytes().as_ref());
        }
    }
}
