//! `h5zwasm verify`.

mod damage;
mod report;
mod structure;
mod values;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use h5zwasm::{Error, Result, Runtime, log};

use crate::filtering::Filtering;
use crate::hdf5::{File, Kind, Node, Tree};
use crate::output::{self, print, print_json, problem, shown};
use crate::progress::Progress;
use report::{Entry, Fault, Finding, Report};
use structure::Pairing;

pub const EXAMPLES: &str = "\
It exits with 0 if all is well, with 3 if something is damaged or differs by more than its bound, and
with 1 if something couldn't be checked.

Examples:
  h5zwasm verify run.h5
  h5zwasm verify small.nc --against original.nc";

const FOUND_FAULTS: u8 = 3;

#[derive(Args)]
pub struct Arguments {
    /// An HDF5 or netCDF-4 file
    file: PathBuf,
    /// Also check that it has all of this file's values, attributes and links
    #[arg(long, value_name = "ORIGINAL")]
    against: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<ExitCode> {
    let name = shown(&arguments.file);
    let file = File::open(&arguments.file)?;
    let original = arguments.against.as_deref().map(|path| {
        let file = File::open(path)?;
        let tree =
            Tree::of(&file).map_err(|it| it.within(format_args!("can't read {}", shown(path))))?;
        Ok::<_, Error>((file, tree))
    });
    let (original, mut report) = (original.transpose()?, Report::default());
    match Tree::salvaged(&file) {
        Err(error) => report.findings.push(Finding::new("/", Fault::Damaged, error)),
        Ok(tree) => {
            let pair = |(other, other_tree)| {
                Pairing::new((other, other_tree), (&file, &tree), &mut report.findings)
            };
            let pairing = original.as_ref().map(|(file, tree)| (file, tree)).map(pair);
            check(runtime, &file, &tree, pairing.as_ref(), &mut report);
        }
    }
    if arguments.json {
        print_json(&report.to_json())
    } else {
        print(report.to_text(original.is_some()))
    }?;

    let count =
        |test: fn(Fault) -> bool| report.findings.iter().filter(|it| test(it.fault)).count() as u64;
    match (count(|it| it != Fault::Unchecked), count(|it| it == Fault::Unchecked)) {
        (0, 0) => Ok(ExitCode::SUCCESS),
        (0, count) => Err(problem(format_args!(
            "{} of {name} couldn't be checked",
            output::count(count, "object")
        ))),
        (count, _) => {
            log::error(format_args!("{name} has {}", output::count(count, "fault")));
            Ok(FOUND_FAULTS.into())
        }
    }
}

fn check(
    runtime: &Runtime,
    file: &File,
    tree: &Tree,
    pairing: Option<&Pairing>,
    report: &mut Report,
) {
    let damaged =
        tree.damaged.iter().map(|(path, error)| Finding::new(path, Fault::Damaged, error));
    report.findings.extend(damaged.chain(damage::compressors(file)));
    report.other_files = tree.linked_files();
    for node in &tree.nodes {
        match damage::attributes(file, node) {
            Ok(()) => {
                report.findings.extend(pairing.into_iter().flat_map(|it| it.attributes(node)))
            }
            Err(error) => report.findings.push(Finding::of_error(node.path(), error)),
        }
    }
    let size =
        |node: &&Node| file.dataset_at(node.address).and_then(|it| it.written_len()).unwrap_or(0);
    let nodes = tree.datasets();
    let sizes: Vec<_> = nodes.iter().map(size).collect();
    let progress = Progress::of_bytes(sizes.iter().copied().fold(0, u64::saturating_add));
    for (node, size) in nodes.into_iter().zip(sizes) {
        let mut entry = Entry::new(node.path());
        let others = file.dataset_at(node.address).and_then(|it| it.list.other_files());
        report.other_files.extend(others.unwrap_or_default());
        let work = || check_dataset(runtime, file, node, pairing, &progress, &mut entry);
        match progress.part(node.path(), size, work) {
            Ok(findings) => report.findings.extend(findings),
            Err(error) => report.findings.push(Finding::of_error(node.path(), error)),
        }
        report.entries.push(entry);
    }
}

fn check_dataset(
    runtime: &Runtime,
    file: &File,
    node: &Node,
    pairing: Option<&Pairing>,
    progress: &Progress,
    entry: &mut Entry,
) -> Result<Vec<Finding>> {
    let (dataset, path) = (file.dataset_at(node.address)?, node.path());
    let filtering = Filtering::of(runtime, &dataset);
    if dataset.stored_len()? > 0 {
        filtering.check()?;
    }
    if dataset.chunk.is_some() {
        dataset.visit_chunks(&mut |_, _, _| entry.chunks += 1)?;
    }
    let twins = pairing.into_iter().flat_map(|it| it.originals(node).map(move |twin| (it, twin)));
    let (mut findings, mut is_read) = (Vec::new(), false);
    for (pairing, twin) in twins.filter(|(_, twin)| twin.kind == Kind::Dataset) {
        // A comparison decodes every chunk, so they are gone through one by one only if it fails.
        match values::compare(pairing, twin, &dataset, filtering.loss, progress) {
            Ok(comparison) => {
                is_read |= comparison.is_complete;
                entry.accuracy = comparison.accuracy;
                findings.extend(
                    comparison.faults.iter().map(|it| Finding::new(path, Fault::Differs, it)),
                );
            }
            Err(error) => {
                let damage = damage::chunks(&dataset, path, progress)?;
                let unchecked =
                    || vec![Finding::new(path, Fault::Unchecked, error.within("the original"))];
                return Ok(if damage.is_empty() { unchecked() } else { damage });
            }
        }
    }
    if !is_read {
        findings.extend(damage::chunks(&dataset, path, progress)?);
    }
    Ok(findings)
}
