//! A spec's whole tree, with the children that its compressors have by default.

use std::sync::Arc;

use h5zwasm_format::spec::{Argument, MAX_DEPTH, Stage};
use h5zwasm_format::{Error, Result, Spec};

use crate::Runtime;
use crate::info::Domain;
use crate::pool::Share;
use crate::sandbox::Compressor;
use crate::sandbox::wit::Value;

/// The spec with all default children written out.
pub(crate) fn complete(runtime: &Runtime, spec: &Spec) -> Result<Spec> {
    complete_at(runtime, spec.clone(), 0, &mut 0)
}

/// Each compressor of the complete tree, a parent before its children.
pub(crate) fn compressors(runtime: &Runtime, spec: &Spec) -> Result<Vec<Arc<Compressor>>> {
    complete(runtime, spec)?.names().iter().map(|name| runtime.0.catalog.get(name)).collect()
}

/// Whether this thread may come to lead a group in this tree, and so must do that work itself.
pub(super) fn is_collective(runtime: &Runtime, share: &Share, spec: &Spec) -> bool {
    share.can_lead()
        && compressors(runtime, spec).is_ok_and(|all| all.iter().any(|it| it.uses_ranks()))
}

fn complete_at(runtime: &Runtime, mut spec: Spec, depth: usize, added: &mut usize) -> Result<Spec> {
    /// No stored spec could hold more.
    const MAX_ADDED: usize = 256;
    for stage in &mut spec.stages {
        *added += add_defaults(runtime, stage)?;
        if depth > MAX_DEPTH || *added > MAX_ADDED {
            let name = &stage.name;
            return Err(Error::invalid(format_args!(
                "the default children of `{name}` have no end"
            )));
        }
        for (_, argument) in &mut stage.options {
            if let Argument::Child(child) = argument {
                *child = complete_at(runtime, child.clone(), depth + 1, added)?;
            }
        }
    }
    Ok(spec)
}

/// Returns how many it has added.
fn add_defaults(runtime: &Runtime, stage: &mut Stage) -> Result<usize> {
    let (compressor, before) = (runtime.0.catalog.get(&stage.name)?, stage.options.len());
    for option in &compressor.info().options {
        if let (Domain::Pipeline, Some(Value::Text(text))) = (&option.domain, &option.default)
            && stage.options.iter().all(|(name, _)| *name != option.name)
        {
            let blame =
                |error: Error| error.within(format_args!("a default child of `{}`", stage.name));
            let child = text.parse().map_err(blame)?;
            stage.set(&option.name, Argument::Child(child));
        }
    }
    Ok(stage.options.len() - before)
}
