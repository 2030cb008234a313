//! Checking where the new file is to go.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::path::Path;

use h5zwasm::{Result, log};
use h5zwasm_platform::files::{FileId, is_in_use};
use h5zwasm_platform::paths;

use crate::output::{problem, shown};

fn is_same(a: &Path, b: &Path) -> bool {
    FileId::of(a).is_some_and(|it| Some(it) == FileId::of(b))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn check_output(input: &Path, output: &Path, replace: bool) -> Result<()> {
    let cause = match output.symlink_metadata() {
        _ if output.is_dir() || paths::ends_with_separator(output) => "is a folder; name a file",
        Err(_) => return Ok(()),
        Ok(_) if is_same(input, output) => "is the input, which is never changed",
        Ok(it) if !it.is_file() && !it.is_symlink() => "is not a regular file",
        Ok(_) if !replace => "exists; --force replaces it",
        Ok(_) if is_in_use(output) => "is open in another program; close it there",
        Ok(_) => return Ok(()),
    };
    Err(problem(format_args!("{} {cause}", shown(output))))
}

/// `names` are those of the files that hold parts of the input. HDF5 looks for them beside it.
/// All files under the folder `top` are being copied too.
pub fn check_other_files(
    input: &Path,
    output: &Path,
    names: &BTreeSet<CString>,
    top: Option<&Path>,
) -> Result<()> {
    let (old, new) = (folder_of(input), folder_of(output));
    let names: Vec<_> = names.iter().map(|name| paths::from_bytes(name.as_bytes())).collect();
    let beside = |folder: &Path, name: &Path| {
        let near = folder.join(name);
        if near.exists() { near } else { folder.join(name.file_name().unwrap_or_default()) }
    };
    if names.iter().any(|name| is_same(&beside(old, name), output) || is_same(name, output)) {
        let (input, output) = (shown(input), shown(output));
        return Err(problem(format_args!(
            "{input} refers to {output}, which therefore can't be replaced"
        )));
    }
    if let Some(name) = names.iter().find(|it| top.is_some() && it.is_absolute() && it.is_file()) {
        let (output, name) = (shown(output), shown(name));
        let message = format_args!("{output} refers to {name} by its full path, so not to a copy");
        log::warn_once(&name, message);
    }
    let is_copied = |name: &Path| {
        let depth = top.and_then(|top| old.strip_prefix(top).ok()).map(|it| it.iter().count());
        depth.is_some_and(|depth| name.iter().filter(|it| *it == "..").count() <= depth)
    };
    if let Some(name) = names.iter().find(|name| {
        !is_copied(name) && beside(old, name).is_file() && !beside(new, name).is_file()
    }) {
        let (output, name) = (shown(output), shown(name));
        log::warn_once(
            &name,
            format_args!("{output} refers to other files, and {name} is not beside it"),
        );
    }
    if names.iter().any(|name| is_same(&beside(old, name), input)) {
        let (input, output) = (shown(input), shown(output));
        log::warn_once(
            &input,
            format_args!("{output} still refers to {input} by that name, as the input does"),
        );
    }
    Ok(())
}
