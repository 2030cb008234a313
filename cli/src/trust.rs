//! `h5zwasm trust`.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use clap::Args;
use h5zwasm::probe;
use h5zwasm::{Result, Runtime};
use h5zwasm_format::embedded::hash_of;
use h5zwasm_format::spec::is_name;
use h5zwasm_platform::paths;

use crate::files;
use crate::output::{print, shown};

pub const EXAMPLES: &str = "\
Examples:
  h5zwasm trust mine
  h5zwasm trust mine --remove";

#[derive(Args)]
pub struct Arguments {
    /// An installed compressor's name, or a .wasm file. Its hash goes into trusted.sha256 beside
    /// it. If it then loops, the job hangs, and if it writes what it can't read, that data is lost.
    #[arg(value_name = "NAME|FILE")]
    compressor: PathBuf,
    /// Take the hash off the list
    #[arg(long)]
    remove: bool,
}

pub fn run(runtime: &Runtime, arguments: &Arguments) -> Result<()> {
    let name = shown(&arguments.compressor).to_ascii_lowercase();
    let name =
        name.strip_suffix(".wasm").filter(|_| !arguments.compressor.exists()).unwrap_or(&name);
    let path =
        if is_name(name) { probe::find(runtime, name)? } else { arguments.compressor.clone() };
    let wasm = files::read_wasm(&path)?;
    if !arguments.remove {
        precompile(runtime, &path, &wasm, true)?;
    }
    set(&path, &wasm, !arguments.remove)?;
    let state = if arguments.remove { "not trusted" } else { "trusted" };
    print([format!("{} is {state}. SHA-256: {}", shown(&path), hash_of(&wasm))])?;

    // Trust belongs to a folder, so it does nothing for a copy elsewhere.
    let real = |path: &Path| paths::real(path).ok();
    match probe::find(runtime, &files::stem(&path)) {
        Ok(used) if real(&probe::list_beside(&used)) != real(&probe::list_beside(&path)) => print(
            [format!("That is not the installed copy, {}, which is unchanged.", shown(&used))],
        ),
        _ => Ok(()),
    }
}

/// Checks that the compressor loads, and leaves its machine code in the cache.
pub fn precompile(runtime: &Runtime, path: &Path, wasm: &[u8], trusted: bool) -> Result<()> {
    let name = files::stem(path);
    probe::describe(runtime, &name, wasm)
        .and_then(|_| probe::pin(runtime, &name, wasm, trusted))
        .map_err(|error| error.within(format_args!("can't load {}", shown(path))))
}

/// Adds or removes the line for a compressor that is, or will be, at `path`.
pub fn set(path: &Path, wasm: &[u8], trusted: bool) -> Result<()> {
    let (list, hash) = (probe::list_beside(path), hash_of(wasm));
    if probe::is_listed(&list, &hash) == trusted {
        return Ok(());
    }
    let old = match fs::read(&list) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.map_err(files::failed("read", &list))?,
    };
    let old = String::from_utf8_lossy(&old);
    let kept = |line: &&str| !line.is_empty() && !line.to_ascii_lowercase().contains(&hash);
    let mut text: String =
        old.split(['\n', '\r']).filter(kept).flat_map(|line| [line, "\n"]).collect();
    if trusted {
        text += &format!("{hash}  {}\n", shown(path.file_name().unwrap_or_default().as_ref()));
    }
    files::write(&list, text).map(drop)
}
