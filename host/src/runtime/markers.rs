//! Trying whether a spec keeps the values that mark missing data. One with no bound may not.

use h5zwasm_format::frame::Cut;
use h5zwasm_format::number::Number;
use h5zwasm_format::{Array, Result, Spec, with_number};

use crate::runtime::Runtime;

const SAMPLE_BYTES: usize = 1 << 18;
/// By this factor a marker may raise the error of its neighbours.
const MAX_HARM: f64 = 4.0;

/// Whether these little-endian values come back exactly from among others, and do those no harm.
pub fn keeps(runtime: &Runtime, spec: &Spec, array: &Array, markers: &[Vec<u8>]) -> bool {
    let (mut sample, element) = (array.clone(), array.layout.element());
    let first = Cut::aiming_for(&array.layout, SAMPLE_BYTES).blocks(&array.layout).next();
    (sample.layout, sample.big_endian) = (first.unwrap_or(sample.layout), false);
    let count = sample.layout.byte_len() / element.size();
    let error_among = |markers: &[Vec<u8>]| {
        // One that had decoded before would warn of a rewrite.
        let pipeline = runtime.pipeline(spec.clone(), sample.clone().into());
        let round_trip = |data: &[u8]| pipeline.open(&pipeline.encode(data)?.to_vec())?.decode();
        with_number!(element, T => greatest_error::<T>(count, markers, round_trip), else None)
    };
    markers.is_empty()
        || matches!((error_among(markers), error_among(&[])),
            (Some(with), Some(without)) if with <= MAX_HARM * without)
}

/// The greatest error of the ordinary values in a sample. There is none if a marker has changed.
fn greatest_error<T: Number>(
    count: usize,
    markers: &[Vec<u8>],
    round_trip: impl Fn(&[u8]) -> Result<Vec<u8>>,
) -> Option<f64> {
    let marker =
        |at: usize| markers.get(at / 7 % markers.len().max(1)).filter(|_| at.is_multiple_of(7));
    let ordinary = |at: usize| T::from_f64(50.0 + 40.0 * (at as f64).sin());
    let value = |at| marker(at).map_or_else(|| ordinary(at), |it| T::read(it));
    let data: Vec<u8> = (0..count).flat_map(|at| value(at).bytes().as_ref().to_vec()).collect();
    round_trip(&data).ok()?.chunks(T::SIZE).enumerate().try_fold(0.0, |worst, (at, back)| {
        let error = (T::read(back).to_f64() - value(at).to_f64()).abs();
        match marker(at) {
            Some(marker) => (marker == back).then_some(worst),
            None => error.is_finite().then(|| error.max(worst)),
        }
    })
}
