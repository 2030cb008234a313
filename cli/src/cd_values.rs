//! `h5zwasm cd-values`.

use clap::{Args, ValueEnum};
use h5zwasm::{Result, Runtime, log};
use h5zwasm_hdf5::{FILTER_ID, Params};
use serde::Serialize;

use crate::output::{print, print_json};

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm cd-values 'shuffle|zstd(level=3)'
  h5repack -f \"$(h5zwasm cd-values --for h5repack 'bitshuffle|lz4')\" in.h5 out.h5
  nccopy -F \"*,$(h5zwasm cd-values --for nccopy 'shuffle|zstd')\" in.nc out.nc";

/// h5repack overruns an array when it is given more.
const H5REPACK_MAX_WORDS: usize = 20;

#[derive(Args)]
pub struct Arguments {
    /// The pipeline, such as 'shuffle|zstd(level=3)'
    spec: String,
    /// Print only the argument for this tool
    #[arg(long = "for", value_name = "TOOL")]
    tool: Option<Tool>,
    /// Print JSON instead of text
    #[arg(long, conflicts_with = "tool")]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Tool {
    /// The bare numbers, for H5Pset_filter
    C,
    /// What follows -f
    H5repack,
    /// What follows the variable's name and a comma in -F
    Nccopy,
}

#[derive(Serialize)]
struct Report {
    spec: String,
    filter_id: u16,
    cd_values: Vec<u32>,
    h5repack: String,
    nccopy: String,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let params = Params::new(arguments.spec.parse()?);
    let words = params.to_words()?;
    runtime.check(&params.spec)?;

    let count = words.len();
    if count > H5REPACK_MAX_WORDS && arguments.tool.is_none_or(|tool| tool == Tool::H5repack) {
        let message = format_args!(
            "this spec takes {count} values, and h5repack before HDF5 2.1 is safe only up to {H5REPACK_MAX_WORDS}"
        );
        log::warn_once("h5repack", message);
    }
    let numbers = words.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    // The 1 makes the filter optional. A program that appends without it then loses no chunk.
    let h5repack = format!("UD={FILTER_ID},1,{count},{numbers}");
    let nccopy = format!("{FILTER_ID},{numbers}");
    if arguments.json {
        let spec = params.spec.to_string();
        return print_json(&Report {
            spec,
            filter_id: FILTER_ID,
            cd_values: words,
            h5repack,
            nccopy,
        });
    }
    print(match arguments.tool {
        Some(Tool::C) => vec![numbers],
        Some(Tool::H5repack) => vec![h5repack],
        Some(Tool::Nccopy) => vec![nccopy],
        None => vec![
            format!("spec:      {}", params.spec),
            format!("filter id: {FILTER_ID}"),
            format!("cd_values: {numbers}"),
            format!("h5repack -f {h5repack}"),
            format!("nccopy -F '*,{nccopy}'"),
        ],
    })
}
