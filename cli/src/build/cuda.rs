//! Compiling a C or C++ project's kernels to PTX, for the SDK to carry.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use h5zwasm::Result;
use h5zwasm_nvrtc::Nvrtc;

use crate::files;
use crate::output::{problem, shown};

/// The one file with kernels among these, if there is any.
pub fn source_among(paths: &[PathBuf]) -> Result<Option<PathBuf>> {
    let mut found = paths.iter().filter(|path| path.extension().is_some_and(|it| it == "cu"));
    match [found.next(), found.next()] {
        [Some(first), Some(second)] => Err(problem(format_args!(
            "a project has one .cu file, and this has {} and {}. Name the others .cuh, and include them",
            shown(first),
            shown(second)
        ))),
        [first, _] => Ok(first.cloned()),
    }
}

/// Writes the PTX into the SDK's folder, as text and as a C array. Tells whether it has changed.
pub fn compile(source: &Path, project: &Path, sdk: &Path) -> Result<bool> {
    let text = fs::read(source).map_err(files::failed("read", source))?;
    let text = String::from_utf8_lossy(&text);
    let (ours, theirs) = (sdk.join("include"), project.join("include"));
    let includes = [&ours, source.parent().unwrap_or(project), project, &theirs];
    let nvrtc = Nvrtc::find().map_err(problem)?;
    let ptx = nvrtc.compile(&shown(source), text.trim_start_matches('\u{feff}'), &includes);
    let ptx = ptx.map_err(|messages| {
        eprint!("{messages}");
        problem("compiling the kernels failed; the messages above say why")
    })?;
    files::write(&sdk.join("kernels.ptx"), &ptx)?;
    let mut array = String::new();
    for line in ptx.split_inclusive('\n') {
        line.bytes().for_each(|byte| _ = write!(array, "{byte},"));
        array.push('\n');
    }
    files::write(&sdk.join("kernels.inc"), array)
}
