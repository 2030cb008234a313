//! Putting the compressors that a file needs into it.

use std::collections::BTreeSet;

use h5zwasm::embedded::{self};
use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_format::embedded::{GROUP, Identity};

use super::store::Store;
use crate::hdf5::{File, Group};
use crate::safety::room::Room;
use crate::state::State;
use crate::{FILTER_ID, Params};

/// A compressor that a file needs, and carries.
pub struct Embedded {
    /// Which one it is.
    pub identity: Identity,
    /// Its size.
    pub len: usize,
    /// Whether it was stored just now.
    pub is_new: bool,
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

pub fn embed(file: &File, replace: bool) -> Result<Vec<Embedded>> {
    if !file.is_writable() {
        return Err(Error::new(ErrorKind::Io, "the file is open for reading only"));
    }
    if file.is_parallel() || file.is_swmr() {
        return Err(invalid("the file is open under MPI or SWMR; embed once it is closed"));
    }
    let store = Store::of(file)?;
    let names = needed(&store.root)?;
    if !names.is_empty() && store.root.has_attribute(c"_nc3_strict") {
        return Err(invalid(
            "the file has netCDF's classic model, which has no groups to keep compressors in; \
             convert it with `nccopy -k nc4`",
        ));
    }
    // Nothing is written unless all can be.
    let choose = |name: &String| {
        choose(&store, name, replace).map_err(|error| error.within(format!("can't embed `{name}`")))
    };
    let chosen: Vec<_> = names.iter().map(choose).collect::<Result<_>>()?;
    let new = chosen.iter().filter(|(embedded, _)| embedded.is_new);
    let new: Vec<_> = new.map(|(embedded, wasm)| (&embedded.identity, &wasm[..])).collect();
    if !new.is_empty() {
        Room::claim_bytes(file, new.iter().map(|(_, wasm)| wasm.len()).sum())?;
        store.put(&new)?;
        file.flush()?;
    }
    Ok(chosen.into_iter().map(|(embedded, _)| embedded).collect())
}

fn needed(root: &Group) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    let mut add = |path: &_| {
        let Some(dataset) = root.dataset(path)? else { return Ok(()) };
        for filter in dataset.filters()?.iter().filter(|it| it.id == FILTER_ID) {
            let spec = Params::from_words(filter.all_words()?)?.spec;
            names.extend(spec.names().into_iter().map(String::from));
        }
        Ok(())
    };
    let ours = [GROUP.to_bytes(), b"/"].concat();
    for path in root.paths()?.iter().filter(|path| !path.to_bytes().starts_with(&ours)) {
        add(path).map_err(|error: Error| error.within(format!("/{}", path.to_string_lossy())))?;
    }
    Ok(names)
}

/// The build that the file should end up with.
fn choose(store: &Store, name: &str, replace: bool) -> Result<(Embedded, Vec<u8>)> {
    let runtime = &State::get().runtime;
    let builds = store.builds_of(name);
    let sound = builds.iter().find_map(|it| Some(((*it).clone(), store.read(it).ok()?)));
    let is_installed = h5zwasm::probe::find(runtime, name).is_ok();
    let ((identity, wasm), is_new) = match sound {
        Some(carried) if !is_installed && builds.len() == 1 => (carried, false),
        sound => {
            let installed = embedded::installed(runtime, name)?;
            // The file's build may be the only one that reads its data.
            if !replace && builds.iter().any(|it| **it != installed.0) {
                return Err(invalid(
                    "the file carries another build than the installed one. If that reads all \
                     the data, embed with --replace (in Python, replace=True)",
                ));
            }
            let is_new = builds.len() != 1 || sound.is_none_or(|it| it.0 != installed.0);
            (installed, is_new)
        }
    };
    Ok((Embedded { identity, len: wasm.len(), is_new }, wasm))
}
