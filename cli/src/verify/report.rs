//! What a verification has found.

use std::collections::{BTreeSet, HashMap};
use std::ffi::CString;
use std::fmt::Display;

use h5zwasm::{Error, ErrorKind};
use maud::Markup;
use serde::{Deserialize, Serialize};

use super::statistics::Statistics;
use crate::output::{self, count, printable, table_with_notes};

/// A table shows so many faults of one object. JSON has all.
const MAX_LINES: usize = 20;
const UNBOUNDED: &str = "its filters state no bound";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    Damaged,
    Differs,
    /// It may be sound, but something that is needed to tell is missing.
    Unchecked,
}

impl Fault {
    pub fn of(error: &Error) -> Self {
        match error.kind() {
            ErrorKind::Unavailable | ErrorKind::Memory => Self::Unchecked,
            _ => Self::Damaged,
        }
    }

    pub fn name(self) -> &'static str {
        ["damaged", "differs", "unchecked"][self as usize]
    }
}

#[derive(Serialize)]
pub struct Finding {
    pub path: String,
    /// The first element of the chunk that it is about.
    pub chunk: Option<Vec<u64>>,
    #[serde(rename = "kind")]
    pub fault: Fault,
    pub cause: String,
}

impl Finding {
    pub fn new(path: &str, fault: Fault, cause: impl Display) -> Self {
        Self { path: path.into(), chunk: None, fault, cause: cause.to_string() }
    }

    pub fn of_error(path: &str, error: Error) -> Self {
        Self::new(path, Fault::of(&error), error)
    }
}

/// In physical units.
#[derive(Clone, Copy)]
pub struct Accuracy {
    pub max_error: f64,
    pub psnr: Option<f64>,
    /// Whether the error was held against a bound.
    pub is_bounded: bool,
    /// There are none where equal bytes have spared a look at the values.
    pub statistics: Option<Statistics>,
}

impl Accuracy {
    pub const HEADINGS: [&str; 7] =
        ["max error", "PSNR (dB)", "bias", "max relative", "least", "greatest", "zeros"];

    pub fn cells(&self) -> [String; 7] {
        let psnr = self.psnr.map_or("-".into(), |psnr| format!("{psnr:.1}"));
        let [bias, relative, least, greatest, zeros] =
            self.statistics.map_or_else(|| ["-"; 5].map(String::from), |it| it.cells());
        [output::number(self.max_error), psnr, bias, relative, least, greatest, zeros]
    }
}

#[derive(Default)]
pub struct Entry {
    pub path: String,
    pub chunks: u64,
    /// What its filters promise, in words, if a page is asked for.
    pub guarantee: String,
    /// Pictures of its errors, if a page is asked for.
    pub figures: Option<Markup>,
    pub accuracy: Option<Accuracy>,
    /// The metrics of its spec that weren't checked, as they aren't installed.
    pub missing_metrics: Vec<String>,
}

impl Entry {
    /// Its accuracy, unless it is exact or has not been compared.
    pub fn errors(&self) -> Option<Accuracy> {
        self.accuracy.filter(|it| it.max_error > 0.0)
    }

    /// Why its errors have not been held to a bound. It is empty if they have.
    pub fn caveat(&self) -> String {
        match &self.missing_metrics[..] {
            [] if self.errors().is_none_or(|it| it.is_bounded) => String::new(),
            [] => UNBOUNDED.into(),
            names => format!("not checked, as it isn't installed: {}", names.join(", ")),
        }
    }

    pub fn new(path: &str) -> Self {
        Self { path: path.into(), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Report {
    /// Whether its entries get figures.
    pub is_illustrated: bool,
    pub entries: Vec<Entry>,
    pub findings: Vec<Finding>,
    /// The files that its links and datasets lead into. Only a comparison follows those.
    pub other_files: BTreeSet<CString>,
    /// Those that have been read all the same, as a master's data files.
    pub checked_files: BTreeSet<String>,
    /// The external links that lead nowhere, in the original too.
    pub dangling: Vec<String>,
}

/// The counts of a report, which add up over files.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub datasets: u64,
    /// Damage and differences.
    pub faults: u64,
    pub unchecked: u64,
    /// The datasets whose errors have no bound, or one that couldn't be checked.
    pub unjudged: u64,
}

impl Tally {
    pub fn plus(self, other: &Self) -> Self {
        Self {
            datasets: self.datasets + other.datasets,
            faults: self.faults + other.faults,
            unchecked: self.unchecked + other.unchecked,
            unjudged: self.unjudged + other.unjudged,
        }
    }
}

#[derive(Serialize)]
pub struct JsonReport<'a> {
    ok: bool,
    datasets: Vec<JsonDataset<'a>>,
    findings: &'a [Finding],
    other_files: Vec<String>,
    dangling_links: &'a [String],
}

#[derive(Serialize)]
struct JsonDataset<'a> {
    path: &'a str,
    stored_chunks: u64,
    max_error: Option<f64>,
    bounded: Option<bool>,
    psnr: Option<f64>,
    missing_metrics: &'a [String],
    #[serde(flatten)]
    statistics: Option<Statistics>,
}

impl Report {
    fn inexact(&self) -> impl Iterator<Item = (&Entry, Accuracy)> {
        self.entries.iter().filter_map(|it| Some((it, it.errors()?)))
    }

    pub fn has_errors(&self) -> bool {
        self.inexact().next().is_some()
    }

    pub fn tally(&self) -> Tally {
        let unchecked = self.findings.iter().filter(|it| it.fault == Fault::Unchecked).count();
        let unjudged = self.inexact().filter(|it| !it.0.caveat().is_empty());
        Tally {
            datasets: self.entries.len() as u64,
            faults: (self.findings.len() - unchecked) as u64,
            unchecked: unchecked as u64,
            unjudged: unjudged.count() as u64,
        }
    }

    fn other_files(&self) -> Vec<String> {
        self.other_files.iter().map(|name| name.to_string_lossy().into()).collect()
    }

    pub fn to_json(&self) -> JsonReport<'_> {
        let datasets = self.entries.iter().map(|entry| JsonDataset {
            path: &entry.path,
            stored_chunks: entry.chunks,
            max_error: entry.accuracy.map(|it| it.max_error),
            bounded: entry.accuracy.map(|it| it.is_bounded),
            psnr: entry.accuracy.and_then(|it| it.psnr),
            missing_metrics: &entry.missing_metrics,
            statistics: entry.accuracy.and_then(|it| it.statistics),
        });
        JsonReport {
            ok: self.findings.is_empty(),
            datasets: datasets.collect(),
            findings: &self.findings,
            other_files: self.other_files(),
            dangling_links: &self.dangling,
        }
    }

    pub fn to_text(&self, is_comparison: bool) -> Vec<String> {
        let row = |(entry, accuracy): (&Entry, Accuracy)| {
            [vec![entry.path.clone()], accuracy.cells().into(), vec![entry.caveat()]].concat()
        };
        let head = ["dataset"].into_iter().chain(Accuracy::HEADINGS).chain([""]);
        let mut rows = vec![head.map(String::from).collect()];
        rows.extend(self.inexact().map(row));
        let numbers = 1..1 + Accuracy::HEADINGS.len();
        let mut lines = if rows.len() > 1 { table_with_notes(&rows, numbers) } else { Vec::new() };

        let mut seen = HashMap::new();
        for Finding { path, chunk, fault, cause } in &self.findings {
            let place =
                chunk.as_ref().map(|at| format!(", the chunk at {at:?}")).unwrap_or_default();
            match *seen.entry(path).and_modify(|count| *count += 1).or_insert(0) {
                ..MAX_LINES => {
                    lines.push(printable(&format!("{}: {path}{place}: {cause}", fault.name())))
                }
                MAX_LINES => lines.push(printable(&format!("{path} has more, which --json lists"))),
                _ => {}
            }
        }
        if !lines.is_empty() {
            lines.push(String::new());
        }
        let chunks = count(self.entries.iter().map(|it| it.chunks).sum(), "chunk");
        let verdict = match (self.findings.is_empty(), is_comparison, rows.len() - 1) {
            (false, ..) => "",
            (true, false, _) => " All can be read.",
            (true, true, 0) if !self.dangling.is_empty() => " No difference was found.",
            (true, true, 0) => " All values are exact.",
            (true, true, _) if self.entries.iter().any(|it| !it.missing_metrics.is_empty()) => {
                " Some metrics were not checked. Nothing else is amiss."
            }
            (true, true, _) if self.inexact().any(|it| !it.1.is_bounded) => {
                " Judge the errors that have no bound yourself. All else is in order."
            }
            (true, true, _) => " Those above keep their bounds, and any others are exact.",
        };
        lines.push(format!(
            "{}, with {chunks}.{verdict}",
            count(self.entries.len() as u64, "dataset")
        ));
        if !self.dangling.is_empty() {
            let links = output::some_of(&self.dangling);
            lines
                .push(format!("Not compared, as these links lead nowhere in either file: {links}"));
        }
        let mut unchecked = self.other_files();
        unchecked.retain(|name| !self.checked_files.contains(name));
        if !is_comparison && !unchecked.is_empty() {
            let names = output::some_of(&unchecked);
            lines.push(format!("The other files that it refers to are not checked: {names}"));
        }
        lines
    }
}
