//! Taking the component out of one of the wheels numcodecs-wasm-*.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use h5zwasm::{Result, probe};
use h5zwasm_format::spec::is_name;
use zip::ZipArchive;

use crate::files;
use crate::output::{problem, shown};

/// The component in a `.wasm` file or in a wheel, and the path that names it. For a wheel, that is
/// `numcodecs-NAME.wasm`, which hides no stock compressor.
pub fn component_in(path: &Path) -> Result<(PathBuf, Vec<u8>)> {
    if !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("whl")) {
        return Ok((path.into(), files::read_wasm(path)?));
    }
    let file = File::open(path).map_err(files::failed("read", path))?;
    let (name, wasm) =
        codec_in(file).map_err(|it| it.within(format_args!("can't use {}", shown(path))))?;
    Ok((format!("numcodecs-{}.wasm", name.replace('_', "-")).into(), wasm))
}

fn codec_in(wheel: File) -> Result<(String, Vec<u8>)> {
    let damaged = |error| problem(format_args!("it is damaged, or no wheel ({error})"));
    let mut archive = ZipArchive::new(wheel).map_err(damaged)?;
    for index in 0..archive.len() {
        let entry = archive.by_index(index).map_err(damaged)?;
        let path = entry.name().map_err(damaged)?;
        let name =
            path.strip_prefix("numcodecs_wasm_").and_then(|it| it.strip_suffix("/codec.wasm"));
        let Some(name) = name.filter(|name| is_name(name)).map(String::from) else { continue };
        if entry.size() > probe::MAX_FILE_BYTES {
            return Err(problem("its codec is larger than 64 MiB"));
        }
        let mut wasm = Vec::new();
        // One byte more lets the reader reach the end, where it checks the checksum.
        let read = entry.take(probe::MAX_FILE_BYTES + 1).read_to_end(&mut wasm);
        return read.map(|_| (name, wasm)).map_err(|error| damaged(error.into()));
    }
    Err(problem("it has no codec.wasm. Only wheels such as numcodecs-wasm-zfp have one"))
}
