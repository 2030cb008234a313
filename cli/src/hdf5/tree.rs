//! All objects of a file, each once, however its links run.

use std::collections::{BTreeSet, HashMap};
use std::ffi::CString;

use h5zwasm::{Error, Result};
use h5zwasm_hdf5::embedded::GROUP;

use super::view::PREFIX_OF_NAMESAKE;
use super::{Address, File, Kind, Link, Target};

/// As many soft links as HDF5 follows in one path.
const MAX_HOPS: usize = 16;

/// Each link's target, by its group and its name.
type Index<'a> = HashMap<(Address, &'a [u8]), &'a Target>;

pub struct Node {
    pub address: Address,
    pub kind: Kind,
    /// One for each hard link to it, the shortest first, and then its aliases.
    pub paths: Vec<String>,
    pub links: Vec<Link>,
}

impl Node {
    pub fn path(&self) -> &str {
        &self.paths[0]
    }

    /// Whether it lies in the group of the compressors that its file carries.
    pub fn is_compressor(&self) -> bool {
        let group = self.path().strip_prefix('/').and_then(|path| path.split_once('/'));
        group.is_some_and(|(name, _)| name.as_bytes() == GROUP.to_bytes())
    }

    pub fn path_of(&self, link: &Link) -> String {
        self.paths_of(link).next().expect("it has a path")
    }

    /// One for each of its own.
    pub fn paths_of(&self, link: &Link) -> impl Iterator<Item = String> {
        let name = link.name.to_string_lossy();
        self.paths.iter().map(move |path| format!("{}/{name}", path.trim_end_matches('/')))
    }
}

#[derive(Default)]
pub struct Tree {
    /// The root comes first, and each other object behind a group that links to it.
    pub nodes: Vec<Node>,
    /// The paths of objects that can't be opened, each with the cause.
    pub damaged: Vec<(String, Error)>,
    places: HashMap<Address, usize>,
}

impl Tree {
    pub fn of(file: &File) -> Result<Self> {
        let tree = Self::salvaged(file)?;
        tree.check().map(|()| tree)
    }

    /// The same, where only damage to the root is an error.
    pub fn salvaged(file: &File) -> Result<Self> {
        Self::beneath(file, file.root()?.address()?, "/".into())
    }

    /// The same for one object, which is called `path`, and all that it leads to.
    pub fn beneath(file: &File, address: Address, path: String) -> Result<Self> {
        let mut tree = Self::default();
        tree.walk(file, address, path);
        if tree.nodes.is_empty() { tree.check().map(|()| tree) } else { Ok(tree) }
    }

    /// Adds an object and all that its hard links lead to.
    pub fn add(&mut self, file: &File, address: Address, path: String) -> Result<()> {
        self.walk(file, address, path);
        self.check()
    }

    /// Fails if an object is damaged.
    pub fn check(&self) -> Result<()> {
        self.damaged.first().map_or(Ok(()), |(path, error)| Err(error.clone().within(path)))
    }

    fn walk(&mut self, file: &File, address: Address, path: String) {
        let mut next = self.nodes.len();
        self.meet(file, address, path);
        while let Some(node) = self.nodes.get(next) {
            let hard = |link: &Link| match link.target {
                Target::Hard(address) => Some((address, node.path_of(link))),
                _ => None,
            };
            for (address, path) in node.links.iter().filter_map(hard).collect::<Vec<_>>() {
                self.meet(file, address, path);
            }
            next += 1;
        }
    }

    fn meet(&mut self, file: &File, address: Address, path: String) {
        if let Some(&place) = self.places.get(&address) {
            return self.nodes[place].paths.push(path);
        }
        let read = || {
            let object = file.object_at(address)?;
            let kind = object.kind()?;
            Ok((kind, if kind == Kind::Group { object.links()? } else { Vec::new() }))
        };
        match read() {
            Ok((kind, links)) => {
                self.places.insert(address, self.nodes.len());
                self.nodes.push(Node { address, kind, paths: vec![path], links });
            }
            Err(error) => self.damaged.push((path, error)),
        }
    }

    /// Gives objects the paths of the soft links to them, any of these that lead to them, and
    /// those by which netCDF knows them.
    pub fn add_aliases(&mut self, paths: &[&str]) {
        let links = || self.nodes.iter().flat_map(|it| it.links.iter().map(move |link| (it, link)));
        let index: Index =
            links().map(|(it, link)| ((it.address, link.name.as_bytes()), &link.target)).collect();
        let root = self.nodes[0].address;
        let find = |start, path: &[u8]| resolve(&index, [root, start], path, &mut 0);
        let soft = links()
            .filter(|(_, link)| matches!(link.target, Target::Soft(_)))
            .map(|(it, link)| (find(it.address, link.name.as_bytes()), it.path_of(link)));
        let given = paths.iter().map(|path| (find(root, path.as_bytes()), path.to_string()));
        for (address, path) in soft.chain(given).collect::<Vec<_>>() {
            if let Some(&place) = address.and_then(|it| self.places.get(&it)) {
                self.nodes[place].paths.push(path);
            }
        }
        for node in &mut self.nodes {
            let parts = node.path().split_once(PREFIX_OF_NAMESAKE).filter(|it| it.0.ends_with('/'));
            node.paths.extend(parts.map(|(group, name)| format!("{group}{name}")));
        }
    }

    /// The names of the files that its external links lead to.
    pub fn linked_files(&self) -> BTreeSet<CString> {
        let links = self.nodes.iter().flat_map(|node| &node.links);
        links.filter_map(|link| link.target.file()).map(Into::into).collect()
    }

    pub fn get(&self, address: Address) -> Option<&Node> {
        self.places.get(&address).map(|place| &self.nodes[*place])
    }

    /// Its datasets, sorted by path.
    pub fn datasets(&self) -> Vec<&Node> {
        let mut nodes: Vec<_> = self.nodes.iter().filter(|it| it.kind == Kind::Dataset).collect();
        nodes.sort_by_key(|node| node.path());
        nodes
    }

    /// The same, without the compressors that the file carries.
    pub fn data(&self) -> impl Iterator<Item = &Node> {
        self.datasets().into_iter().filter(|node| !node.is_compressor())
    }
}

/// The object that `path` leads to from the group `start`, unless it lies in another file.
fn resolve(
    index: &Index,
    [root, start]: [Address; 2],
    path: &[u8],
    hops: &mut usize,
) -> Option<Address> {
    let start = if path.starts_with(b"/") { root } else { start };
    let mut names = path.split(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
    names.try_fold(start, |group, name| match index.get(&(group, name))? {
        Target::Hard(address) => Some(*address),
        Target::Soft(path) if *hops < MAX_HOPS => {
            *hops += 1;
            resolve(index, [root, group], path.as_bytes(), hops)
        }
        _ => None,
    })
}
