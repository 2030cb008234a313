//! The attributes by which a lossy copy tells what it has lost.

use std::ffi::CStr;
use std::iter;

use h5zwasm::{Result, Runtime};
use h5zwasm_conventions::{is_extended_history, states_precision};

use crate::conventions;
use crate::filtering::Filtering;
use crate::hdf5::{Dataset, Kind, Object};

/// An attribute may have fewer digits than the values that it speaks of.
const ROUNDING: f64 = 1e-6;

/// A dataset's filters, with the loss that its attributes state and its original's don't.
pub fn filtering_since(runtime: &Runtime, new: &Dataset, old: &Dataset) -> Result<Filtering> {
    let specs = conventions::variable(new)?.stated_since(&conventions::variable(old)?);
    Ok(Filtering::of(runtime, new).with_stated(runtime, new, specs))
}

/// Whether this attribute is missing or differs only for that reason.
pub fn explains(old: &Object, new: &Object, name: &CStr) -> Result<bool> {
    if new.kind()? == Kind::Group {
        return Ok(name == c"history" && new.has_attribute(name)? && has_our_line(old, new)?);
    }
    let (Ok(old), Ok(new)) = (Dataset::new(old.share()?), Dataset::new(new.share()?)) else {
        return Ok(false);
    };
    let (text, variable) = (name.to_string_lossy(), conventions::variable(&new)?);
    if variable.stated_since(&conventions::variable(&old)?).is_empty() {
        return Ok(false);
    }
    if states_precision(&text) {
        return Ok(true);
    }
    let is_near = |(text, right): (&String, &f64)| {
        text.parse().is_ok_and(|it: f64| (it - right).abs() <= ROUNDING * right.abs())
    };
    // Values that can't be read are reported as such.
    let ranges = conventions::ranges(&new).unwrap_or_default();
    let right = ranges.iter().find(|(name, _)| *name == text);
    Ok(right
        .is_some_and(|(name, right)| iter::zip(&variable.attributes[*name], right).all(is_near)))
}

fn has_our_line(old: &Object, new: &Object) -> Result<bool> {
    let [old, new] = [old, new].map(|it| it.attribute(c"history")?.strings());
    let [old, new] = [old?, new?].map(|strings| strings.concat());
    Ok(is_extended_history(&old, &new))
}
