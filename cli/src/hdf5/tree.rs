//! All objects of a file, each once, however its links run.

use std::collections::HashMap;

use h5zwasm::Result;

use super::{Address, File, Kind, Link, Target};

pub struct Node {
    pub address: Address,
    pub kind: Kind,
    /// One for each hard link to it, the shortest first.
    pub paths: Vec<String>,
    pub links: Vec<Link>,
}

impl Node {
    pub fn path(&self) -> &str {
        &self.paths[0]
    }

    pub fn path_of(&self, link: &Link) -> String {
        format!("{}/{}", self.path().trim_end_matches('/'), link.name.to_string_lossy())
    }
}

#[derive(Default)]
pub struct Tree {
    /// The root comes first, and each other object behind a group that links to it.
    pub nodes: Vec<Node>,
    places: HashMap<Address, usize>,
}

impl Tree {
    pub fn of(file: &File) -> Result<Self> {
        let mut tree = Self::default();
        tree.add(file, file.root()?.address()?, "/".into())?;
        Ok(tree)
    }

    /// Adds an object and all that its hard links lead to.
    pub fn add(&mut self, file: &File, address: Address, path: String) -> Result<()> {
        let mut next = self.nodes.len();
        self.meet(file, address, path)?;
        while let Some(node) = self.nodes.get(next) {
            let hard = |link: &Link| match link.target {
                Target::Hard(address) => Some((address, node.path_of(link))),
                _ => None,
            };
            for (address, path) in node.links.iter().filter_map(hard).collect::<Vec<_>>() {
                self.meet(file, address, path)?;
            }
            next += 1;
        }
        Ok(())
    }

    fn meet(&mut self, file: &File, address: Address, path: String) -> Result<()> {
        if let Some(&place) = self.places.get(&address) {
            self.nodes[place].paths.push(path);
            return Ok(());
        }
        let read = || {
            let object = file.object_at(address)?;
            let kind = object.kind()?;
            Ok((kind, if kind == Kind::Group { object.links()? } else { Vec::new() }))
        };
        let (kind, links) = read().map_err(|error: h5zwasm::Error| error.within(&path))?;
        self.places.insert(address, self.nodes.len());
        self.nodes.push(Node { address, kind, paths: vec![path], links });
        Ok(())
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
}
