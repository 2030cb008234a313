//! Inspecting all HDF5 and netCDF files under a folder.

use std::path::Path;

use h5zwasm::{Result, Runtime};
use serde_json::json;

use super::{Arguments, Report, json::JsonReport};
use crate::batch::{self, Batch, Listing, Outcome, Rank};
use crate::output::{self, count};

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let top = &arguments.file;
    if arguments.worker {
        return batch::serve(|path| one(runtime, arguments, path));
    }
    let mut listing = Listing::of(top)?;
    listing.files.retain(|it| batch::is_data(&top.join(&it.path)).unwrap_or(true));
    let batch = Batch::<[u64; 2]>::run(runtime, listing);
    let [bytes, stored] =
        [0, 1].map(|at| batch.tallies().map(|it| it[at]).fold(0, u64::saturating_add));
    let summary = format!(
        "{}In {}: {} stored in {}, ratio {}",
        Rank::from_env().label(),
        count(batch.tallies().count() as u64, "file"),
        output::size(bytes),
        output::size(stored),
        output::ratio(bytes, stored)
    );
    batch.print(
        arguments.json,
        vec![summary],
        json!({ "bytes": bytes, "stored_bytes": stored }),
    )?;
    batch.check("read", top)
}

fn one(runtime: &Runtime, arguments: &Arguments, path: &Path) -> Result<Outcome<[u64; 2]>> {
    let file = arguments.file.join(path);
    let report = Report::read(runtime, &file, arguments.chunks)?;
    report.check(&file)?;
    let lines = batch::titled(path, report.to_text());
    Outcome::new(arguments.json, lines, &JsonReport::of(&report), report.totals())
}
