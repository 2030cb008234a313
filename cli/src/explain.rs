//! `h5zwasm explain`.

use clap::Args;
use h5zwasm::{Resources, Result, Runtime, Spec};

use crate::output::{print, problem};

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm explain 'best(a=[lz4], b=[shuffle|zstd])'
  h5zwasm explain 'best(a=[lz4], b=[zstd])' --set pressio:nthreads=8 --set /best/a:pressio:nthreads=1";

#[derive(Args)]
pub struct Arguments {
    /// The pipeline, such as 'best(a=[lz4], b=[shuffle|zstd])'
    spec: String,
    /// Try a setting, such as pressio:nthreads=8 or /best/a:pressio:nthreads=1
    #[arg(long = "set", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let (spec, mut resources) =
        (runtime.complete(&arguments.spec.parse::<Spec>()?)?, Resources::default());
    runtime.check(&spec)?;
    for setting in &arguments.settings {
        let pair = setting.split_once('=');
        let (key, value) =
            pair.ok_or_else(|| problem(format_args!("`{setting}` is not KEY=VALUE")))?;
        resources.set(Some(&spec), key, Some(value))?;
    }
    print(runtime.grant(resources)?.explain(&spec)?.lines())
}
