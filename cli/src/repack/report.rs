//! What a repack has done.

use std::path::Path;

use serde::Serialize;

use crate::output::{self, table_with_notes};

pub const SMALL_CHUNKS: &str = "Small chunks take much of that. `--chunks auto` would merge them.";
/// About what a chunk costs beyond its data: its entry in the index, its header and its checksums.
const CHUNK_OVERHEAD: u64 = 80;

#[derive(Serialize)]
pub struct Entry {
    pub path: String,
    pub filters: Vec<String>,
    pub spec: Option<String>,
    /// The spec whose loss has been applied before the filters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<String>,
    pub chunk_shape: Option<Vec<u64>>,
    pub changed: bool,
    pub lossy: bool,
    /// The stored bytes before.
    pub input_bytes: u64,
    /// The stored bytes after.
    pub output_bytes: u64,
    pub notes: Vec<String>,
    /// How many stored chunks it still has that `--chunks auto` would merge.
    #[serde(skip)]
    pub small_chunks: u64,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub datasets: Vec<Entry>,
    /// The compressors that `--embed` has seen to.
    pub embedded: Vec<String>,
    /// The length of the whole input file.
    pub input_bytes: u64,
    /// The length of the whole output file.
    pub output_bytes: u64,
    /// Whether `--chunks auto` would save a twentieth or more.
    pub has_small_chunks: bool,
    /// The copies of a master's data files. The datasets and the lengths include theirs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub data_files: Vec<String>,
}

impl Report {
    pub fn new(
        datasets: Vec<Entry>,
        embedded: Vec<String>,
        [input_bytes, output_bytes]: [u64; 2],
    ) -> Self {
        let waste = CHUNK_OVERHEAD * datasets.iter().map(|it| it.small_chunks).sum::<u64>();
        let has_small_chunks = waste >= output_bytes.div_ceil(20);
        Self {
            datasets,
            embedded,
            input_bytes,
            output_bytes,
            has_small_chunks,
            data_files: Vec::new(),
        }
    }

    /// Each comes with its name in the master, and with the path of its copy.
    pub fn with_data_files(mut self, reports: Vec<(&str, &Path, Self)>) -> Self {
        for (name, copy, report) in reports {
            let entry = |it: Entry| Entry { path: format!("{name}:{}", it.path), ..it };
            self.datasets.extend(report.datasets.into_iter().map(entry));
            self.embedded.extend(report.embedded);
            self.input_bytes += report.input_bytes;
            self.output_bytes += report.output_bytes;
            self.has_small_chunks |= report.has_small_chunks;
            self.data_files.push(copy.to_string_lossy().into());
        }
        self.embedded.sort();
        self.embedded.dedup();
        self
    }

    pub fn summary(&self) -> String {
        let count = |test: fn(&&Entry) -> bool| self.datasets.iter().filter(test).count() as u64;
        let [before, after] = [self.input_bytes, self.output_bytes].map(output::size);
        format!(
            "{before} became {after}. Of {}, {} changed, {} with loss.",
            output::count(self.datasets.len() as u64, "dataset"),
            count(|it| it.changed),
            count(|it| it.lossy)
        )
    }

    pub fn to_text(&self) -> Vec<String> {
        let row = |it: &Entry| {
            vec![
                it.path.clone(),
                it.chunk_shape.as_deref().map_or("-".into(), output::shape),
                match it.applied.iter().chain(&it.filters).cloned().collect::<Vec<_>>() {
                    none if none.is_empty() => "-".into(),
                    steps => steps.join(" + "),
                },
                output::size(it.input_bytes),
                output::size(it.output_bytes),
                it.notes.join("; "),
            ]
        };
        let mut rows =
            vec![["dataset", "chunks", "filters", "before", "after", ""].map(String::from).into()];
        rows.extend(self.datasets.iter().filter(|it| it.changed || !it.notes.is_empty()).map(row));
        let mut lines = if rows.len() > 1 {
            [table_with_notes(&rows, 3..5), vec![String::new()]].concat()
        } else {
            Vec::new()
        };
        lines.push(self.summary());
        lines.extend(self.has_small_chunks.then(|| SMALL_CHUNKS.into()));
        if !self.data_files.is_empty() {
            lines.push(format!(
                "That includes its data files: {}.",
                output::some_of(&self.data_files)
            ));
        }
        if !self.embedded.is_empty() {
            lines.push(format!("It carries {}.", self.embedded.join(", ")));
        }
        lines
    }
}
