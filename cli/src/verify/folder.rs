//! Verifying all files under a folder.

use std::path::Path;
use std::process::ExitCode;
use std::{fs, io};

use h5zwasm::{Result, Runtime};
use h5zwasm_platform::files::FileId;
use maud::PreEscaped;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::report::{Fault, Finding, Report, Tally};
use super::{Arguments, conclude, page, verify};
use crate::batch::{self, Batch, Listing, Outcome, Rank};
use crate::files::failed;
use crate::output::{count, problem, shown};

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { file: top, against, json, .. } = arguments;
    if arguments.worker {
        return batch::serve(|path| one(runtime, arguments, path)).map(|()| ExitCode::SUCCESS);
    }
    if arguments.report.is_some() && !Rank::from_env().is_alone() {
        return Err(problem("--report needs all files in one process, so run it without ranks"));
    }
    let mut listing = Listing::of(top)?;
    if let Some(original) = against {
        if original.is_file() {
            return Err(problem(format_args!(
                "{} is a folder, and its original is not",
                shown(top)
            )));
        }
        if FileId::of(original) == FileId::of(top) {
            return Err(problem(format_args!("{} can't be its own original", shown(top))));
        }
        listing.merge(Listing::of(original)?);
    }
    let batch = Batch::<(Tally, String)>::run(runtime, listing);
    let mut total = batch.tallies().map(|it| &it.0).fold(Tally::default(), Tally::plus);
    total.unchecked += batch.failures();
    let verdict = match (total.faults + total.unchecked, against, total.unjudged) {
        (1.., ..) => "",
        (_, None, _) => " All can be read.",
        (_, _, 0) => " Those above keep their bounds, and all else is exact.",
        _ => " Judge the errors above that weren't checked yourself. All else is in order.",
    };
    let files = count(batch.tallies().count() as u64 + batch.failures(), "file");
    let datasets = count(total.datasets, "dataset");
    let summary = format!("{}{files}, with {datasets}.{verdict}", Rank::from_env().label());
    batch.print(*json, vec![summary], json!({ "ok": total.faults + total.unchecked == 0 }))?;
    if let Some(path) = &arguments.report {
        let failures = batch.failed().map(|(path, cause)| page::failure(path, cause));
        let sections = batch.tallies().map(|it| PreEscaped(it.1.clone()));
        page::write(path, arguments, &total, failures.chain(sections))?;
    }
    conclude(top, &total)
}

/// The tally comes with the file's part of the page.
fn one(runtime: &Runtime, arguments: &Arguments, path: &Path) -> Result<Outcome<(Tally, String)>> {
    let file = arguments.file.join(path);
    let original = arguments.against.as_ref().map(|it| it.join(path)).filter(|it| it.exists());
    let differing = |cause| Report {
        findings: vec![Finding::new("/", Fault::Differs, cause)],
        ..Report::default()
    };
    let report = match &original {
        Some(_) if !file.exists() => differing("the file is missing"),
        _ if batch::is_data(original.as_ref().unwrap_or(&file))? => {
            let mut report =
                verify(runtime, &file, original.as_deref(), arguments.report.is_some())?;
            if arguments.against.is_some() && original.is_none() {
                report.findings.push(Finding::new(
                    "/",
                    Fault::Unchecked,
                    "the file has no original",
                ));
            }
            report
        }
        Some(original) if digest(original)? != digest(&file)? => {
            differing("the file has other bytes")
        }
        _ => Report::default(),
    };
    let is_worth_telling = !report.findings.is_empty() || report.has_errors();
    let lines = is_worth_telling.then(|| batch::titled(path, report.to_text(original.is_some())));
    let has_section =
        arguments.report.is_some() && (is_worth_telling || !report.entries.is_empty());
    let section = if has_section { page::section(path, &report).into() } else { String::new() };
    Outcome::new(
        arguments.json,
        lines.unwrap_or_default(),
        &report.to_json(),
        (report.tally(), section),
    )
}

fn digest(path: &Path) -> Result<Vec<u8>> {
    let read = || {
        let (mut file, mut hash) = (io::BufReader::new(fs::File::open(path)?), Sha256::new());
        while let bytes @ [_, ..] = io::BufRead::fill_buf(&mut file)? {
            let len = bytes.len();
            hash.update(bytes);
            io::BufRead::consume(&mut file, len);
        }
        Ok(hash.finalize().to_vec())
    };
    read().map_err(failed("read", path))
}
