//! What a repack has done.

use serde_json::{Value, json};

use crate::output::{self, table_with_notes};

pub struct Entry {
    pub path: String,
    pub filters: Vec<String>,
    pub spec: Option<String>,
    pub chunk: Option<Vec<u64>>,
    pub is_changed: bool,
    pub is_lossy: bool,
    /// The stored bytes before and after.
    pub sizes: [u64; 2],
    pub notes: Vec<String>,
}

pub struct Report {
    pub entries: Vec<Entry>,
    /// The compressors that `--embed` has seen to.
    pub embedded: Vec<String>,
    /// Those of the whole files.
    pub sizes: [u64; 2],
}

impl Report {
    pub fn to_json(&self) -> Value {
        let entry = |it: &Entry| {
            json!({
                "path": it.path,
                "filters": it.filters,
                "spec": it.spec,
                "chunk_shape": it.chunk,
                "changed": it.is_changed,
                "lossy": it.is_lossy,
                "input_bytes": it.sizes[0],
                "output_bytes": it.sizes[1],
                "notes": it.notes,
            })
        };
        let datasets: Vec<_> = self.entries.iter().map(entry).collect();
        json!({ "datasets": datasets, "embedded": self.embedded, "input_bytes": self.sizes[0], "output_bytes": self.sizes[1] })
    }

    pub fn to_text(&self) -> Vec<String> {
        let row = |it: &Entry| {
            vec![
                it.path.clone(),
                it.chunk.as_deref().map_or("-".into(), output::shape),
                if it.filters.is_empty() { "-".into() } else { it.filters.join(" + ") },
                output::size(it.sizes[0]),
                output::size(it.sizes[1]),
                it.notes.join("; "),
            ]
        };
        let mut rows =
            vec![["dataset", "chunks", "filters", "before", "after", ""].map(String::from).into()];
        rows.extend(
            self.entries.iter().filter(|it| it.is_changed || !it.notes.is_empty()).map(row),
        );
        let mut lines = if rows.len() > 1 {
            [table_with_notes(&rows, 3..5), vec![String::new()]].concat()
        } else {
            Vec::new()
        };
        let count = |test: fn(&&Entry) -> bool| self.entries.iter().filter(test).count() as u64;
        let [before, after] = self.sizes.map(output::size);
        lines.push(format!(
            "{before} became {after}. Of {}, {} changed, {} with loss.",
            output::count(self.entries.len() as u64, "dataset"),
            count(|it| it.is_changed),
            count(|it| it.is_lossy)
        ));
        if !self.embedded.is_empty() {
            lines.push(format!("It carries {}.", self.embedded.join(", ")));
        }
        lines
    }
}
