//! `h5zwasm inspect`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use h5zwasm::{Result, Runtime};
use h5zwasm_hdf5::FILTER_ID;
use serde_json::{Value, json};

use crate::conventions;
use crate::filtering::{Filtering, Loss};
use crate::hdf5::{File, Node, Storage, Tree};
use crate::output::{self, print, print_json, problem, shown, table_with_notes};
use crate::progress::Progress;

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm inspect run.nc
  h5zwasm inspect run.nc --json | jq -r '.missing[]'";

#[derive(Args)]
pub struct Arguments {
    /// An HDF5 or netCDF-4 file
    file: PathBuf,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

struct Summary {
    datatype: &'static str,
    shape: Vec<u64>,
    chunk: Option<Vec<u64>>,
    storage: Storage,
    filtering: Filtering,
    scale: f64,
    /// Of the values that have been written.
    bytes: u64,
    stored_bytes: u64,
    chunks: Chunks,
}

#[derive(Default)]
struct Chunks {
    all: u64,
    stored: u64,
    /// Those that went through our filter, and are no smaller for it.
    raw: u64,
    /// Those that have skipped a filter.
    unfiltered: u64,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let (file, name) = (File::open(&arguments.file)?, shown(&arguments.file));
    let tree = Tree::of(&file).map_err(|error| error.within(format_args!("can't read {name}")))?;
    let nodes = tree.datasets();
    let progress = Progress::of_steps(nodes.len());
    let summarize =
        |node: &&Node| progress.part(node.path(), 1, || summarize(runtime, &file, node));
    let results: Vec<_> = nodes.iter().map(summarize).collect();
    drop(progress);

    let summaries = || results.iter().flatten();
    let missing: BTreeSet<_> = summaries().flat_map(|it| &it.filtering.missing).collect();
    let total = |of: fn(&Summary) -> u64| summaries().map(of).fold(0, u64::saturating_add);
    let (bytes, stored) = (total(|it| it.bytes), total(|it| it.stored_bytes));
    let entries = || nodes.iter().map(|node| node.path()).zip(&results);
    if arguments.json {
        let entry = |(path, result): (&str, &Result<Summary>)| match result {
            Ok(summary) => summary.to_json(path),
            Err(error) => json!({ "path": path, "error": error.to_string() }),
        };
        let datasets: Vec<_> = entries().map(entry).collect();
        print_json(
            &json!({ "datasets": datasets, "bytes": bytes, "stored_bytes": stored, "missing": missing }),
        )?;
    } else {
        let head =
            ["dataset", "type", "shape", "chunks", "filters", "bound", "stored", "ratio", ""];
        let row = |(path, result): (&str, &Result<Summary>)| match result {
            Ok(summary) => summary.to_row(path),
            Err(error) => [path, "", "", "", "", "", "", "", &error.to_string()].map(String::from),
        };
        let rows = [head.map(String::from)].into_iter().chain(entries().map(row));
        print(table_with_notes(&rows.map(Vec::from).collect::<Vec<_>>(), 6..8))?;
        let [bytes_text, stored_text] = [bytes, stored].map(output::size);
        let ratio = output::ratio(bytes, stored);
        print([format!("\nIn all: {bytes_text} stored in {stored_text}, ratio {ratio}")])?;
        print(missing.iter().map(|it| format!("Missing here: {}", output::printable(it))))?;
    }
    match results.len() - summaries().count() {
        0 => Ok(()),
        count => Err(problem(format_args!(
            "{name} has {} that can't be read",
            output::count(count as u64, "dataset")
        ))),
    }
}

fn summarize(runtime: &Runtime, file: &File, node: &Node) -> Result<Summary> {
    let dataset = file.dataset_at(node.address)?;
    let (mut chunks, stored_bytes) = (Chunks::default(), dataset.stored_len()?);
    if dataset.chunk.is_some() {
        let (is_ours, len) =
            (dataset.filters.iter().any(|it| it.id == FILTER_ID), dataset.chunk_len());
        let filters = 1_u32.checked_shl(dataset.filters.len() as u32).unwrap_or(0).wrapping_sub(1);
        dataset.visit_chunks(&mut |_, mask, stored_len| {
            chunks.stored += 1;
            chunks.unfiltered += u64::from(mask & filters != 0);
            chunks.raw += u64::from(is_ours && mask & filters == 0 && stored_len >= len);
        })?;
        chunks.all = dataset.grid().len();
    }
    Ok(Summary {
        datatype: dataset.datatype.name(),
        filtering: Filtering::of(runtime, &dataset.filters),
        scale: conventions::scale(&dataset)?,
        shape: dataset.shape.clone(),
        chunk: dataset.chunk.clone(),
        storage: dataset.storage,
        bytes: dataset.written_len()?,
        stored_bytes,
        chunks,
    })
}

impl Summary {
    fn to_json(&self, path: &str) -> Value {
        let Filtering { names, spec, loss, missing } = &self.filtering;
        let bound = match loss {
            Loss::Abs(abs) => json!({ "abs": abs * self.scale }),
            Loss::Rel(rel) => json!({ "rel": rel }),
            _ => Value::Null,
        };
        json!({
            "path": path,
            "type": self.datatype,
            "shape": self.shape,
            "layout": self.storage.name(),
            "chunk_shape": self.chunk,
            "filters": names,
            "spec": spec.as_ref().map(ToString::to_string),
            "lossy": (*loss != Loss::Unknown).then(|| loss.is_lossy()),
            "bound": bound,
            "bytes": self.bytes,
            "stored_bytes": self.stored_bytes,
            "ratio": self.bytes as f64 / self.stored_bytes as f64,
            "stored_chunks": self.chunks.stored,
            "unwritten_chunks": self.chunks.all.saturating_sub(self.chunks.stored),
            "raw_chunks": self.chunks.raw,
            "unfiltered_chunks": self.chunks.unfiltered,
            "missing": missing,
        })
    }

    fn to_row(&self, path: &str) -> [String; 9] {
        let Chunks { all, stored, raw, unfiltered } = self.chunks;
        let counts =
            [(raw, "raw"), (unfiltered, "unfiltered"), (all.saturating_sub(stored), "unwritten")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let notes = counts.map(|(count, what)| format!("{count} of {all} chunks {what}"));
        let notes = notes.chain(self.filtering.missing.iter().map(|it| format!("needs {it}")));
        let bound = match self.filtering.loss {
            Loss::None if self.storage.is_elsewhere() => "-".into(),
            Loss::None => "exact".into(),
            Loss::Abs(abs) => output::number(abs * self.scale),
            Loss::Rel(rel) => format!("{} of the range", output::number(rel)),
            Loss::Unbounded => "none".into(),
            Loss::Unknown => "unknown".into(),
        };
        [
            path.into(),
            self.datatype.into(),
            output::shape(&self.shape),
            self.chunk.as_deref().map_or(self.storage.name().into(), output::shape),
            self.filtering.text(),
            bound,
            output::size(self.stored_bytes),
            output::ratio(self.bytes, self.stored_bytes),
            notes.collect::<Vec<_>>().join("; "),
        ]
    }
}
