//! Whether HDF5 finds the filter, and still finds the other plugins.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use h5zwasm_platform::names::{FILTER, OLDEST_SYSTEM, PATH_SEPARATOR};
use h5zwasm_platform::paths::{for_plugin_search, hdf5_plugin_folder};

use super::Level::{self, Fault, Note};
use super::loading::try_library;
use super::{Finding, SET_UP, Situation};
use crate::folders::{self, has_libraries, is_same, listed};
use crate::output::shown;

const VARIABLE: &str = "HDF5_PLUGIN_PATH";

/// The folders that HDF5 searches, in order.
fn search_path() -> Vec<PathBuf> {
    if env::var_os(VARIABLE).is_some() { listed(VARIABLE) } else { folders::implicit() }
}

/// The first of them that has the filter.
pub fn on_search_path() -> Option<PathBuf> {
    search_path().into_iter().find(|folder| folder.join(FILTER).is_file())
}

pub fn check(situation: &Situation) -> Vec<Finding> {
    let found = on_search_path();
    let mut findings = vec![found.as_deref().map_or_else(|| not_found(situation), loading)];
    if env::var_os("HDF5_PLUGIN_PRELOAD").is_some_and(|value| value == "::") {
        let finding = Fault.says("HDF5_PLUGIN_PRELOAD is \"::\", so HDF5 loads no plugin at all");
        findings.push(finding.remedy("Run: unset HDF5_PLUGIN_PRELOAD"));
    }
    let mut is_before = found.is_some();
    for folder in listed(VARIABLE) {
        is_before &= Some(&folder) != found.as_ref();
        findings.extend(entry(&folder, is_before));
    }
    if let (Some(found), Some(own)) = (&found, situation.own)
        && !is_same(&found.join(FILTER), &own.join(FILTER))
    {
        let text = format!("that is another install than this command's, in {}", shown(own));
        findings.push(Note.says(text).remedy(format!("To use this one instead: {SET_UP}")));
    }
    findings.extend(hidden());
    findings
}

fn not_found(situation: &Situation) -> Finding {
    if !situation.own.is_some_and(|own| own.join(FILTER).is_file()) {
        let text = format!("there is no plugin/{FILTER} beside this command's folder");
        return Fault
            .says(text)
            .remedy("Install again, and link to the command instead of copying it");
    }
    let cause = match env::var_os(VARIABLE) {
        None => format!("{VARIABLE} is not set, or not exported"),
        Some(_) => format!("no folder of {VARIABLE} has {FILTER}"),
    };
    let text = format!("{cause}, so only Python with `import h5zwasm` finds the filter");
    Fault.says(text).remedy(SET_UP)
}

fn loading(folder: &Path) -> Finding {
    let library = folder.join(FILTER);
    let cause = match try_library(&library, &[], ["H5PLget_plugin_info"]) {
        Ok([true]) => return Level::Ok.says(format!("HDF5 finds {}", shown(&library))),
        Ok([false]) => "it is no HDF5 plugin".into(),
        Err(cause) => cause,
    };
    // HDF5 passes over such a file in silence.
    let remedy =
        format!("Install again, on a file system that lets programs run. It needs {OLDEST_SYSTEM}");
    Fault.says(format!("{} can't be loaded: {cause}", shown(&library))).remedy(remedy)
}

/// What is wrong with one entry of the search path, which may come before the filter's.
fn entry(folder: &Path, is_before: bool) -> Option<Finding> {
    let name = format!("{} on {VARIABLE}", shown(folder));
    let Err(error) = fs::read_dir(folder) else {
        match for_plugin_search(folder) {
            Some(plain) if plain == folder => {}
            plain => {
                let text =
                    format!("{name} has letters beyond ASCII, which HDF5's search may not read");
                return Some(
                    Note.says(text)
                        .remedy(plain.map_or("Install it in another folder", |_| SET_UP)),
                );
            }
        }
        let text = format!("{name} is relative, so it is lost in another working folder");
        return folder.is_relative().then(|| Note.says(text).remedy("Give its whole path"));
    };
    if !is_before && folder == hdf5_plugin_folder() {
        return None;
    }
    let (cause, remedy) = why_unreadable(folder, &error);
    Some(match is_before {
        true => Fault.says(format!("{name} {cause}, and older HDF5s end their search there")),
        false => Note.says(format!("{name} {cause}")),
    })
    .map(|finding| finding.remedy(remedy))
}

/// The cause and the remedy, for a folder on a search path.
pub fn why_unreadable(folder: &Path, error: &io::Error) -> (String, String) {
    let (text, separate) =
        (folder.to_string_lossy(), format!("Put `{PATH_SEPARATOR}` between folders"));
    // On Windows a colon belongs behind the letter of a drive.
    let has_list = text.contains([';', ',']) || text.rfind(':').is_some_and(|at| at > 1);
    let (cause, remedy) = if folder.is_file() {
        ("is a file".into(), "Name its folder instead")
    } else if text.starts_with(['~', '$']) {
        ("was not expanded by the shell".into(), "Give its whole path")
    } else if has_list {
        ("doesn't exist".into(), &*separate)
    } else if error.kind() == io::ErrorKind::NotFound {
        ("doesn't exist".into(), "Correct it, or take it out")
    } else {
        (format!("can't be read: {error}"), "Correct it, or take it out")
    };
    (cause, remedy.into())
}

/// The plugins that programs lose because the variable is set.
fn hidden() -> Vec<Finding> {
    let searched = search_path();
    let is_hidden =
        |folder: &PathBuf| has_libraries(folder) && !searched.iter().any(|it| is_same(it, folder));
    let finding = |folder: PathBuf| {
        Note.says(format!("{VARIABLE} hides the plugins in {}", shown(&folder))).remedy(SET_UP)
    };
    folders::implicit().into_iter().filter(is_hidden).map(finding).collect()
}
