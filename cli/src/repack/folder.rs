//! Repacking all files under a folder into another.

use std::collections::BTreeSet;
use std::path::Path;
use std::{fs, io};

use h5zwasm::{Result, Runtime, log};
use h5zwasm_platform::files::create_folder_as_private_as;
use h5zwasm_platform::paths;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::report::{Report, SMALL_CHUNKS};
use super::request::Request;
use super::staging::Staged;
use super::{Arguments, places, repack};
use crate::batch::{self, Batch, Listing, Outcome, Rank};
use crate::files::failed;
use crate::output::{self, count, problem, shown};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Repacked,
    /// It is neither HDF5 nor netCDF.
    Copied,
    /// An earlier run has done it.
    Skipped,
}

#[derive(Serialize, Deserialize)]
struct Tally {
    action: Action,
    bytes: [u64; 2],
    has_small_chunks: bool,
    /// The rules that this worker has had no use for so far.
    unused: BTreeSet<String>,
}

#[derive(Serialize)]
struct JsonFile<'a> {
    action: Action,
    #[serde(flatten)]
    report: &'a Report,
}

pub fn run(runtime: &Runtime, request: &Request, arguments: &Arguments) -> Result<()> {
    let Arguments { input, output, json, .. } = arguments;
    if arguments.worker {
        return batch::serve(|path| one(runtime, request, arguments, path));
    }
    check_output(input, output)?;
    let listing = Listing::of(input, Some(output))?;
    for folder in &listing.folders {
        let (old, new) = (input.join(folder), output.join(folder));
        let model = fs::metadata(&old).map_err(failed("read", &old))?;
        create_folder_as_private_as(&new, &model).map_err(failed("make", &new))?;
    }
    let batch = Batch::<Tally>::run(runtime, listing);

    let files = |action| batch.tallies().filter(|it| it.action == action).count() as u64;
    let [before, after] = [0, 1].map(|side| batch.tallies().map(|it| it.bytes[side]).sum());
    let mut summary = vec![format!(
        "{}{} became {}. Of {}, {} repacked, {} copied, {} failed.",
        Rank::from_env().label(),
        output::size(before),
        output::size(after),
        count(batch.tallies().count() as u64 + batch.failures(), "file"),
        files(Action::Repacked),
        files(Action::Copied),
        batch.failures()
    )];
    if let skipped @ 1.. = files(Action::Skipped) {
        summary.push(format!(
            "Left as an earlier run has made them, whatever its options were: {skipped}. --force \
             does them again."
        ));
    }
    summary.extend(batch.tallies().any(|it| it.has_small_chunks).then(|| SMALL_CHUNKS.into()));
    batch.print(*json, summary, json!({ "input_bytes": before, "output_bytes": after }))?;
    batch.check("repacked", input)?;

    // Only a run that has seen all files can tell.
    if Rank::from_env().is_alone() && files(Action::Skipped) == 0 {
        let is_unused = |rule: &String| batch.tallies().all(|it| it.unused.contains(rule));
        for rule in request.unused().into_iter().filter(is_unused) {
            log::warn_once(&rule, format_args!("{rule} has applied to no dataset in any file"));
        }
    }
    Ok(())
}

fn check_output(input: &Path, output: &Path) -> Result<()> {
    let cause = match (paths::real(input), paths::real(output)) {
        _ if output.exists() && !output.is_dir() => "is no folder, and the input is one",
        (Ok(input), Ok(output)) if input.starts_with(&output) => {
            "holds the input, which is never changed"
        }
        _ => return Ok(()),
    };
    Err(problem(format_args!("{} {cause}", shown(output))))
}

fn one(
    runtime: &Runtime,
    request: &Request,
    arguments: &Arguments,
    path: &Path,
) -> Result<Outcome<Tally>> {
    let (input, output) = (&arguments.input.join(path), &arguments.output.join(path));
    let old = fs::metadata(input).map_err(failed("read", input))?;
    // This refuses an output that is the input, or is no file.
    places::check_output(input, output, true)?;
    let whole = |output_bytes| Report { input_bytes: old.len(), output_bytes, ..Report::default() };
    let (action, report) = match fs::metadata(output).ok().filter(|_| !arguments.force) {
        // A copy gets its name only once it is complete.
        Some(new) if new.modified().ok() >= old.modified().ok() => {
            (Action::Skipped, whole(new.len()))
        }
        Some(_) => return Err(problem("it is newer than its copy; --force replaces that")),
        None if batch::is_data(input)? => {
            (Action::Repacked, repack(runtime, request, arguments, [input, output])?)
        }
        None => {
            let copied = copy(input, output, &old, arguments.force);
            (Action::Copied, whole(copied.map_err(failed("copy", input))?))
        }
    };
    let tally = Tally {
        action,
        bytes: [report.input_bytes, report.output_bytes],
        has_small_chunks: report.has_small_chunks,
        unused: request.unused().into_iter().collect(),
    };
    let line =
        (action == Action::Repacked).then(|| format!("{}: {}", shown(path), report.summary()));
    Outcome::new(
        arguments.json,
        line.into_iter().collect(),
        &JsonFile { action, report: &report },
        tally,
    )
}

fn copy(input: &Path, output: &Path, model: &fs::Metadata, replace: bool) -> io::Result<u64> {
    let staged = Staged::beside(output, model)?;
    let len = io::copy(&mut fs::File::open(input)?, &mut staged.file())?;
    staged.publish(replace).map(|()| len)
}
