//! What a pipeline promises about the values that come back, and whether it may be lossy at all.

use h5zwasm_format::number::Number;
use h5zwasm_format::{Element, Error, Layout, Result, with_number};

use super::plan::BoundStage;
use crate::sandbox::{Planned, Trait, Value, value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fidelity {
    Exact,
    /// Within this distance.
    Abs(f64),
    /// Within this part of each chunk's range.
    Rel(f64),
    Unbounded,
}

impl Fidelity {
    /// What a stage promises for `input`. Only the `first` sees the dataset's values.
    pub fn of(stage: &BoundStage, planned: &Planned, input: &Layout, first: bool) -> Result<Self> {
        let bounded = planned.has(Trait::ErrorBounded);
        if !bounded
            && (stage.rel.is_some()
                || stage.stable
                || stage.names_fill && !planned.has(Trait::Lossy))
        {
            return Err(Error::invalid(
                "with these options it keeps no error bound, so `rel`, `fill` and `stable` mean nothing",
            ));
        }
        if !bounded && !planned.has(Trait::Lossy) {
            return Ok(Self::Exact);
        }
        if !first {
            return Err(Error::invalid(
                "it is lossy, and would spoil the output of the stage before it; put it first",
            ));
        }
        let info = stage.compressor.info();
        if !info.view(input.clone()).element().is_number() {
            return Err(Error::invalid(format_args!(
                "it is lossy, and knows only these types: {}; use a lossless compressor",
                if info.elements.is_empty() { "none".into() } else { info.elements.join(", ") }
            )));
        }
        match (stage.rel, value::find(&stage.options, "abs")) {
            _ if !bounded => Ok(Self::Unbounded),
            (Some(rel), _) => Ok(Self::Rel(rel)),
            (None, Some(&Value::Real(abs))) if abs > 0.0 && abs.is_finite() => Ok(Self::Abs(abs)),
            _ => Err(Error::invalid("it is error-bounded, and needs a positive `abs` or `rel`")),
        }
    }
}

/// The bytes of the value that a spec's `fill` names.
pub(super) fn parse_fill(text: &str, element: Element) -> Result<Vec<u8>> {
    let bytes = with_number!(element, T => {
        T::parse(text).map(|value| value.bytes().as_ref().to_vec())
    }, else None);
    bytes.ok_or_else(|| {
        Error::invalid(format_args!("`fill={text}` is not a value of type {}", element.name()))
    })
}
