//! Repacking all files under a folder into another.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use h5zwasm::{Result, Runtime};
use h5zwasm_platform::files::create_folder_as_private_as;
use h5zwasm_platform::paths;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::job::{Company, Job};
use super::relinking::Names;
use super::report::{Report, SMALL_CHUNKS};
use super::request::Request;
use super::staging::Staged;
use super::{Arguments, places};
use crate::batch::{self, Batch, Listing, Outcome, Rank};
use crate::files::failed;
use crate::linked;
use crate::output::{self, count, problem, shown};
use crate::standing::Standings;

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

/// What the NeXus masters say that a worker has come across so far.
#[derive(Default)]
struct Masters {
    standings: Standings,
    searched: HashSet<PathBuf>,
}

impl Masters {
    /// Looks beside a file and in the folders above it. It goes by names, since otherwise each
    /// worker would have to open all files.
    fn add_above(&mut self, top: &Path, path: &Path, globs: &[&str]) {
        let folders = path.ancestors().skip(1).filter(|it| self.searched.insert(it.into()));
        for entry in folders.flat_map(|it| top.join(it).read_dir()).flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().to_lowercase());
            if (name.contains("master")
                || [".nx", ".nxs", ".nx5"].iter().any(|it| name.ends_with(it)))
                && linked::is_master(&path)
            {
                self.standings.add(&linked::members(&path), globs, false);
            }
        }
    }
}

pub fn run(runtime: &Runtime, request: &Request, arguments: &Arguments) -> Result<()> {
    let Arguments { input, output, json, .. } = arguments;
    if arguments.worker {
        let mut masters = Masters::default();
        return batch::serve(|path| one(runtime, request, arguments, &mut masters, path));
    }
    let listing = Listing::of(input)?;
    check_output(input, &listing, output)?;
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
    request.note_use(|rule| batch.tallies().any(|it| !it.unused.contains(rule)));
    // Only a run that has seen all files can tell that a rule is a slip.
    if Rank::from_env().is_alone() && files(Action::Skipped) + batch.failures() == 0 {
        let remedy = |error| problem(format_args!("{error}. Mend it, and run again with --force"));
        request.check_used().map_err(remedy)?;
    }
    if files(Action::Repacked) > 0 {
        request.warn_of_unused();
    }
    batch.check("repacked", input)
}

/// No part of the input may lie in the output, or the other way round, even through links.
fn check_output(input: &Path, listing: &Listing, output: &Path) -> Result<()> {
    let absolute = std::path::absolute(output).map_err(failed("write", output))?;
    let existing = absolute.ancestors().find_map(|it| paths::real(it).ok()).unwrap_or_default();
    let parts = listing.folders.iter().chain(listing.files.iter().map(|it| &it.path));
    let mut parts = parts.filter_map(|it| paths::real(&input.join(it)).ok());
    let is_there = output.exists();
    let cause = match is_there && !output.is_dir() {
        true => "is no folder, and the input is one",
        _ if parts.any(|it| existing.starts_with(&it) || is_there && it.starts_with(&existing)) => {
            "overlaps the input, which is never changed; name a folder beside that"
        }
        _ => return Ok(()),
    };
    Err(problem(format_args!("{} {cause}", shown(output))))
}

/// A copy gets its name only once it is complete, and then has its input's time.
fn is_copy_of(new: &fs::Metadata, old: &fs::Metadata) -> bool {
    let (Ok(new), Ok(old)) = (new.modified(), old.modified()) else { return false };
    // Some file systems keep only whole seconds, or even ones.
    let is_coarse = new.duration_since(UNIX_EPOCH).is_ok_and(|it| it.subsec_nanos() == 0);
    let slack = if is_coarse { Duration::from_secs(2) } else { Duration::from_millis(10) };
    new.max(old).duration_since(new.min(old)).is_ok_and(|gap| gap < slack)
}

fn one(
    runtime: &Runtime,
    request: &Request,
    arguments: &Arguments,
    masters: &mut Masters,
    path: &Path,
) -> Result<Outcome<Tally>> {
    let (input, output) = (&arguments.input.join(path), &arguments.output.join(path));
    let old = fs::metadata(input).map_err(failed("read", input))?;
    // This refuses an output that is the input, or is no file.
    places::check_output(input, output, true)?;
    let whole = |output_bytes| Report { input_bytes: old.len(), output_bytes, ..Report::default() };
    let (action, report) = match fs::metadata(output).ok().filter(|_| !arguments.force) {
        Some(new) if is_copy_of(&new, &old) => (Action::Skipped, whole(new.len())),
        Some(_) => {
            let output = shown(output);
            return Err(problem(format_args!(
                "{output} was not made from it as it is now; remove that, or use --force"
            )));
        }
        None if batch::is_data(input)? => {
            masters.add_above(&arguments.input, path, &request.globs());
            let standing = masters.standings.of(input);
            let (names, company) =
                (&Names::under(&arguments.input, path)?, Company::Folder(&arguments.input));
            (
                Action::Repacked,
                Job { runtime, request, arguments, input, output, names, standing, company }
                    .run()?,
            )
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
    staged.file().set_modified(model.modified()?)?;
    staged.publish(replace).map(|()| len)
}
