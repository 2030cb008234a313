//! `h5zwasm bench`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;
use h5zwasm::{ErrorKind, Result, Runtime, Settings, Spec, log};
use serde::Serialize;

use crate::data;
use crate::measure::{Figures, Measurement, measure, to_table};
use crate::output::{print, print_json, problem};
use crate::progress::Progress;

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm bench auto 'shuffle|zstd' 'quant(abs=0.01)' --data run.h5
  h5zwasm bench mine --data run.nc:/temperature --threads 1 --json";

#[derive(Args)]
pub struct Arguments {
    /// The pipelines, such as 'shuffle|zstd(level=3)'
    #[arg(required = true, value_name = "SPEC")]
    specs: Vec<String>,
    #[arg(long, value_name = "FILE", help = data::HELP)]
    data: PathBuf,
    /// How many threads work on each chunk [default: as for the filter]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Make `perf` show the compressors' functions by name
    #[arg(long)]
    perf: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn adjust(&self, settings: &mut Settings) {
        settings.perf_map |= self.perf;
        settings.threads =
            self.threads.and_then(|it| NonZero::new(it.into())).unwrap_or(settings.threads);
    }
}

#[derive(Serialize)]
struct Report<'a> {
    threads: usize,
    results: Vec<Figures<'a>>,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let specs = arguments.specs.iter().map(|text| text.parse()).collect::<Result<Vec<Spec>>>()?;
    specs.iter().try_for_each(|spec| runtime.check(spec))?;
    let (mut measurements, mut failed) = (Vec::new(), false);
    let mut served = vec![false; specs.len()];
    let samples = data::load(&arguments.data)?;
    let progress = Progress::of_steps(samples.len() * specs.len());
    for sample in samples {
        for (spec, served) in specs.iter().zip(&mut served) {
            match progress.part(&sample.name, 1, || measure(runtime, spec, &sample)) {
                Ok(measurement) => {
                    measurements.push(measurement);
                    *served = true;
                }
                Err(error) => {
                    // A file may well have some arrays that a pipeline doesn't take.
                    failed |= error.kind() != ErrorKind::Invalid;
                    let message = format!("no figures for \"{spec}\" on {}: {error}", sample.name);
                    log::warn_once(&message, &message);
                }
            }
        }
    }
    drop(progress);
    let threads = runtime.threads();
    if arguments.json {
        print_json(&Report {
            threads,
            results: measurements.iter().map(Measurement::figures).collect(),
        })?;
    } else if !measurements.is_empty() {
        print(to_table(&measurements))?;
        print([format!("\nIn memory, one chunk after another. Threads: {threads}")])?;
    }
    if failed || served.contains(&false) {
        Err(problem("not every pipeline could be measured"))
    } else {
        Ok(())
    }
}
