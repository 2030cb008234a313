//! `h5zwasm doctor --self-test`: whether the filter's library gives the right bytes on this machine.
//!
//! Each step runs in a child, since a port that is wrong may well crash.
#![allow(unsafe_code, reason = "this calls the filter's library, as HDF5 would")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs, mem, thread};

use clap::ValueEnum;
use h5zwasm::Result;
use h5zwasm_format::embedded::hash_of;
use h5zwasm_platform::library::Library;
use h5zwasm_platform::names::FILTER;

use super::Level::{self, Fault};
use super::loading::output_of;
use super::{Finding, Situation};
use crate::hdf5::{self, Dataset, File, Node, Tree};
use crate::output::{print, problem};
use crate::tiling::Hyperslab;

/// From tools/references.py, on x86-64 Linux.
const REFERENCES: &[u8] = include_bytes!("references.h5");
/// Far less than a guest needs, so that it must get a stack of ours.
const SMALL_STACK: usize = 256 << 10;
const REMEDY: &str = "Don't write data with this install. If the compressors are the ones that came \
                      with it, please report this, with your system and CPU";

#[derive(Clone, Copy, ValueEnum)]
pub enum Step {
    Chunks,
    Traps,
}

pub fn chunks(situation: &Situation) -> Vec<Finding> {
    in_child(situation, "chunks")
}

pub fn traps(situation: &Situation) -> Vec<Finding> {
    in_child(situation, "traps")
}

fn in_child(situation: &Situation, step: &str) -> Vec<Finding> {
    let Some(library) = situation.plugins.as_ref().map(|folder| folder.join(FILTER)) else {
        return vec![Fault.says(format!("there is no {FILTER} to test"))];
    };
    let output = env::current_exe().map_err(|error| error.to_string()).and_then(|program| {
        output_of(Command::new(program).args(["doctor", "--step", step, "--load"]).arg(library))
    });
    let finding = |line: &str| match line.split_once(' ') {
        Some(("ok", text)) => Level::Ok.says(text),
        _ => Fault.says(line).remedy(REMEDY),
    };
    output
        .unwrap_or_else(|cause| format!("the test has failed: {cause}"))
        .lines()
        .map(finding)
        .collect()
}

/// The child's side. It prints a line for each result, of which the good ones start with `ok`.
pub fn run(step: Step, library: &Path) -> Result<ExitCode> {
    let library = Library::load(library).map_err(problem)?;
    let lines = match step {
        Step::Chunks => try_chunks(&library)?,
        Step::Traps => vec![try_traps(&library)?],
    };
    print(lines).map(|()| ExitCode::SUCCESS)
}

/// # Safety
///
/// The function of this name must take no arguments, and return a `T`.
unsafe fn function<T>(library: &Library, name: &CStr) -> Result<extern "C" fn() -> T> {
    let missing = || problem(format_args!("{FILTER} is of another version than this command"));
    let address = library.linked_symbol(name).ok_or_else(missing)?.as_ptr();
    // SAFETY: the caller promises this.
    Ok(unsafe { mem::transmute::<*mut c_void, extern "C" fn() -> T>(address) })
}

fn try_traps(library: &Library) -> Result<String> {
    // SAFETY: the library defines them so.
    let (provoke, last_error) = unsafe {
        (
            function::<c_int>(library, c"h5zwasm_private_provoke_traps")?,
            function::<*const c_char>(library, c"h5zwasm_last_error")?,
        )
    };
    let attempt = move || match provoke() {
        0 => Ok(()),
        // SAFETY: after a failure, this thread's last error is a C string.
        _ => Err(problem(unsafe { CStr::from_ptr(last_error()) }.to_string_lossy())),
    };
    attempt()?;
    let other = thread::Builder::new().stack_size(SMALL_STACK).spawn(attempt).map_err(problem)?;
    other.join().expect("it doesn't panic")?;
    Ok("ok guests that trap, overflow their stack or loop are stopped, on any thread".into())
}

fn try_chunks(library: &Library) -> Result<Vec<String>> {
    // SAFETY: every HDF5 plugin defines it so.
    hdf5::use_filter(unsafe { function(library, c"H5PLget_plugin_info") }?());
    let folder = tempfile::tempdir().map_err(problem)?;
    let [old, new] = ["references.h5", "new.h5"].map(|name| folder.path().join(name));
    fs::write(&old, REFERENCES).map_err(problem)?;
    let references = File::open(&old)?;
    let (scratch, tree) = (File::create_like(&new, &references)?, Tree::of(&references)?);

    let is_case = |node: &&Node| !node.path().starts_with("/sources/");
    let (cases, mut lines) = (Vec::from_iter(tree.data().filter(is_case)), Vec::new());
    for node in &cases {
        if let Err(error) = try_case(&references, node, &scratch) {
            lines.push(format!("{}: {error}", &node.path()[1..]));
        }
    }
    if lines.is_empty() {
        let count = cases.len();
        lines.push(format!(
            "ok {count} reference chunks are read, and written again, byte for byte"
        ));
    }
    Ok(lines)
}

/// Reads a dataset of one chunk, and writes its source with the same filter.
fn try_case(references: &File, node: &Node, scratch: &File) -> Result<()> {
    let reference = references.dataset_at(node.address)?;
    let noted = |name| reference.object.attribute(name)?.texts().map(|texts| texts.concat());
    let whole = Hyperslab::whole(&reference.shape);
    if hash_of(reference.values(&whole)?.as_bytes()) != noted(c"sha256")? {
        return Err(problem("it reads as other values"));
    }
    let source = Dataset::new(references.object(noted(c"source")?)?)?;
    let list = reference.list.with_filters(&reference.shape, &reference.filters)?;
    let written = Dataset::new(reference.create_like(scratch, &reference.datatype, &list)?)?;
    written.set_values(&whole, &source.values(&whole)?)?;
    written.flush()?;
    let stored =
        |it: &Dataset| it.read_chunk(&whole.start).map(|(bytes, mask)| (bytes.to_vec(), mask));
    if stored(&written)? != stored(&reference)? {
        return Err(problem("it is written as other bytes"));
    }
    Ok(())
}
