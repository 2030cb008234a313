//! `h5zwasm embed` and `h5zwasm extract`.

use std::path::{Path, PathBuf};

use clap::Args;
use h5zwasm::{Error, Result};
use h5zwasm_hdf5::embedded::{Embedded, Identity};
use serde::Serialize;

use crate::files;
use crate::hdf5::File;
use crate::output::{print, print_json, problem, shown, table};

pub const EMBED_EXAMPLES: &str = "\
The file is changed in place. A reader needs the filter, and H5ZWASM_EMBEDDED=allow.

Example:
  h5zwasm embed run.h5
  H5ZWASM_EMBEDDED=allow h5dump -d /t run.h5";

pub const EXTRACT_EXAMPLES: &str = "Examples:
  h5zwasm extract run.h5 mine && h5zwasm install mine.wasm
  h5zwasm extract run.h5 -o decoders && H5ZWASM_PATH=decoders h5dump run.h5";

#[derive(Args)]
pub struct EmbedArguments {
    /// An HDF5 or netCDF-4 file
    file: PathBuf,
    /// Store the installed build of a compressor even if the file carries another
    #[arg(long)]
    replace: bool,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct ExtractArguments {
    /// An HDF5 or netCDF-4 file that carries compressors
    file: PathBuf,
    /// The compressors [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The folder to put them in
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// Replace files of the same names that differ
    #[arg(long)]
    force: bool,
}

#[derive(Serialize)]
struct Report {
    compressors: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    name: String,
    sha256: String,
    bytes: usize,
    /// False for one that the file had already.
    added: bool,
}

pub fn embed(arguments: &EmbedArguments) -> Result<()> {
    let embed = |file: &File| file.with_carrier(|carrier| carrier.embed(arguments.replace));
    let (all, name) = (File::change(&arguments.file, embed)?, shown(&arguments.file));
    if arguments.json {
        let entry = |Embedded { identity, len, is_new }: Embedded| Entry {
            name: identity.name,
            sha256: identity.hash,
            bytes: len,
            added: is_new,
        };
        return print_json(&Report { compressors: all.into_iter().map(entry).collect() });
    }
    if all.is_empty() {
        return print([format!("No dataset of {name} uses h5zwasm, so it needs no compressor.")]);
    }
    let row = |Embedded { identity, len, is_new }: &Embedded| {
        let state = if *is_new { "added" } else { "there already" };
        vec![identity.name.clone(), state.into(), identity.hash.clone(), format!("{len} bytes")]
    };
    print(table(&all.iter().map(row).collect::<Vec<_>>(), 3))
}

pub fn extract(arguments: &ExtractArguments) -> Result<()> {
    let ExtractArguments { file: source, names, output, force } = arguments;
    let within = |error: Error| error.within(shown(source));
    let compressors = File::open(source)?.with_carrier(|carrier| {
        let read = |identity: Identity| {
            let wasm = carrier.read(&identity);
            let wasm = wasm.map_err(|it| it.within(format_args!("can't read `{}`", identity.name)));
            Ok((output.join(format!("{}.wasm", identity.name)), wasm?))
        };
        choose(carrier.list()?, names)?.into_iter().map(read).collect::<Result<Vec<_>>>()
    });
    let compressors = compressors.map_err(within)?;
    let differs = |path: &Path, wasm: &Vec<u8>| {
        path.symlink_metadata().is_ok() && files::read_wasm(path).as_ref() != Ok(wasm)
    };
    if let Some((path, _)) = compressors.iter().find(|(path, wasm)| !force && differs(path, wasm)) {
        return Err(problem(format_args!(
            "{} exists, and is not the file's; name another folder with --output, or add --force",
            shown(path)
        )));
    }
    compressors.iter().try_for_each(|(path, wasm)| files::write(path, wasm).map(drop))?;
    print(compressors.iter().map(|(path, _)| shown(path)))
}

fn choose(mut carried: Vec<Identity>, names: &[String]) -> Result<Vec<Identity>> {
    if carried.is_empty() {
        return Err(problem("it carries no compressors"));
    }
    let plain = |name: &String| name.trim().to_ascii_lowercase().trim_end_matches(".wasm").into();
    let names: Vec<String> = names.iter().map(plain).collect();
    if let Some(name) = names.iter().find(|name| carried.iter().all(|it| it.name != **name)) {
        let others = carried.iter().map(|it| &*it.name).collect::<Vec<_>>().join(", ");
        return Err(problem(format_args!("it doesn't carry `{name}`, only {others}")));
    }
    carried.retain(|it| names.is_empty() || names.contains(&it.name));
    match carried.windows(2).find(|pair| pair[0].name == pair[1].name) {
        Some(pair) => Err(problem(format_args!(
            "it carries several builds of `{}`; write out the one you want with `h5dump -b`",
            pair[0].name
        ))),
        None => Ok(carried),
    }
}
