//! The crate of conventions, for the Python package. Requests and answers are JSON.
//!
//! These functions are not in the header, and may change.

use std::ffi::{c_char, c_int};
use std::slice;

use h5zwasm::{Array, Result, Spec};
use h5zwasm_conventions::{
    Attributes, Change, Decision, Encoding, Listed, Pass, Provenance, Variable, decide,
    history_line, pieces_of, states_precision,
};
use serde::{Deserialize, Serialize};

use super::packets::array_named;
use super::{exchange, input, spec_or_default};
use crate::compressors::CompressorsFor;
use crate::loss::apply_loss;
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
    /// Whether a loss is to be applied before gzip.
    is_portable: bool,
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
        provenance: Option<Box<Changes>>,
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

/// The [`Provenance`] of a lossy variable.
#[derive(Serialize)]
struct Changes {
    removed: Vec<String>,
    texts: Vec<(&'static str, String)>,
    precision: Option<(&'static str, i32)>,
    container: Option<(String, [(&'static str, String); 2])>,
    has_ranges: bool,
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

/// From the time, the tool and the lossy variables to a line for `history`.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_history(
    request: *const c_char,
    answer: *mut *mut c_char,
) -> c_int {
    let line =
        |(time, tool, names): (String, String, Vec<String>)| Ok(history_line(&time, &tool, &names));
    // SAFETY: the package passes a C string, and room for a pointer.
    unsafe { exchange(request, answer, line) }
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

/// Applies the request's spec to one chunk, whose values are little-endian.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_apply_loss(
    request: *const c_char,
    values: *mut u8,
    len: usize,
    answer: *mut *mut c_char,
) -> c_int {
    let apply = |request: Request| {
        let (spec, array, _) = request.parts()?;
        // SAFETY: the package passes `len` bytes that nothing else uses.
        apply_loss(&State::get().runtime, &spec, array, unsafe {
            slice::from_raw_parts_mut(values, len)
        })
    };
    // SAFETY: the package passes a C string, and room for a pointer.
    unsafe { exchange(request, answer, apply) }
}

/// From some stored values to their extremes, and to the attributes that would give those.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_ranges(
    request: *const c_char,
    values: *const f64,
    count: usize,
    answer: *mut *mut c_char,
) -> c_int {
    // SAFETY: the package passes a C string, `count` values, and room for a pointer.
    unsafe {
        exchange(request, answer, |request: Request| {
            let (variable, values) = (request.parts()?.2, input("values", values, count)?);
            Ok(variable.extremes(values.iter().copied()).map(|it| (it, variable.ranges(it))))
        })
    }
}

impl Request {
    fn parts(self) -> Result<(Spec, Array, Variable)> {
        let spec = spec_or_default(self.spec.as_deref())?;
        let mut array = array_named(Some(&self.element), self.element_size, false, &self.chunk)?;
        let variable = variable_of(self, &array);
        array.fill = variable.fill.clone();
        Ok((spec, array, variable))
    }
}

fn answer_to(request: Request, values: Option<&[f64]>) -> Result<Answer> {
    let (runtime, is_named, is_portable) =
        (&State::get().runtime, request.is_named, request.is_portable);
    let (spec, array, variable) = request.parts()?;
    runtime.check(&spec)?;

    if !is_named && variable.is_coordinate() {
        return Ok(Answer::Coordinate);
    }
    let (pieces, mut is_wanted) = (pieces_of(&variable.shape), false);
    let read = || {
        is_wanted = values.is_none();
        Ok((pieces.clone(), values.unwrap_or_default().into()))
    };
    let compressors = CompressorsFor { runtime, array };
    Ok(match decide(&spec, &variable, is_named, &compressors, read)? {
        _ if is_wanted => {
            Answer::Sample { pieces: pieces.into_iter().map(|it| [it.start, it.count]).collect() }
        }
        Decision::Lossless => {
            Answer::Spec { spec: spec.to_string(), warning: None, provenance: None }
        }
        Decision::Lossy(fitted) => {
            let pass = Pass { spec: &spec, fitted: &fitted, is_portable, earlier: None };
            let Provenance { texts, precision, container } =
                Provenance::of(&variable, &pass, &compressors);
            let removed =
                variable.attributes.keys().filter(|it| states_precision(it)).cloned().collect();
            let container = container.map(|it| (it.name, it.texts));
            let changes =
                Changes { removed, texts, precision, container, has_ranges: variable.has_ranges() };
            Answer::Spec {
                spec: fitted.spec.to_string(),
                warning: fitted.warning,
                provenance: Some(changes.into()),
            }
        }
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
