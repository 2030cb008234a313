//! `h5zwasm shim`.

use std::path::PathBuf;

use clap::Args;
use h5zwasm::{Registered, Result, Runtime};
use h5zwasm_hdf5::FILTER_ID;
use h5zwasm_platform::names;

use crate::hdf5::Filter;
use crate::output::{print, problem, shown};
use crate::{files, install};

pub const EXAMPLES: &str = "Example:
  h5zwasm install filter-32099.wasm && h5zwasm shim 32099";

/// `shim.c`, compiled.
const TEMPLATE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim.so"));
const MARKER: &[u8] = b"h5zwasm shim identity\0";

#[derive(Args)]
pub struct Arguments {
    /// The id of a registered filter, whose filter-ID.wasm is installed
    #[arg(value_parser = clap::value_parser!(u16).range(i64::from(Filter::FIRST_PLUGIN_ID)..))]
    id: u16,
    /// The folder to put it in [default: plugin-compat, beside the folder that `install` takes]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let Arguments { id, output } = arguments;
    if *id == FILTER_ID {
        return Err(problem(format_args!("{id} is h5zwasm's own id, which needs no shim")));
    }
    let beside = || Some(install::default_folder()?.with_file_name("plugin-compat"));
    let folder = output.clone().or_else(beside);
    let folder =
        folder.ok_or_else(|| problem("there is no plugin folder; name one with --output"))?;
    // A name has at most 200 characters, and the template has room for 1,024 bytes.
    let identity = format!("{id} {:.200}\0", Registered::new(runtime, *id).name()?);
    let mut library = TEMPLATE.to_vec();
    let at = library.windows(MARKER.len()).position(|bytes| bytes == MARKER);
    library[at.expect("shim.c has the marker")..][..identity.len()]
        .copy_from_slice(identity.as_bytes());
    let path = folder.join(names::shim(*id));
    files::write(&path, library)?;
    print([shown(&path)])
}
