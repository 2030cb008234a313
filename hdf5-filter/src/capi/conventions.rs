//! The crate of conventions, for the Python package. Requests and answers are JSON.
//!
//! These functions are not in the header, and may change.

use std::ffi::{c_char, c_int};

use h5zwasm::{Array, Result, Spec};
use h5zwasm_conventions::{
    Attributes, Change, Decision, Encoding, Listed, Variable, decide, pieces_of,
};
use serde::{Deserialize, Serialize};

use super::packets::array_named;
use super::{exchange, input, spec_or_default};
use crate::compressors::CompressorsFor;
use crate::state::State;

/// A netCDF variable that is about to be written.
#[derive(Deserialize)]
struct Request {
    spec: Option<String>,
    name: String,
    is_named: bool,
    is_listed: bool,
    element: String,
    element_size: usize,
    shape: Vec<u64>,
    chunk: Vec<usize>,
    attributes: Attributes,
    /// Whether netCDF's default becomes HDF5's fill value if there is no `_FillValue`.
    fills_by_default: bool,
    /// The fields of a [`Change`], as text, since JSON has no infinity.
    change: Option<[String; 4]>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Answer {
    /// The variable gets this spec.
    Spec {
        spec: String,
        warning: Option<String>,
    },
    /// It gets no spec at all, so that any reader can open the file.
    Coordinate,
    Spared {
        reason: String,
    },
    Unfit {
        reason: String,
    },
    /// Ask again with the values of these boxes, each a start and a shape.
    Sample {
        pieces: Vec<[Vec<u64>; 2]>,
    },
}

/// From the names and texts of all attributes in a file to the names of its coordinates.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_listed(
    request: *const c_char,
    answer: *mut *mut c_char,
) -> c_int {
    let list = |attributes: Vec<[String; 2]>| {
        let mut listed = Listed::default();
        attributes.iter().for_each(|[name, text]| listed.add(name, text));
        Ok(listed.0)
    };
    // SAFETY: the package passes a C string, and room for a pointer.
    unsafe { exchange(request, answer, list) }
}

/// Decides on a variable's spec. `values` is null until an answer has asked for a sample.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_decide(
    request: *const c_char,
    values: *const f64,
    count: usize,
    answer: *mut *mut c_char,
) -> c_int {
    // SAFETY: the package passes a C string, `count` values, and room for a pointer.
    unsafe {
        exchange(request, answer, |request| {
            let values = (!values.is_null()).then(|| input("values", values, count)).transpose()?;
            answer_to(request, values)
        })
    }
}

fn answer_to(request: Request, values: Option<&[f64]>) -> Result<Answer> {
    let (runtime, spec) = (&State::get().runtime, spec_or_default(request.spec.as_deref())?);
    runtime.check(&spec)?;
    let mut array =
        array_named(Some(&request.element), request.element_size, false, &request.chunk)?;
    let is_named = request.is_named;
    let variable = variable_of(request, &array);
    array.fill = variable.fill.clone();

    if !is_named && variable.is_coordinate() {
        return Ok(Answer::Coordinate);
    }
    let (pieces, mut is_wanted) = (pieces_of(&variable.shape), false);
    let read = || {
        is_wanted = values.is_none();
        Ok((pieces.clone(), values.unwrap_or_default().into()))
    };
    let with = |spec: &Spec, warning| Answer::Spec { spec: spec.to_string(), warning };
    Ok(match decide(&spec, &variable, is_named, &CompressorsFor { runtime, array }, read)? {
        _ if is_wanted => {
            Answer::Sample { pieces: pieces.into_iter().map(|it| [it.start, it.count]).collect() }
        }
        Decision::Lossless => with(&spec, None),
        Decision::Lossy(fitted) => with(&fitted.spec, fitted.warning),
        Decision::Spared(reason) => Answer::Spared { reason: reason.to_string() },
        Decision::Unfit(reason) => Answer::Unfit { reason },
    })
}

fn variable_of(request: Request, array: &Array) -> Variable {
    let (element, is_complex) = (array.layout.element(), array.is_complex);
    let measured = request.change.map(|texts| {
        let [abs, relative, low, high] = texts.map(|it| it.parse().unwrap_or(f64::INFINITY));
        Change { abs, relative, extremes: [low, high] }
    });
    let mut variable = Variable {
        paths: vec![request.name],
        element: element.is_number().then_some(element),
        is_complex,
        shape: request.shape,
        attributes: request.attributes,
        is_netcdf: true,
        is_listed: request.is_listed,
        encoding: Some(Encoding { measured }),
        ..Variable::default()
    };
    variable.fill = variable
        .netcdf_fill()
        .filter(|_| !is_complex)
        .filter(|_| request.fills_by_default || variable.attributes.contains_key("_FillValue"));
    variable
}
