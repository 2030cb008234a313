//! Whether the filter finds its compressors, and those that a file needs.

use std::collections::BTreeMap;
use std::fs;

use h5zwasm::{Installed, Result, Runtime, Settings};
use h5zwasm_hdf5::FILTER_ID;
use h5zwasm_platform::names::FILTER;
use h5zwasm_platform::paths;

use super::Level::{self, Fault, Note};
use super::filter::why_unreadable;
use super::{Finding, SET_UP, Situation};
use crate::filtering::Filtering;
use crate::folders::{is_same, listed};
use crate::hdf5::{File, Tree};
use crate::output::{count, shown};

/// The runtime that other programs get. Their filter may be another install's.
fn theirs(situation: &Situation) -> Runtime {
    match (&situation.plugins, situation.own) {
        (Some(plugins), Some(own)) if is_same(plugins, own) => situation.runtime.clone(),
        (plugins, _) => {
            // The filter looks beside its own file, not beside a link to it.
            let library = plugins.as_ref().and_then(|it| paths::real(&it.join(FILTER)).ok());
            Runtime::new(Settings::of_install(library.and_then(|it| Some(it.parent()?.into()))))
        }
    }
}

pub fn check(situation: &Situation) -> Vec<Finding> {
    let runtime = theirs(situation);
    let installed = runtime.installed();
    let usable = installed.iter().filter(|it| it.is_compressor() && it.info.is_ok());
    let names: Vec<_> = usable.map(|it| &*it.name).collect();
    let mut findings = vec![match names.is_empty() {
        true => Fault
            .says("there are none beside the filter, or on H5ZWASM_PATH")
            .remedy(format!("Keep the .wasm files in the folder of {FILTER}")),
        false => Level::Ok.says(names.join(", ")),
    }];
    findings.extend(installed.iter().filter_map(trouble));
    for folder in listed("H5ZWASM_PATH") {
        if let Err(error) = fs::read_dir(&folder) {
            let (cause, remedy) = why_unreadable(&folder, &error);
            let text = format!("{} on H5ZWASM_PATH {cause}", shown(&folder));
            findings.push(Fault.says(text).remedy(remedy));
        }
    }
    // The wheel's launcher has added these to H5ZWASM_PATH.
    findings.extend(listed("H5ZWASM_PYTHON_ONLY").iter().map(|folder| {
        let text = format!("only Python and this command find those in {}", shown(folder));
        Note.says(text).remedy(SET_UP)
    }));
    findings
}

fn trouble(Installed { path, shadows, info, .. }: &Installed) -> Option<Finding> {
    if let Err(error) = info {
        let text = match error.to_string() {
            text if text.contains(&*path.to_string_lossy()) => text,
            text => format!("{}: {text}", shown(path)),
        };
        return Some(Fault.says(text).remedy("Replace that file, or remove it"));
    }
    let hidden = shadows.iter().find(|other| fs::read(other).ok() != fs::read(path).ok())?;
    Some(Note.says(format!("{} hides another build, {}", shown(path), shown(hidden))))
}

pub fn check_file(situation: &Situation) -> Vec<Finding> {
    let Some(file) = &situation.file else { return Vec::new() };
    needs(&theirs(situation), file).unwrap_or_else(|error| vec![Fault.says(error.to_string())])
}

fn needs(runtime: &Runtime, file: &File) -> Result<Vec<Finding>> {
    let (mut missing, mut ours) = (BTreeMap::new(), 0);
    for node in Tree::of(file)?.datasets() {
        let dataset = file.dataset_at(node.address).map_err(|it| it.within(node.path()))?;
        ours += u64::from(dataset.filters.iter().any(|it| it.id == FILTER_ID));
        for what in Filtering::of(runtime, &dataset).missing {
            missing.entry(what).or_insert_with(|| node.path().to_owned());
        }
    }
    if missing.is_empty() {
        let text = format!("nothing is missing; h5zwasm compresses {}", count(ours, "dataset"));
        return Ok(vec![Level::Ok.says(text)]);
    }
    let carried = file.with_carrier(|carrier| carrier.list())?;
    let finding = |(what, path): (String, String)| {
        if !carried.iter().any(|it| format!("{}.wasm", it.name) == what) {
            let remedy = "Ask the file's author for it. `h5zwasm install` adds a .wasm file";
            return Fault.says(format!("{path} needs {what}")).remedy(remedy);
        }
        let text = format!("{path} needs {what}, which the file carries");
        match h5zwasm_hdf5::embedded::is_allowed() {
            true => Level::Ok.says(format!("{text}, and H5ZWASM_EMBEDDED lets it run")),
            false => {
                Fault.says(text).remedy("Set H5ZWASM_EMBEDDED=allow, or use `h5zwasm extract`")
            }
        }
    };
    Ok(missing.into_iter().map(finding).collect())
}
