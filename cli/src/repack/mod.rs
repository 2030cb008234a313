//! `h5zwasm repack`.

mod carrying;
mod folder;
mod places;
mod plan;
mod replica;
mod report;
mod request;
mod rule_file;
mod rules;
mod staging;
mod survey;
mod transfer;

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

use clap::{Args, ValueEnum};
use h5zwasm::{Result, Runtime};
use h5zwasm_platform::files::Stamp;

use crate::files::failed;
use crate::filtering::Filtering;
use crate::hdf5::{Address, Dataset, File, Node, Storage};
use crate::output::{print, print_json, problem, shown};
use crate::progress::Progress;
use plan::Plan;
use replica::{Replica, within};
use report::{Entry, Report};
use request::Request;
use staging::Staged;
use survey::Survey;
use transfer::Transfer;

pub const EXAMPLES: &str = "\
A GLOB with a slash is for whole paths, and one without for last names. * stays within a name, and
** spans groups. In place of a GLOB, standard_name:GLOB and units:GLOB go by those attributes. The
first rule that matches a dataset counts.

A lossy spec touches only floating-point data that is no coordinate, unless a rule names the dataset
without wildcards. The rest gets `auto`.

Examples:
  h5zwasm repack in.h5 out.h5 --spec 'shuffle|zstd'
  h5zwasm repack in.nc out.nc --rule 'temp=quant(abs=0.01)' --rule 'wind_*=quant(abs=0.1)'
  h5zwasm repack in.nxs out.nxs --spec keep --rule '/entry/data/**=auto' --chunks 'frames=1,512,512'
  h5zwasm repack runs archive --rules rules.toml --chunks auto
  h5zwasm repack in.h5 archive.h5 --spec mine --embed
  h5zwasm repack out.h5 for-colleague.h5 --to gzip";

#[derive(Args)]
pub struct Arguments {
    /// An HDF5 or netCDF-4 file, or a folder of them. It is never changed.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The new file or folder. A file appears only when it is complete.
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The pipeline for datasets that no rule matches, or `keep` to leave them [default: auto]
    #[arg(long)]
    spec: Option<String>,
    /// Instead of a spec: a form that any HDF5 can read
    #[arg(long, value_name = "FORM", conflicts_with = "spec", ignore_case = true)]
    to: Option<Form>,
    /// A spec for some datasets, or else `keep`, `gzip` or `none`. It may be repeated.
    #[arg(long = "rule", value_name = "GLOB=SPEC")]
    rules: Vec<String>,
    /// A TOML file with further rules
    #[arg(long = "rules", value_name = "FILE")]
    rule_file: Option<PathBuf>,
    /// New chunks: a shape such as 10,200,200, a size such as 4MiB, or `auto` to merge small ones. It may be repeated.
    #[arg(long, value_name = "[GLOB=]CHUNKS")]
    chunks: Vec<String>,
    /// Store the compressors that OUT needs inside it
    #[arg(long)]
    embed: bool,
    /// Replace OUT if it exists, or the files that it has already
    #[arg(long)]
    force: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Take the paths of a folder's files from standard input
    #[arg(long, hide = true)]
    worker: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    /// HDF5's own shuffle and gzip
    Gzip,
    /// No filter
    None,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let Arguments { input, output, json, .. } = arguments;
    let request = Request::new(runtime, arguments)?;
    if input.is_dir() {
        return folder::run(runtime, &request, arguments);
    }
    let report = repack(runtime, &request, arguments, [input, output])?;
    if *json { print_json(&report) } else { print(report.to_text()) }
}

fn repack(
    runtime: &Runtime,
    request: &Request,
    arguments: &Arguments,
    [input, output]: [&Path; 2],
) -> Result<Report> {
    let &Arguments { embed, force, worker: is_one_of_many, .. } = arguments;
    let (stamp, from) = (Stamp::of(input), File::open(input)?);
    places::check_output(input, output, force)?;
    let metadata = fs::metadata(input).map_err(failed("read", input))?;
    let staged = Staged::beside(output, &metadata).map_err(failed("write", output))?;

    let repack = || {
        let mut survey = Survey::of(runtime, &from)?;
        survey.tree.add_aliases(&request.globs());
        let top = is_one_of_many.then_some(&*arguments.input);
        places::check_other_files(input, output, &survey.other_files, top)?;
        let plans = request.plans(runtime, &from, &survey)?;
        if !is_one_of_many {
            request.check_used()?;
            request.warn_of_unused();
        }
        let replica = Replica::new(&from, staged.path(), &survey, &plans)?;
        let (carried, data): (Vec<_>, _) =
            survey.tree.datasets().into_iter().partition(|node| node.is_compressor());
        // What can't be embedded is refused before the long part.
        copy(runtime, &from, &replica, &carried, &plans)?;
        let embedded = carrying::settle(runtime, [&from, &replica.to], &plans, embed)?;
        let entries = copy(runtime, &from, &replica, &data, &plans)?;
        replica.to.close()?;
        copy_user_block(input, from.user_block_len()?, staged.file()).map_err(problem)?;
        if Stamp::of(input) != stamp {
            return Err(problem("another program has changed it meanwhile"));
        }
        Ok((entries, embedded))
    };
    let (entries, embedded) = (staged.while_syncing(repack).map_err(failed("write", output))?)
        .map_err(|error| error.within(format_args!("can't repack {}", shown(input))))?;
    let len = staged.file().metadata().map_err(failed("write", output))?.len();
    if is_one_of_many {
        let date = metadata.modified().and_then(|time| staged.file().set_modified(time));
        date.map_err(failed("write", output))?;
    }
    staged.publish(force).map_err(failed("write", output))?;

    Ok(Report::new(entries, embedded, [metadata.len(), len]))
}

fn copy(
    runtime: &Runtime,
    from: &File,
    replica: &Replica,
    nodes: &[&Node],
    plans: &HashMap<Address, Plan>,
) -> Result<Vec<Entry>> {
    let sizes = nodes.iter().map(|node| plans[&node.address].bytes);
    let progress = Progress::of_bytes(sizes.fold(0, u64::saturating_add));
    let copy = |node: &Node, plan: &Plan| {
        let old = from.dataset_at(node.address)?;
        // Asked for a virtual twin's extent, HDF5 would open its sources for writing.
        let is_virtual = old.storage == Storage::Virtual;
        let twin = (!is_virtual).then(|| Dataset::new(replica.twin(node.address)?)).transpose()?;
        let new = twin.as_ref().unwrap_or(&old);
        let transfer = Transfer { from: &old, to: new, progress: &progress };
        transfer.run(plan.change.is_none(), |values| replica.redirect(values, node))?;
        let Filtering { names, spec, .. } = Filtering::of(runtime, new);
        Ok(Entry {
            path: node.path().into(),
            filters: names,
            spec: spec.map(|spec| spec.to_string()),
            chunk_shape: new.chunk.clone(),
            changed: plan.change.is_some(),
            lossy: plan.is_lossy,
            input_bytes: old.stored_len()?,
            output_bytes: new.stored_len()?,
            notes: plan.notes.clone(),
            small_chunks: plan.small_chunks,
        })
    };
    let entry = |node: &Node| {
        let plan = &plans[&node.address];
        progress.part(node.path(), plan.bytes, || copy(node, plan)).map_err(within(node))
    };
    nodes.iter().copied().map(entry).collect()
}

fn copy_user_block(input: &Path, len: u64, mut output: &fs::File) -> io::Result<()> {
    io::copy(&mut fs::File::open(input)?.take(len), &mut output).map(drop)
}
