//! The findings, as a table or as JSON.

use std::fmt::Display;
use std::path::Path;

use serde::Serialize;

use crate::measure::{self, Figures, Measurement};
use crate::output::{shown, table};

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Component,
    Name,
    Capabilities,
    JavaScript,
    Description,
    RoundTrip,
    Traits,
    Results,
    SameBytes,
    NoState,
    Damage,
    Memory,
    Against,
    Speed,
}

impl Check {
    pub fn name(self) -> &'static str {
        match self {
            Self::Component => "component",
            Self::Name => "name",
            Self::Capabilities => "capabilities",
            Self::JavaScript => "javascript",
            Self::Description => "description",
            Self::RoundTrip => "round-trip",
            Self::Traits => "traits",
            Self::Results => "results",
            Self::SameBytes => "determinism",
            Self::NoState => "isolation",
            Self::Damage => "damaged-input",
            Self::Memory => "memory",
            Self::Against => "against",
            Self::Speed => "speed",
        }
    }
}

#[derive(Default, Serialize)]
pub struct Verdict {
    #[serde(skip)]
    pub failed: bool,
    pub detail: String,
    /// More to know, which is no failure in itself.
    pub notes: Vec<String>,
    /// The file that holds the smallest failing input.
    pub input: Option<String>,
    pub replay: Option<String>,
}

impl Verdict {
    pub fn pass(detail: impl Display) -> Self {
        Self { detail: detail.to_string(), ..Self::default() }
    }

    pub fn fail(detail: impl Display) -> Self {
        Self { failed: true, ..Self::pass(detail) }
    }

    pub fn noting(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes);
        self
    }
}

pub struct Report {
    file: String,
    hash: String,
    verdicts: Vec<(Check, Verdict)>,
    pub measurements: Vec<Measurement>,
}

impl Report {
    pub fn new(file: &Path, hash: String) -> Self {
        Self { file: shown(file), hash, verdicts: Vec::new(), measurements: Vec::new() }
    }

    pub fn add(&mut self, check: Check, verdict: Verdict) {
        self.verdicts.push((check, verdict));
    }

    pub fn failures(&self) -> Vec<Check> {
        self.verdicts.iter().filter(|(_, verdict)| verdict.failed).map(|it| it.0).collect()
    }

    pub fn to_text(&self) -> Vec<String> {
        let mut rows = Vec::new();
        for (check, Verdict { failed, detail, notes, input, replay }) in &self.verdicts {
            rows.push(vec![
                check.name().into(),
                if *failed { "FAIL" } else { "pass" }.into(),
                detail.clone(),
            ]);
            let input = input.iter().map(|path| format!("Input: {path}"));
            let replay = replay.iter().map(|command| format!("Replay: {command}"));
            let more = notes.iter().cloned().chain(input).chain(replay);
            rows.extend(more.map(|line| vec![String::new(), String::new(), line]));
        }
        let mut lines = vec![format!("{}, SHA-256 {}\n", self.file, self.hash)];
        lines.extend(table(&rows, 3));
        if !self.measurements.is_empty() {
            lines.push(String::new());
            lines.extend(measure::to_table(&self.measurements));
        }
        lines
    }

    pub fn to_json(&self) -> JsonReport<'_> {
        let checks = self.verdicts.iter().map(|(check, verdict)| JsonCheck {
            name: check.name(),
            passed: !verdict.failed,
            verdict,
        });
        JsonReport {
            file: &self.file,
            sha256: &self.hash,
            passed: self.failures().is_empty(),
            checks: checks.collect(),
            results: self.measurements.iter().map(Measurement::figures).collect(),
        }
    }
}

#[derive(Serialize)]
pub struct JsonReport<'a> {
    file: &'a str,
    sha256: &'a str,
    passed: bool,
    checks: Vec<JsonCheck<'a>>,
    results: Vec<Figures<'a>>,
}

#[derive(Serialize)]
struct JsonCheck<'a> {
    name: &'a str,
    passed: bool,
    #[serde(flatten)]
    verdict: &'a Verdict,
}
