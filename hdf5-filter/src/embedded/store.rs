//! The group in which a file keeps its compressors.

use std::ffi::{CStr, CString};

use h5zwasm::Result;
use h5zwasm::embedded::{Identity, check_size};

use crate::FILTER_ID;
use crate::hdf5::{Dataset, File, Group};
use crate::params::corrupt;

/// Its name, in the root group.
pub const GROUP: &CStr = c"_h5zwasm";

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
            _ => Err(corrupt("it was itself compressed with h5zwasm; embed it again")),
        };
        let group = self.group.as_ref().ok_or_else(|| corrupt("it is gone"))?;
        let wasm = group.load(&link(identity), admit)?;
        identity.check(&wasm).map(|()| wasm)
    }

    /// Stores a compressor in place of all others of its name.
    pub fn put(&mut self, identity: &Identity, wasm: &[u8]) -> Result<()> {
        let group = match &mut self.group {
            Some(group) => group,
            none => none.insert(self.root.create_group(GROUP)?),
        };
        if self.entries.contains(identity) {
            group.remove(&link(identity))?;
        }
        group.store(&link(identity), wasm)?;
        let mut others =
            self.entries.iter().filter(|it| it.name == identity.name && *it != identity);
        others.try_for_each(|other| group.remove(&link(other)))
    }
}
