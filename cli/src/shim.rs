//! `h5zwasm shim`.

use std::fs;
use std::path::PathBuf;

use clap::Args;
use h5zwasm::{Registered, Result, Runtime};
use h5zwasm_hdf5::FILTER_ID;
use h5zwasm_platform::names;
use sha2::{Digest, Sha256};

use crate::hdf5::Filter;
use crate::output::{print, problem, shown};
use crate::{files, install};

pub const EXAMPLES: &str = "Example:
  h5zwasm install filter-32099.wasm && h5zwasm shim 32099";

/// platform/shim, compiled.
const TEMPLATE: &[u8] = include_bytes!(env!("SHIM_TEMPLATE"));
const MARKER: &[u8] = b"h5zwasm shim identity\0";
/// The sizes of a page in the signatures of macOS.
const SIGNED_PAGES: [usize; 2] = [4 << 10, 16 << 10];

#[derive(Args)]
pub struct Arguments {
    /// The id of a registered filter, whose filter-ID.wasm is installed
    #[arg(value_parser = clap::value_parser!(u16).range(i64::from(Filter::FIRST_PLUGIN_ID)..))]
    id: u16,
    /// The folder to put it in [default: plugin-compat, beside the folder that `install` takes]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// For the packages of other platforms: their compiled shim, with ID in its name
    #[arg(long, hide = true)]
    template: Option<PathBuf>,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let Arguments { id, output, template } = arguments;
    if *id == FILTER_ID {
        return Err(problem(format_args!("{id} is h5zwasm's own id, which needs no shim")));
    }
    let beside = || Some(install::default_folder()?.with_file_name("plugin-compat"));
    let folder = output.clone().or_else(beside);
    let folder =
        folder.ok_or_else(|| problem("there is no plugin folder; name one with --output"))?;
    // A name has at most 200 characters, and the template has room for 1,024 bytes.
    let identity = format!("{id} {:.200}\0", Registered::new(runtime, *id).name()?);
    let (template, name) = match template {
        None => (TEMPLATE.into(), names::shim(id)),
        Some(path) => {
            let name = shown(path.file_name().unwrap_or_default().as_ref());
            let bytes = fs::read(path).map_err(files::failed("read", path))?;
            (bytes, name.replace("ID", &id.to_string()))
        }
    };
    let path = folder.join(name);
    files::write(&path, with_identity(&template, &identity)?)?;
    print([shown(&path)])
}

fn with_identity(template: &[u8], identity: &str) -> Result<Vec<u8>> {
    let mut library = template.to_vec();
    let at = position(&library, MARKER).ok_or_else(|| problem("the template is no shim"))?;
    library[at..][..identity.len()].copy_from_slice(identity.as_bytes());

    // macOS refuses a library whose signature doesn't fit. The linker's is just a list of the
    // pages' hashes. Other systems' libraries have no such list, so nothing is found in them.
    for page in SIGNED_PAGES {
        for start in (at - at % page..at + identity.len()).step_by(page) {
            let hash = |bytes: &[u8]| Sha256::digest(&bytes[start..bytes.len().min(start + page)]);
            let (old, new) = (hash(template), hash(&library));
            if let Some(listed) = position(&library, &old) {
                library[listed..][..new.len()].copy_from_slice(&new);
            }
        }
    }
    Ok(library)
}

fn position(bytes: &[u8], part: &[u8]) -> Option<usize> {
    bytes.windows(part.len()).position(|window| window == part)
}
