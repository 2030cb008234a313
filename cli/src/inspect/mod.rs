//! `h5zwasm inspect`.

mod chunks;
mod folder;
mod json;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::path::{Path, PathBuf};

use clap::Args;
use h5zwasm::{Result, Runtime};
use h5zwasm_conventions::Variable;
use h5zwasm_hdf5::FILTER_ID;
use h5zwasm_hdf5::embedded::Identity;

use crate::filtering::Filtering;
use crate::hdf5::{File, Node, Storage, Tree};
use crate::output::{self, print, print_json, problem, shown, table_with_notes};
use crate::progress::Progress;
use crate::{conventions, linked};

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm inspect run.nc
  h5zwasm inspect run.nc --chunks
  h5zwasm inspect run.nc --json | jq -r '.missing[]'";

#[derive(Args)]
pub struct Arguments {
    /// An HDF5 or netCDF file, or a folder of them
    file: PathBuf,
    /// Also list each stored chunk, with the winner, setting and quality that `opt` has recorded
    #[arg(long)]
    chunks: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Take the paths of a folder's files from standard input
    #[arg(long, hide = true)]
    worker: bool,
}

struct Summary {
    datatype: &'static str,
    shape: Vec<u64>,
    chunk: Option<Vec<u64>>,
    storage: Storage,
    filtering: Filtering,
    variable: Variable,
    /// Of the values that have been written.
    bytes: u64,
    stored_bytes: u64,
    chunks: Chunks,
    /// If they are asked for.
    each_chunk: Option<Vec<chunks::Chunk>>,
    other_files: Vec<CString>,
}

#[derive(Default)]
struct Chunks {
    all: u64,
    stored: u64,
    /// The chunks that went through our filter, and are no smaller for it.
    raw: u64,
    /// The chunks that have skipped a filter.
    unfiltered: u64,
}

struct Report {
    /// By path. An object that can't be opened may have been a group.
    datasets: Vec<(String, Result<Summary>)>,
    carried: Vec<Identity>,
    other_files: Vec<String>,
    /// Those whose datasets are among its own.
    counted_files: BTreeSet<String>,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    if arguments.file.is_dir() {
        return folder::run(runtime, arguments);
    }
    let mut report = Report::read(runtime, &arguments.file, arguments.chunks)?;
    for member in linked::data_files(&arguments.file) {
        report.add(&member.name, Report::read(runtime, &member.path, arguments.chunks));
    }
    if arguments.json {
        print_json(&json::JsonReport::of(&report))
    } else {
        print(report.to_text())
    }?;
    report.check(&arguments.file)
}

impl Report {
    fn read(runtime: &Runtime, path: &Path, lists_chunks: bool) -> Result<Self> {
        Self::of(runtime, &File::open_any(path)?, lists_chunks)
            .map_err(|it| it.within(format_args!("can't read {}", shown(path))))
    }

    /// Counts in the datasets of a data file.
    fn add(&mut self, name: &str, other: Result<Self>) {
        let datasets = other.map_or_else(|error| vec![("/".into(), Err(error))], |it| it.datasets);
        self.datasets.extend(datasets.into_iter().map(|(path, it)| (format!("{name}:{path}"), it)));
        self.counted_files.insert(name.into());
    }

    /// Fails if an object of the file can't be read.
    fn check(&self, path: &Path) -> Result<()> {
        match self.datasets.len() - self.summaries().count() {
            0 => Ok(()),
            count => Err(problem(format_args!(
                "{} has {} that can't be read",
                shown(path),
                output::count(count as u64, "object")
            ))),
        }
    }

    fn of(runtime: &Runtime, file: &File, lists_chunks: bool) -> Result<Self> {
        let tree = Tree::salvaged(file)?;
        let progress = Progress::of_steps(tree.data().count());
        let entry = |node: &Node| {
            (
                node.path().into(),
                progress.part(node.path(), 1, || summarize(runtime, file, node, lists_chunks)),
            )
        };
        let damaged = tree.damaged.iter().map(|(path, error)| (path.clone(), Err(error.clone())));
        let datasets: Vec<_> = tree.data().map(entry).chain(damaged).collect();
        let mut names = tree.linked_files();
        names.extend(datasets.iter().flat_map(|it| &it.1).flat_map(|it| it.other_files.clone()));
        let other_files = names.iter().map(|name| name.to_string_lossy().into()).collect();
        Ok(Self { datasets, carried: file.carried(), other_files, counted_files: BTreeSet::new() })
    }

    fn summaries(&self) -> impl Iterator<Item = &Summary> {
        self.datasets.iter().flat_map(|(_, result)| result)
    }

    /// The bytes of all values, and those that they are stored in.
    fn totals(&self) -> [u64; 2] {
        let total = |of: fn(&Summary) -> u64| self.summaries().map(of).fold(0, u64::saturating_add);
        [total(|it| it.bytes), total(|it| it.stored_bytes)]
    }

    /// What is missing, each with its description.
    fn missing(&self) -> BTreeMap<&String, String> {
        let all = self.summaries().map(|summary| &summary.filtering);
        all.flat_map(|it| it.missing.iter().map(|what| (what, it.describe(what)))).collect()
    }

    fn to_text(&self) -> Vec<String> {
        let head =
            ["dataset", "type", "shape", "chunks", "filters", "bound", "stored", "ratio", ""];
        let row = |(path, result): &(String, Result<Summary>)| match result {
            Ok(summary) => summary.to_row(path),
            Err(error) => [path, "", "", "", "", "", "", "", &error.to_string()].map(String::from),
        };
        let rows = [head.map(String::from)].into_iter().chain(self.datasets.iter().map(row));
        let mut lines = table_with_notes(&rows.map(Vec::from).collect::<Vec<_>>(), 6..8);
        for (path, summary) in &self.datasets {
            if let Ok(Summary { each_chunk: Some(chunks), .. }) = summary
                && !chunks.is_empty()
            {
                lines.push(format!("\n{}", output::printable(path)));
                lines.extend(chunks::to_table(chunks));
            }
        }
        let [bytes, stored] = self.totals();
        let ([all, kept], ratio) =
            ([bytes, stored].map(output::size), output::ratio(bytes, stored));
        lines.push(format!("\nIn all: {all} stored in {kept}, ratio {ratio}"));
        let others: Vec<_> = self
            .other_files
            .iter()
            .filter(|it| !self.counted_files.contains(*it))
            .cloned()
            .collect();
        if !others.is_empty() {
            lines.push(format!("Other files, not counted: {}", output::some_of(&others)));
        }
        let carried = self.carried.iter().map(|it| format!("Carries: {} {}", it.name, it.hash));
        let missing = self.missing().into_values().map(|it| format!("Missing here: {it}"));
        lines.extend(carried.chain(missing).map(|line| output::printable(&line)));
        lines
    }
}

fn summarize(runtime: &Runtime, file: &File, node: &Node, lists_chunks: bool) -> Result<Summary> {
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
        chunks.all = dataset.tiling().len();
    }
    let filtering = Filtering::of(runtime, &dataset);
    let each_chunk = lists_chunks.then(|| chunks::of(&dataset, filtering.pipeline.as_ref()));
    let variable = conventions::variable(&dataset)?;
    Ok(Summary {
        datatype: dataset.datatype.name(),
        each_chunk: each_chunk.transpose()?,
        filtering: filtering.or_stated(runtime, &dataset, &variable),
        variable,
        shape: dataset.shape.clone(),
        chunk: dataset.chunk.clone(),
        storage: dataset.storage,
        bytes: dataset.written_len()?,
        stored_bytes,
        chunks,
        other_files: dataset.list.other_files()?,
    })
}

impl Summary {
    fn to_row(&self, path: &str) -> [String; 9] {
        let Chunks { all, stored, raw, unfiltered } = self.chunks;
        let counts =
            [(raw, "raw"), (unfiltered, "unfiltered"), (all.saturating_sub(stored), "unwritten")];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let notes = counts.map(|(count, what)| format!("{count} of {all} chunks {what}"));
        let notes = notes.chain(self.filtering.missing.iter().map(|it| format!("needs {it}")));
        let notes =
            notes.chain(self.filtering.is_stated.then(|| "its attributes state the bound".into()));
        let notes = notes.chain(
            self.variable.states_earlier_loss().then(|| "an earlier loss adds to the bound".into()),
        );
        [
            path.into(),
            self.datatype.into(),
            output::shape(&self.shape),
            self.chunk.as_deref().map_or(self.storage.name().into(), output::shape),
            self.filtering.text(),
            self.filtering.guarantee(self.storage, &self.variable),
            output::size(self.stored_bytes),
            output::ratio(self.bytes, self.stored_bytes),
            notes.collect::<Vec<_>>().join("; "),
        ]
    }
}
