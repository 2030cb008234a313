//! The user's cache of compiled code.
//!
//! An [entry](super::entry) is written under another name and then renamed, so nothing is locked.
//! A failure of any kind means compiling again, and nothing else.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use h5zwasm_format::Result;
use h5zwasm_platform::files::{create_private_folder, is_private, is_private_folder};
use h5zwasm_platform::process::max_file_len;
use wasmtime::Engine;
use wasmtime::component::Component;

use super::entry::{self, Entry, SUFFIX};

const UNFINISHED: &str = ".h5zwasm-part";
const MAX_BYTES: u64 = 512 << 20;

pub struct Cache {
    folders: Vec<PathBuf>,
}

impl Cache {
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders }
    }

    /// The component with this hash, from the cache or else from `compile`.
    pub fn load(
        &self,
        engine: &Engine,
        hash: &str,
        compile: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Component> {
        #[expect(unsafe_code, reason = "wasmtime can't check machine code")]
        // SAFETY: `code` comes from `compile`, now or in an earlier process of this user's. Only
        // files are read that nobody else could write.
        let run = |code: &[u8]| unsafe { entry::load(engine, code) };

        let entry = Entry::new(engine, hash);
        let read =
            |folder: &Path| entry.read(folder, |it| is_private_folder(folder) && is_private(it));
        if let Some(component) = self.folders.iter().find_map(|folder| run(&read(folder)?).ok()) {
            return Ok(component);
        }
        let code = compile()?;
        if let Some(folder) = self.folders.iter().find(|it| write(it, &entry, &code).is_ok()) {
            prune(folder, MAX_BYTES);
        }
        run(&code)
    }
}

fn write(folder: &Path, entry: &Entry, code: &[u8]) -> io::Result<()> {
    let bytes = entry.sealed(code);
    // Writing past `ulimit -f` would end the process.
    if bytes.len() as u64 > max_file_len() {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    create_private_folder(folder)?;
    if !is_private_folder(folder) {
        let folder = folder.display();
        let message =
            format_args!("not caching compiled code in {folder}, as other users can write there");
        crate::log::warn_once("cache", message);
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut file = tempfile::Builder::new().suffix(UNFINISHED).tempfile_in(folder)?;
    file.write_all(&bytes)?;
    file.persist(folder.join(&entry.name))?;
    Ok(())
}

/// Removes the oldest entries beyond `max_bytes`, and what killed processes left unfinished.
fn prune(folder: &Path, max_bytes: u64) {
    let mut entries = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else { continue };
        let written = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(SUFFIX) {
            entries.push((written, metadata.len(), entry.path()));
        } else if name.ends_with(UNFINISHED)
            && written.elapsed().is_ok_and(|age| age > Duration::from_hours(24))
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    entries.sort();
    let mut kept = 0;
    for (_, len, path) in entries.into_iter().rev() {
        kept += len;
        if kept > max_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::sandbox::config::{Checks, TARGET};

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    fn engine(cpu: Option<&str>) -> Engine {
        let mut config = Checks::of(b"", false).config(TARGET);
        if let Some(target) = cpu {
            // Naming the target turns off the search for this CPU's features.
            config.target(target).unwrap();
        }
        Engine::new(&config).unwrap()
    }

    #[test]
    fn two_cpus_share_a_folder_but_never_an_entry() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(vec![folder.path().join("cache")]);
        let engines = [engine(None), engine(Some("x86_64-unknown-linux-gnu"))];
        let compiled = Cell::new(0);
        let load_both = || {
            for engine in &engines {
                let compile = || {
                    compiled.set(compiled.get() + 1);
                    Ok(engine.precompile_component(EMPTY_COMPONENT).unwrap())
                };
                cache.load(engine, "abc", compile).unwrap();
            }
        };
        load_both();
        load_both();
        assert_eq!(compiled.get(), 2);

        let [native, plain] =
            engines.each_ref().map(|engine| cache.folders[0].join(Entry::new(engine, "abc").name));
        fs::copy(native, plain).unwrap();
        load_both();
        assert_eq!(compiled.get(), 3);
    }

    #[test]
    fn pruning_takes_the_oldest_entries_and_nothing_foreign() {
        let folder = tempfile::tempdir().unwrap();
        let names = [
            "thesis.tex".into(),
            format!("a{UNFINISHED}"),
            format!("b{SUFFIX}"),
            format!("c{SUFFIX}"),
        ];
        for (second, name) in (1..).zip(&names) {
            let mut file = fs::File::create(folder.path().join(name)).unwrap();
            file.write_all(&[0; 100]).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        prune(folder.path(), 150);
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [true, false, false, true]);
    }
}
