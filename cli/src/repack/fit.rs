//! Fitting a spec to one dataset, so that a lossy one does no harm.

use h5zwasm::probe::keeps;
use h5zwasm::{Array, Element, ErrorKind, Layout, Result, Runtime, Spec};
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;

use crate::conventions::{self, Coordinates, spell};
use crate::filtering::Loss;
use crate::hdf5::{Dataset, Written, zeros};
use crate::output::rounded_down;
use crate::tiling::Tiling;

const SCAN_BYTES: u64 = 32 << 20;
/// A fill value this large is out of reach of any data, and no bound takes it for data.
const HUGE: f64 = 1e30;

pub enum Fit {
    Lossless,
    /// With its bounds in stored units, and the value that marks missing data.
    Lossy(Spec),
    /// Why it can't be used.
    Unfit(String),
}

/// Fails if the spec is wrong whatever the data.
pub fn check(runtime: &Runtime, spec: &Spec) -> Result<()> {
    use Element::*;
    runtime.check(spec)?;
    let shapes: [&[usize]; 3] = [&[64, 64], &[4096], &[16, 16, 16]];
    let layouts = shapes
        .into_iter()
        .flat_map(|shape| [F32, F64, I32, U16, U8, I64].map(|it| Layout::new(it, shape)));
    let mut results =
        layouts.map(|layout| runtime.pipeline(spec.clone(), Array::new(layout?).into()).check());
    let first = results.next().expect("there are layouts");
    first.or_else(|error| results.find(Result::is_ok).unwrap_or(Err(error)))
}

/// Why a dataset stays exact unless the user names it.
pub fn why_protected(
    dataset: &Dataset,
    paths: &[String],
    coordinates: &Coordinates,
) -> Result<Option<&'static str>> {
    Ok(match dataset.datatype.number() {
        Some(_) if conventions::has_flags(dataset)? => Some("it holds flags"),
        Some(Element::F16 | Element::F32 | Element::F64) => {
            coordinates.contains(dataset, paths)?.then_some("it is a coordinate")
        }
        _ => Some("it isn't floating-point"),
    })
}

/// Why a dataset stays exact even then.
pub fn why_unbounded(dataset: &Dataset) -> Result<Option<&'static str>> {
    let reason = "no bound can be kept on values that `_Unsigned` gives another type";
    Ok(conventions::is_reinterpreted(dataset)?.then_some(reason))
}

/// `protection` is asked only if the spec is lossy.
pub fn fit(
    runtime: &Runtime,
    dataset: &Dataset,
    spec: &Spec,
    chunk: &[u64],
    protection: impl FnOnce() -> Result<Option<&'static str>>,
) -> Result<Fit> {
    let mut array = Array::new(dataset.datatype.layout(chunk)?);
    array.fill = dataset.fill()?;
    let pipeline = |spec: &Spec| runtime.pipeline(spec.clone(), array.clone().into());
    let (mut spec, scale) = (spec.clone(), conventions::scale(dataset)?);
    if scale != 1.0 {
        let stored =
            |abs: &str| abs.parse().map_or(abs.into(), |abs: f64| rounded_down(abs / scale, 6));
        spec.change_options("abs", &stored);
    }
    let refusal = match pipeline(&spec).is_lossy() {
        Ok(false) => return Ok(Fit::Lossless),
        Ok(true) => protection()?.or(why_unbounded(dataset)?).map(String::from),
        Err(error) if error.kind() == ErrorKind::Invalid => Some(error.to_string()),
        Err(error) => return Err(error),
    };
    if let Some(reason) = refusal {
        return Ok(Fit::Unfit(reason));
    }

    let element = array.layout.element();
    let given = spec.option("fill").and_then(|text| conventions::parse(element, text));
    let mut markers = conventions::markers(dataset)?;
    markers.retain(|marker| Some(marker) != given.as_ref());
    markers.splice(..0, given.clone());
    // A spec that names the value keeps it in a copy too, where nccopy drops HDF5's fill value.
    let is_safe = |fill: &Vec<u8>| is_huge(element, fill) && Loss::bound_of(&spec).is_some();
    let declared = given.or(array.fill.clone().filter(is_safe));
    let with_fill = |marker: &[u8]| match declared.as_deref() == Some(marker) {
        true => spec.clone(),
        false => spec.with_option("fill", &spell(element, marker)),
    };
    let Some(first) = markers.first() else { return Ok(Fit::Lossy(spec)) };
    let list = |markers: &[Vec<u8>]| {
        markers.iter().map(|it| spell(element, it)).collect::<Vec<_>>().join(" and ")
    };

    // A spec can be told to keep one value. Some have no such option, and some ignore it.
    let told = spec.with_option("fill", &spell(element, first));
    let obeys = || Loss::bound_of(&spec).is_some() || keeps(runtime, &told, &array, &markers[..1]);
    if pipeline(&told).check().is_err() || !obeys() {
        let keeps = |markers: &[Vec<u8>]| keeps(runtime, &spec, &array, markers);
        if keeps(&markers) || keeps(&in_play(dataset, &spec, chunk, &markers)?) {
            return Ok(Fit::Lossy(spec));
        }
        return Ok(Fit::Unfit(format!(
            "\"{spec}\" wouldn't keep its fill value {}",
            list(&markers)
        )));
    }
    let needed =
        if markers.len() > 1 { in_play(dataset, &spec, chunk, &markers)? } else { Vec::new() };
    Ok(match &needed[..] {
        [] => Fit::Lossy(with_fill(first)),
        [only] => Fit::Lossy(with_fill(only)),
        _ => Fit::Unfit(format!(
            "it has the fill values {}, and a spec can keep only one",
            list(&needed)
        )),
    })
}

fn is_huge(element: Element, marker: &[u8]) -> bool {
    conventions::value(element, marker).abs() >= HUGE
}

/// The markers that the compressor will meet, or that one of the other values could turn into.
fn in_play(
    dataset: &Dataset,
    spec: &Spec,
    chunk: &[u64],
    markers: &[Vec<u8>],
) -> Result<Vec<Vec<u8>>> {
    let datatype = dataset.datatype.little_endian()?;
    let element = datatype.number().expect("only numbers have markers");
    let (stored, len) = (dataset.stored()?, SCAN_BYTES / element.size() as u64);
    let tiling = match (&stored, &dataset.chunk) {
        (Written::All, Some(own)) => dataset.tiling().coarser(own, len, len),
        (Written::All, None) => Tiling::with_cells_of(&dataset.shape, len),
        _ => dataset.tiling(),
    };
    let (mut occurs, mut low, mut high) =
        (vec![false; markers.len()], f64::INFINITY, f64::NEG_INFINITY);
    let mut slab = Vec::new();
    for hyperslab in stored.within(&tiling) {
        let len = hyperslab.len() as usize * element.size();
        if slab.len() < len {
            slab = zeros(len)?;
        }
        dataset.read(&datatype, &hyperslab, &mut slab[..len])?;
        with_number!(element, T => {
            let markers: Vec<_> = markers.iter().map(|marker| T::read(marker)).collect();
            for value in slab[..len].chunks_exact(T::SIZE).map(T::read) {
                match markers.iter().position(|marker| *marker == value) {
                    Some(index) => occurs[index] = true,
                    None if value.to_f64().is_finite() => (low, high) = (low.min(value.to_f64()), high.max(value.to_f64())),
                    None => {}
                }
            }
        }, else ());
    }
    let bound = Loss::bound_of(spec);
    let reach = bound.map_or(0.0, |bound| bound.reach(high - low));
    // HDF5's own fill value also pads chunks at the edge, and those that are partly unwritten.
    let is_padded = dataset.shape.iter().zip(chunk).any(|(all, one)| all % one != 0)
        || !matches!(stored, Written::All);
    let padding = dataset.fill()?.filter(|_| is_padded);
    let matters = |(marker, occurs): &(&Vec<u8>, bool)| {
        let value = conventions::value(element, marker);
        *occurs
            || (low - reach..=high + reach).contains(&value)
            || padding.as_ref() == Some(marker) && !(bound.is_some() && is_huge(element, marker))
    };
    Ok(markers.iter().zip(occurs).filter(matters).map(|(marker, _)| marker.clone()).collect())
}
