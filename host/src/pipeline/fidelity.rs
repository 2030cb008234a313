//! What a pipeline promises about the values that come back, and whether it may be lossy at all.

use h5zwasm_format::tolerance::Tolerance;
use h5zwasm_format::{Error, Layout, Result};

use super::plan::BoundStage;
use crate::sandbox::{Planned, Trait};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fidelity {
    Exact,
    /// Each value stays within its tolerance.
    Within(Tolerance),
    /// Within this part of each chunk's range.
    Rel(f64),
    Unbounded,
}

impl Fidelity {
    /// What a stage promises for `input`. Only the `first` sees the dataset's values.
    pub fn of(stage: &BoundStage, planned: &Planned, input: &Layout, first: bool) -> Result<Self> {
        let bounded = planned.has(Trait::ErrorBounded);
        let (asked, is_lossy) = (&stage.asked, bounded || planned.has(Trait::Lossy));
        if !bounded && (asked.rel.is_some() || asked.relative.is_some() || asked.stable) {
            return Err(Error::invalid(
                "with these options it keeps no error bound, so `rel`, `pw_rel`, `digits` and `stable` mean nothing",
            ));
        }
        if !is_lossy && asked.needs_loss {
            return Err(Error::invalid(
                "with these options it loses nothing, so `fill` and `threshold` mean nothing",
            ));
        }
        if !is_lossy {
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
        match (asked.rel, stage.abs, asked.relative) {
            _ if !bounded => Ok(Self::Unbounded),
            (Some(rel), ..) => Ok(Self::Rel(rel)),
            (None, abs, relative) if relative.is_some() || abs.is_some_and(|abs| abs > 0.0) => {
                Ok(Self::Within(Tolerance { abs: abs.unwrap_or(0.0).max(0.0), relative }))
            }
            _ => Err(Error::invalid("it is error-bounded, and needs a positive `abs` or `rel`")),
        }
    }
}
