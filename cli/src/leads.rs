//! External links and the sources of virtual datasets, and the files that HDF5 finds for them.

use std::iter;
use std::path::{Path, PathBuf};

use h5zwasm::Result;
use h5zwasm_platform::paths;

use crate::folders::listed;
use crate::hdf5::{File, Kind, Link, Node, Object, Storage};
use crate::output::problem;

/// An object in another file, as a file names it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lead {
    /// The path of the link or the virtual dataset.
    pub from: String,
    /// Whether it leads to the values of a virtual dataset, and is no link.
    pub is_virtual: bool,
    pub file: Vec<u8>,
    pub object: Vec<u8>,
}

impl Lead {
    /// That of a group's link, if it is an external one.
    pub fn of_link(group: &Node, link: &Link) -> Option<Self> {
        let [file, object] =
            [link.target.file()?, link.target.path_in_file()?].map(|it| it.to_bytes().into());
        Some(Self { from: group.path_of(link), is_virtual: false, file, object })
    }

    /// One for each mapping, if the object is a virtual dataset that can be read.
    pub fn of_sources(file: &File, node: &Node) -> Vec<Self> {
        let dataset =
            (node.kind == Kind::Dataset).then(|| file.dataset_at(node.address).ok()).flatten();
        let sources =
            dataset.filter(|it| it.storage == Storage::Virtual).map(|it| it.list.sources());
        let sources = sources.into_iter().flatten().flatten();
        let lead = |[file, object]: [Vec<u8>; 2]| Self {
            from: node.path().into(),
            is_virtual: true,
            file,
            object,
        };
        sources.map(|it| lead([it.file, it.dataset].map(Into::into))).collect()
    }

    pub fn is_within_file(&self) -> bool {
        self.is_virtual && self.file == b"."
    }

    /// A plain name as this kind of lead must spell it.
    pub fn escape(&self, name: &[u8]) -> Vec<u8> {
        let count = |byte: u8| if self.is_virtual && byte == b'%' { 2 } else { 1 };
        name.iter().flat_map(|byte| iter::repeat_n(*byte, count(*byte))).collect()
    }

    /// What it stands for, each with the file that HDF5 would find from the one at `from`. A
    /// pattern ends with the first file or object that is missing.
    pub fn targets(&self, from: &Path) -> Vec<(Self, Option<PathBuf>)> {
        let target = |number| {
            let (lead, is_numbered) = self.numbered(number);
            let path = lead.find(from, true);
            let is_there = || {
                path.is_some() && (lead.object == self.object || lead.open(path.clone()).is_ok())
            };
            (if is_numbered { is_there() } else { number == 0 }).then_some((lead, path))
        };
        (0..).map_while(target).collect()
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
        if self.is_within_file() {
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
