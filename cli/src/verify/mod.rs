//! `h5zwasm verify`.

mod damage;
mod elsewhere;
mod folder;
mod metrics;
mod page;
mod promise;
mod provenance;
mod report;
mod statistics;
mod structure;
mod values;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use h5zwasm::{Error, Result, Runtime, log, probe};
use h5zwasm_platform::files::FileId;

use crate::filtering::Filtering;
use crate::hdf5::{Address, File, Kind, Node, Object, Tree};
use crate::leads::Lead;
use crate::output::{self, print, print_json, problem, shown};
use crate::progress::Progress;
use crate::{files, linked};
use report::{Entry, Fault, Finding, Report, Tally};
use structure::Pairing;

pub const EXAMPLES: &str = "\
It exits with 0 if all is well, with 3 if something is damaged or differs by more than its bound, and
with 1 if something couldn't be checked.

Examples:
  h5zwasm verify run.h5
  h5zwasm verify small.nc --against original.nc
  h5zwasm verify archive --against runs --report report.html";

const FOUND_FAULTS: u8 = 3;

#[derive(Args)]
pub struct Arguments {
    /// An HDF5 or netCDF file, or a folder of them
    file: PathBuf,
    /// Also check that it has all of this file's or folder's values, attributes and links
    #[arg(long, value_name = "ORIGINAL")]
    against: Option<PathBuf>,
    /// Also write a page with each guarantee, whether it has held, and pictures of the errors
    #[arg(long, value_name = "FILE.html", requires = "against", value_parser = files::ending_in(".html"))]
    report: Option<PathBuf>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Take the paths of a folder's files from standard input
    #[arg(long, hide = true)]
    worker: bool,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { file, against, json, .. } = arguments;
    if file.is_dir() {
        return folder::run(runtime, arguments);
    }
    let mut report = verify(runtime, file, against.as_deref(), arguments.report.is_some())?;
    if against.is_none() {
        check_data_files(runtime, file, &mut report);
    }
    if *json { print_json(&report.to_json()) } else { print(report.to_text(against.is_some())) }?;
    if let Some(path) = &arguments.report {
        let section = page::section(file.file_name().unwrap_or_default().as_ref(), &report);
        page::write(path, arguments, &report.tally(), [section])?;
    }
    conclude(file, &report.tally())
}

fn verify(
    runtime: &Runtime,
    path: &Path,
    against: Option<&Path>,
    is_illustrated: bool,
) -> Result<Report> {
    let file = File::open_any(path)?;
    let original = against.map(|path| {
        let file = File::open_any(path)?;
        let tree =
            Tree::of(&file).map_err(|it| it.within(format_args!("can't read {}", shown(path))))?;
        Ok::<_, Error>((file, tree))
    });
    let (original, mut report) =
        (original.transpose()?, Report { is_illustrated, ..Report::default() });
    match Tree::salvaged(&file) {
        Err(error) => report.findings.push(Finding::new("/", Fault::Damaged, error)),
        Ok(tree) => {
            report.findings.extend(damage::compressors(&file));
            match &original {
                None => check(runtime, &file, &tree, None, &mut report),
                Some((other, other_tree)) => {
                    Traversal::new(runtime, &mut report)
                        .run([(other, other_tree), (&file, &tree)])?;
                }
            }
        }
    }
    Ok(report)
}

/// Whether a file has all of its original, within the bounds that it states. Other files don't count.
pub fn is_copy(runtime: &Runtime, path: &Path, original: &Path) -> bool {
    let mut report = Report::default();
    let mut compare = || {
        let (old, new) = (File::open(original)?, File::open(path)?);
        let trees = (Tree::of(&old)?, Tree::of(&new)?);
        Traversal::new(runtime, &mut report).compare([(&old, &trees.0), (&new, &trees.1)])
    };
    compare().is_ok() && report.findings.is_empty()
}

fn check_data_files(runtime: &Runtime, master: &Path, report: &mut Report) {
    let members = linked::data_files(master);
    for member in &members {
        let name = format!("{}:/", member.name);
        let read = |file: File| {
            let tree = Tree::beneath(&file, file.root()?.address()?, name.clone())?;
            check(runtime, &file, &tree, None, report);
            Ok(())
        };
        if let Err(error) = File::open(&member.path).and_then(read) {
            report.findings.push(Finding::new(&name, Fault::Damaged, error));
        }
    }
    report.checked_files = members.into_iter().map(|it| it.name).collect();
}

/// The exit code for what has been found at `path`.
fn conclude(path: &Path, tally: &Tally) -> Result<ExitCode> {
    let name = shown(path);
    match (tally.faults, tally.unchecked) {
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

/// The comparison of a file with its original, and of all that both lead to in other files.
struct Traversal<'a> {
    runtime: &'a Runtime,
    report: &'a mut Report,
    /// The pairs of objects that have been compared, the original's first.
    done: HashSet<[(Option<FileId>, Address); 2]>,
    /// Leads yet to be followed, each with the paths of the two files that it starts from.
    pending: Vec<([Lead; 2], [PathBuf; 2])>,
}

impl<'a> Traversal<'a> {
    fn new(runtime: &'a Runtime, report: &'a mut Report) -> Self {
        Self { runtime, report, done: HashSet::new(), pending: Vec::new() }
    }

    fn run(&mut self, sides: [(&File, &Tree); 2]) -> Result<()> {
        self.compare(sides)?;
        while let Some((patterns, from)) = self.pending.pop() {
            for number in 0.. {
                let [(original, _), (lead, is_numbered)] =
                    patterns.each_ref().map(|it| it.numbered(number));
                let beside = original.find(&from[0], false);
                let new = lead.open(lead.find(&from[1], beside.is_none()));
                let (old, name) =
                    (original.open(beside.or_else(|| original.find(&from[0], true))), lead.name());
                let finding = |fault, cause: String| {
                    Finding::new(&lead.from, fault, format_args!("it leads to {name}, {cause}"))
                };
                let finding = match (old, new) {
                    (Err(_), Err(_)) if is_numbered => break,
                    (Err(_), Err(_)) if lead.file != original.file => Some(finding(
                        Fault::Differs,
                        format!("and the original to {}", original.name()),
                    )),
                    (Err(_), Err(_)) if !lead.is_virtual => {
                        self.report.dangling.push(lead.from.clone());
                        None
                    }
                    (Ok(_), Err(error)) => Some(finding(
                        Fault::Differs,
                        format!("which only the original has: {error}"),
                    )),
                    (Err(error), _) => Some(finding(
                        Fault::Unchecked,
                        format!("which the original lacks: {error}"),
                    )),
                    (Ok(old), Ok(new)) => (self.follow([old, new], &name).err()).map(|error| {
                        finding(Fault::Unchecked, format!("which can't be read: {error}"))
                    }),
                };
                self.report.findings.extend(finding);
                if !is_numbered {
                    break;
                }
            }
        }
        Ok(())
    }

    fn follow(&mut self, objects: [Object; 2], name: &str) -> Result<()> {
        let place = |object: &Object| {
            Ok::<_, Error>((FileId::of(&object.file()?.path()?), object.address()?))
        };
        if !self.done.insert([place(&objects[0])?, place(&objects[1])?]) {
            return Ok(());
        }
        let [old, new] = objects.map(|object| {
            let file = object.file()?;
            Tree::beneath(&file, object.address()?, name.into()).map(|tree| (file, tree))
        });
        let (old, new) = (old?, new?);
        old.1.check()?;
        if old.1.nodes[0].kind != new.1.nodes[0].kind {
            self.report.findings.push(Finding::new(
                name,
                Fault::Differs,
                "it is another kind of object",
            ));
            return Ok(());
        }
        self.compare([(&old.0, &old.1), (&new.0, &new.1)])
    }

    fn compare(&mut self, [original, (file, tree)]: [(&File, &Tree); 2]) -> Result<()> {
        let pairing = Pairing::new(original, (file, tree), &mut self.report.findings);
        check(self.runtime, file, tree, Some(&pairing), self.report);
        let paths = [original.0.path()?, file.path()?];
        let [old, new] = paths.each_ref().map(|path| FileId::of(path));
        for node in &tree.nodes {
            self.done.extend(
                pairing.originals(node).map(|twin| [(old, twin.address), (new, node.address)]),
            );
        }
        let leads = elsewhere::leads(file, tree, &pairing).into_iter().rev();
        self.pending.extend(leads.map(|lead| (lead, paths.clone())));
        Ok(())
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
    report.findings.extend(damaged);
    report.other_files.extend(tree.linked_files());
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
        if report.is_illustrated {
            let original = pairing.and_then(|it| Some((it.original, it.originals(node).next()?)));
            page::illustrate(runtime, &mut entry, (file, node), original);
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
    if dataset.stored_len()? > 0 {
        Filtering::of(runtime, &dataset).check()?;
    }
    if dataset.chunk.is_some() {
        dataset.visit_chunks(&mut |_, _, _| entry.chunks += 1)?;
    }
    let twins = pairing.into_iter().flat_map(|it| it.originals(node).map(move |twin| (it, twin)));
    let (mut findings, mut is_read) = (Vec::new(), false);
    for (pairing, twin) in twins.filter(|(_, twin)| twin.kind == Kind::Dataset) {
        // A comparison decodes every chunk, so they are gone through one by one only if it fails.
        match values::compare(runtime, pairing, twin, &dataset, progress) {
            Ok(comparison) => {
                is_read |= comparison.is_complete;
                entry.accuracy = comparison.accuracy;
                for (metric, cause) in comparison.unanswered {
                    // Those who get a file need not have the metrics of those who wrote it.
                    if probe::find(runtime, &metric).is_ok() {
                        findings.push(Finding::new(path, Fault::Unchecked, cause));
                    } else {
                        entry.missing_metrics.push(metric);
                    }
                }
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
