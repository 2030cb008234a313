//! The group in which a file keeps its compressors.

use std::ffi::CString;

use h5zwasm::{Error, Result};
use h5zwasm_format::embedded::{GROUP, Identity, check_size};

use crate::FILTER_ID;
use crate::hdf5::{Dataset, File, Group};

pub struct Store {
    pub root: Group,
    group: Option<Group>,
    /// Sorted. Anything else in the group is ignored, such as the dimensions that netCDF adds.
    pub entries: Vec<Identity>,
}

fn link(identity: &Identity) -> CString {
    CString::new(identity.to_string()).unwrap_or_default()
}

impl Store {
    pub fn of(file: &File) -> Result<Self> {
        let root = file.root()?;
        let group = root.group(GROUP)?;
        let paths = group.as_ref().map(Group::paths).transpose()?.unwrap_or_default();
        let mut entries: Vec<_> =
            paths.iter().filter_map(|path| Identity::parse(path.to_str().ok()?)).collect();
        entries.sort();
        Ok(Self { root, group, entries })
    }

    /// There is at most one, unless a replacement was cut short.
    pub fn builds_of(&self, name: &str) -> Vec<&Identity> {
        self.entries.iter().filter(|it| it.name == name).collect()
    }

    pub fn read(&self, identity: &Identity) -> Result<Vec<u8>> {
        // Such a decoder could need itself.
        let admit = |dataset: &Dataset, len| match dataset.filters()? {
            filters if filters.iter().all(|it| it.id != FILTER_ID) => check_size(len),
            _ => Err(Error::corrupt("it was itself compressed with h5zwasm; embed it again")),
        };
        let group = self.group.as_ref().ok_or_else(|| Error::corrupt("it is gone"))?;
        let wasm = group.load(&link(identity), admit)?;
        identity.check(&wasm).map(|()| wasm)
    }

    /// Stores each compressor in place of all others of its name.
    pub fn put(self, compressors: &[(&Identity, &[u8])]) -> Result<()> {
        let store_all = |group: &Group| {
            compressors.iter().try_for_each(|(identity, wasm)| {
                if self.entries.contains(identity) {
                    group.remove(&link(identity))?;
                }
                group.store(&link(identity), wasm)
            })
        };
        let Some(group) = &self.group else { return self.root.create_group(GROUP, store_all) };
        store_all(group)?;
        // The old builds go last, so that nothing new is written over them.
        let is_replaced =
            |old: &&Identity| compressors.iter().any(|(new, _)| new.name == old.name && new != old);
        self.entries.iter().filter(is_replaced).try_for_each(|old| group.remove(&link(old)))
    }
}
