//! Following external links and virtual datasets into other files, for the file and its original
//! alike.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::path::{Path, PathBuf};

use h5zwasm::Result;
use h5zwasm_platform::paths;

use super::structure::Pairing;
use crate::folders::listed;
use crate::hdf5::{File, Kind, Object, Storage, Tree};
use crate::output::problem;

/// An object that a file and its original both name in the same words.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lead {
    /// The path of the link or the virtual dataset.
    pub from: String,
    is_virtual: bool,
    file: Vec<u8>,
    object: Vec<u8>,
}

/// The leads of the objects in `tree` that have the same ones in the original.
pub fn leads(file: &File, tree: &Tree, pairing: &Pairing) -> BTreeSet<Lead> {
    let mut found = BTreeSet::new();
    for (node, twin) in
        tree.nodes.iter().flat_map(|node| pairing.originals(node).map(move |twin| (node, twin)))
    {
        let mut add = |from: String, is_virtual, file: &CStr, object: &CStr| {
            found.insert(Lead {
                from,
                is_virtual,
                file: file.to_bytes().into(),
                object: object.to_bytes().into(),
            })
        };
        let old: BTreeSet<_> = twin
            .links
            .iter()
            .filter_map(|it| Some((&it.name, it.target.file()?, it.target.path_in_file()?)))
            .collect();
        for link in &node.links {
            if let Some((name, path)) = link.target.file().zip(link.target.path_in_file())
                && old.contains(&(&link.name, name, path))
            {
                add(node.path_of(link), false, name, path);
            }
        }
        // A dataset that can't be opened, or has other sources, is reported as such.
        let sources = |file: &File, address| {
            let dataset =
                file.dataset_at(address).ok().filter(|it| it.storage == Storage::Virtual)?;
            dataset.list.sources().ok()
        };
        let own = (node.kind == Kind::Dataset).then(|| sources(file, node.address)).flatten();
        if let Some(own) =
            own.filter(|own| Some(own) == sources(pairing.original, twin.address).as_ref())
        {
            own.iter().for_each(|source| {
                _ = add(node.path().into(), true, &source.file, &source.dataset)
            });
        }
    }
    found
}

impl Lead {
    /// Whether it leads to the values of a virtual dataset, and is no link.
    pub fn is_virtual(&self) -> bool {
        self.is_virtual
    }

    /// The file and the object, for people.
    pub fn name(&self) -> String {
        let [file, object] = [&self.file, &self.object].map(|it| String::from_utf8_lossy(it));
        format!("{file}:/{}", object.trim_start_matches('/'))
    }

    /// A virtual dataset's names may have `%b`, which stands for 0, 1 and so on. This is the lead
    /// with such a number, and whether it had a place for one.
    pub fn numbered(&self, number: usize) -> (Self, bool) {
        let mut has_place = false;
        let mut fill_in = |pattern: &[u8]| {
            let (mut name, mut bytes) = (Vec::new(), pattern.iter().copied().peekable());
            while let Some(byte) = bytes.next() {
                match bytes.next_if(|next| self.is_virtual && byte == b'%' && b"b%".contains(next))
                {
                    Some(b'b') => {
                        name.extend(number.to_string().bytes());
                        has_place = true;
                    }
                    _ => name.push(byte),
                }
            }
            name
        };
        let (file, object) = (fill_in(&self.file), fill_in(&self.object));
        (Self { file, object, ..self.clone() }, has_place)
    }

    /// The file that it names, as seen from the file at `from`.
    ///
    /// HDF5 would last try the working folder. There it might find the original's data, and so hide
    /// that a copy lacks its own. So that is tried only if `may_use_working_folder`.
    pub fn find(&self, from: &Path, may_use_working_folder: bool) -> Option<PathBuf> {
        if self.is_virtual && self.file == b"." {
            return Some(from.into());
        }
        let (name, folder) = (paths::from_bytes(&self.file), from.parent()?);
        let near = if name.is_absolute() { Path::new(name.file_name()?) } else { &name };
        let variable = if self.is_virtual { "HDF5_VDS_PREFIX" } else { "HDF5_EXT_PREFIX" };
        let prefixes =
            listed(variable).into_iter().map(|prefix| match prefix.strip_prefix("${ORIGIN}") {
                Ok(rest) => folder.join(rest),
                Err(_) => prefix,
            });
        let real_folder = paths::real(from).ok().and_then(|path| Some(path.parent()?.into()));
        let folders = prefixes
            .chain([folder.into()])
            .chain(may_use_working_folder.then(PathBuf::new))
            .chain(real_folder);
        let absolute = name.is_absolute().then(|| name.clone());
        absolute
            .into_iter()
            .chain(folders.map(|folder| folder.join(near)))
            .find(|path| path.is_file())
    }

    /// The object, in the file that [`Self::find`] has found.
    pub fn open(&self, path: Option<PathBuf>) -> Result<Object> {
        let file = File::open(&path.ok_or_else(|| problem("there is no such file"))?)?;
        file.object(&self.object[..])
    }
}
