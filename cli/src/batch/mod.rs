//! Running a command on each file of a folder.
//!
//! HDF5 works on one thread, and a damaged file can crash it. So the files go to [`workers`], which
//! are further processes of the same command line.

mod listing;
mod ranks;
mod workers;

use std::path::Path;

use h5zwasm::{Result, Runtime};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::output::{self, printable, problem, shown};
pub use listing::{Item, Listing, is_data};
pub use ranks::Rank;
pub use workers::serve;

/// What a command has to say about one file.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome<T> {
    /// For people, unless JSON is asked for.
    pub lines: Vec<String>,
    /// What `--json` would print for this file alone, if JSON is asked for.
    pub json: Option<Value>,
    /// What the command adds up.
    pub tally: T,
}

impl<T> Outcome<T> {
    /// With only the form that is wanted, since all outcomes are held until the end.
    pub fn new(is_json: bool, lines: Vec<String>, json: &impl Serialize, tally: T) -> Result<Self> {
        Ok(match is_json {
            true => {
                let json = Some(serde_json::to_value(json).map_err(problem)?);
                Self { lines: Vec::new(), json, tally }
            }
            false => Self { lines, json: None, tally },
        })
    }
}

/// The outcomes of this rank's files, in the order of their paths.
pub struct Batch<T>(Vec<(Item, Result<Outcome<T>, String>)>);

impl<T: Send + for<'a> Deserialize<'a>> Batch<T> {
    pub fn run(runtime: &Runtime, listing: Listing) -> Self {
        let rank = Rank::from_env();
        let mut all = workers::run(rank.share_of(listing.files), runtime.threads());
        // Each is told once.
        let failures = listing.failures.into_iter().filter(|_| rank.is_first());
        all.extend(failures.map(|(path, cause)| (Item { path, len: 0 }, Err(cause))));
        all.sort_by(|a, b| a.0.path.cmp(&b.0.path));
        Self(all)
    }

    pub fn tallies(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(|it| &it.1).map(|it| &it.tally)
    }

    /// The files that have no outcome, each with the cause.
    pub fn failed(&self) -> impl Iterator<Item = (&Path, &String)> {
        self.0.iter().filter_map(|(item, result)| Some((&*item.path, result.as_ref().err()?)))
    }

    pub fn failures(&self) -> u64 {
        self.failed().count() as u64
    }

    /// Prints each file's lines, then the failures and the `summary`. In JSON, `totals` gets `files`.
    pub fn print(&self, is_json: bool, summary: Vec<String>, mut totals: Value) -> Result<()> {
        if is_json {
            let entry = |(item, result): &(Item, Result<Outcome<T>, String>)| {
                let mut entry = match result {
                    Ok(outcome) => outcome.json.clone().unwrap_or_else(|| json!({})),
                    Err(cause) => json!({ "error": cause }),
                };
                entry["file"] = item.path.to_string_lossy().into();
                entry
            };
            let Rank { index, count } = Rank::from_env();
            (totals["rank"], totals["ranks"]) = (index.into(), count.into());
            totals["files"] = self.0.iter().map(entry).collect();
            return output::print_json(&totals);
        }
        let lines = self.0.iter().flat_map(|it| &it.1).flat_map(|it| it.lines.iter().cloned());
        let failures = self
            .failed()
            .map(|(path, cause)| format!("failed: {}: {}", shown(path), printable(cause)));
        output::print(lines.chain(failures).chain(summary))
    }

    /// Fails if a file has. `verb` says what couldn't be done.
    pub fn check(&self, verb: &str, folder: &Path) -> Result<()> {
        match self.failures() {
            0 => Ok(()),
            count => Err(problem(format_args!(
                "{} of {} couldn't be {verb}",
                output::count(count, "file"),
                shown(folder)
            ))),
        }
    }
}

/// A file's lines under its path.
pub fn titled(path: &Path, lines: Vec<String>) -> Vec<String> {
    [vec![format!("{}:", shown(path))], lines, vec![String::new()]].concat()
}
