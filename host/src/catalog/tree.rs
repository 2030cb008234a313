//! A spec's whole tree, with the children that its compressors have by default.

use std::sync::Arc;

use h5zwasm_format::spec::{Argument, MAX_DEPTH, Stage};
use h5zwasm_format::{Error, Result, Spec};

use super::Loader;
use crate::sandbox::{Compressor, Domain, Info, Value};

impl Loader<'_> {
    /// The spec as it is stored: with all default children written out, with `deflate` for `gzip`,
    /// and with its metrics as text, so that no reader takes them for children that it needs.
    pub fn complete(self, spec: &Spec) -> Result<Spec> {
        complete_at(self, spec.clone(), 0, &mut 0)
    }

    /// Each compressor of the complete tree, a parent before its children.
    pub fn compressors(self, spec: &Spec) -> Result<Vec<Arc<Compressor>>> {
        self.complete(spec)?.names().iter().map(|name| self.get(name)).collect()
    }
}

fn complete_at(loader: Loader, mut spec: Spec, depth: usize, added: &mut usize) -> Result<Spec> {
    /// No stored spec could hold more.
    const MAX_ADDED: usize = 256;
    for stage in &mut spec.stages {
        if stage.name == "gzip" && loader.catalog.find("gzip").is_err() {
            stage.name = "deflate".into();
        }
        let compressor = loader.get(&stage.name)?;
        *added += add_defaults(compressor.info(), stage)?;
        quote_metrics(compressor.info(), stage)?;
        if depth > MAX_DEPTH || *added > MAX_ADDED {
            let name = &stage.name;
            return Err(Error::invalid(format_args!(
                "the default children of `{name}` have no end"
            )));
        }
        for (_, argument) in &mut stage.options {
            if let Argument::Child(child) = argument {
                *child = complete_at(loader, child.clone(), depth + 1, added)?;
            }
        }
    }
    Ok(spec)
}

/// Returns how many it has added.
fn add_defaults(info: &Info, stage: &mut Stage) -> Result<usize> {
    let before = stage.options.len();
    for option in &info.options {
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

fn quote_metrics(info: &Info, stage: &mut Stage) -> Result<()> {
    for name in info.metric_options() {
        let list = Spec { stages: stage.metrics(name)? }.to_string();
        if list.contains('"') && list.contains('\'') {
            return Err(Error::invalid("the options of metrics can't have quotes in their values"));
        }
        let given = stage.options.iter_mut().find(|(given, _)| given == name);
        given.into_iter().for_each(|(_, argument)| *argument = Argument::Word(list.clone()));
    }
    Ok(())
}
