//! `h5zwasm repack`.

mod carrying;
mod folder;
mod job;
mod loss;
mod master;
mod places;
mod plan;
mod provenance;
mod relinking;
mod replica;
mod report;
mod request;
mod rule_file;
mod rules;
mod staging;
mod survey;
mod transfer;

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use h5zwasm::{Result, Runtime};

use crate::linked;
use crate::output::{print, print_json};
use job::{Company, Job};
use relinking::Names;
use request::Request;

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
  h5zwasm repack out.h5 for-colleague.h5 --to gzip
  h5zwasm repack in.nc for-anyone.nc --spec 'quant(digits=3)' --to gzip";

#[derive(Args)]
pub struct Arguments {
    /// An HDF5 or netCDF file, or a folder of them. It is never changed.
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The new file or folder. A file appears only when it is complete.
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The pipeline for datasets that no rule matches, or `keep` to leave them [default: auto]
    #[arg(long)]
    spec: Option<String>,
    /// A form that any HDF5 can read. With gzip, a lossy spec or rule still applies its loss.
    #[arg(long, value_name = "FORM", ignore_case = true)]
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
    /// Also repack the files that IN's links and virtual datasets lead to [default: for NeXus files]
    #[arg(long)]
    follow: bool,
    /// Repack IN alone, even if it is a NeXus master file
    #[arg(long, conflicts_with = "follow")]
    no_follow: bool,
    /// Don't state the loss in attributes and `history`, and leave all attributes as they are
    #[arg(long)]
    no_provenance: bool,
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
    if let (Some(_), Some(Form::None)) = (&arguments.spec, arguments.to) {
        let message = "--spec cannot be used with --to none, as nothing would get smaller\n";
        clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
    }
    let request = Request::new(runtime, arguments)?;
    if input.is_dir() {
        return folder::run(runtime, &request, arguments);
    }
    let report = if arguments.follow || !arguments.no_follow && linked::is_master(input) {
        master::run(runtime, &request, arguments)?
    } else {
        let (request, names, company) = (&request, &Names::default(), Company::None);
        Job { runtime, request, arguments, input, output, names, standing: None, company }.run()?
    };
    if *json { print_json(&report) } else { print(report.to_text()) }
}
