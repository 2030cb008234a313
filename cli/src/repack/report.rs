//! What a repack has done.

use serde::Serialize;

use crate::output::{self, table_with_notes};

#[derive(Serialize)]
pub struct Entry {
    pub path: String,
    pub filters: Vec<String>,
    pub spec: Option<String>,
    pub chunk_shape: Option<Vec<u64>>,
    pub changed: bool,
    pub lossy: bool,
    /// The stored bytes before.
    pub input_bytes: u64,
    /// The stored bytes after.
    pub output_bytes: u64,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Report {
    pub datasets: Vec<Entry>,
    /// The compressors that `--embed` has seen to.
    pub embedded: Vec<String>,
    /// The length of the whole input file.
    pub input_bytes: u64,
    /// The length of the whole output file.
    pub output_bytes: u64,
}

impl Report {
    pub fn to_text(&self) -> Vec<String> {
        let row = |it: &Entry| {
            vec![
                it.path.clone(),
                it.chunk_shape.as_deref().map_or("-".into(), output::shape),
                if it.filters.is_empty() { "-".into() } else { it.filters.join(" + ") },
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
        let count = |test: fn(&&Entry) -> bool| self.datasets.iter().filter(test).count() as u64;
        let [before, after] = [self.input_bytes, self.output_bytes].map(output::size);
        lines.push(format!(
            "{before} became {after}. Of {}, {} changed, {} with loss.",
            output::count(self.datasets.len() as u64, "dataset"),
            count(|it| it.changed),
            count(|it| it.lossy)
        ));
        if !self.embedded.is_empty() {
            lines.push(format!("It carries {}.", self.embedded.join(", ")));
        }
        lines
    }
}
