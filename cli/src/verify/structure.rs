//! Matching two files' objects by their links, and comparing those and their attributes.

use std::collections::{HashMap, VecDeque};
use std::ffi::CStr;

use h5zwasm::Result;

use super::provenance;
use super::report::{Fault, Finding};
use crate::hdf5::{
    Address, File, Node, Object, Part, Referent, Target, Tree, Values, is_bookkeeping,
};

pub struct Pairing<'a> {
    pub original: &'a File,
    file: &'a File,
    original_tree: &'a Tree,
    /// For an object of the original, the one that has its place in the file.
    twins: HashMap<Address, Address>,
    /// The other way round. There are several if links that led apart now lead to one object.
    originals: HashMap<Address, Vec<Address>>,
}

#[derive(Clone, Copy)]
pub enum Side {
    Original,
    File,
}

impl<'a> Pairing<'a> {
    /// What the file has beyond the original is no fault.
    pub fn new(
        (original, original_tree): (&'a File, &'a Tree),
        (file, tree): (&'a File, &'a Tree),
        findings: &mut Vec<Finding>,
    ) -> Self {
        let mut this = Self {
            original,
            file,
            original_tree,
            twins: HashMap::new(),
            originals: HashMap::new(),
        };
        let mut pairs = VecDeque::from([(&original_tree.nodes[0], &tree.nodes[0])]);
        while let Some((old, new)) = pairs.pop_front() {
            let known = this.originals.entry(new.address).or_default();
            if known.contains(&old.address) {
                continue;
            }
            known.push(old.address);
            this.twins.entry(old.address).or_insert(new.address);
            let links: HashMap<_, _> =
                new.links.iter().map(|link| (&link.name, &link.target)).collect();
            for link in &old.links {
                let cause = match (&link.target, links.get(&link.name)) {
                    // Another build of a compressor may have taken its place.
                    (Target::Hard(a), None)
                        if original_tree.get(*a).is_some_and(Node::is_compressor) =>
                    {
                        continue;
                    }
                    (_, None) => "it is missing",
                    (Target::Hard(a), Some(Target::Hard(b))) => {
                        match original_tree.get(*a).zip(tree.get(*b)) {
                            Some((a, b)) if a.kind != b.kind => "it is another kind of object",
                            // One that is damaged is not in the tree, and is reported as such.
                            pair => {
                                pairs.extend(pair);
                                continue;
                            }
                        }
                    }
                    (a, Some(b)) if a == *b => continue,
                    // What they lead to is compared.
                    (a @ Target::External(_), Some(b)) if a.path_in_file() == b.path_in_file() => {
                        continue;
                    }
                    _ => "the link leads elsewhere",
                };
                findings.push(Finding::new(&old.path_of(link), Fault::Differs, cause));
            }
        }
        this
    }

    pub fn originals(&self, node: &Node) -> impl Iterator<Item = &'a Node> + use<'a, '_> {
        self.originals
            .get(&node.address)
            .into_iter()
            .flatten()
            .filter_map(|it| self.original_tree.get(*it))
    }

    /// How an object's attributes fall short of the original's.
    pub fn attributes(&self, node: &Node) -> Vec<Finding> {
        let mut findings = Vec::new();
        for twin in self.originals(node) {
            let mut compare = || -> Result<()> {
                let (old, new) =
                    (self.original.object_at(twin.address)?, self.file.object_at(node.address)?);
                let has_view = self.original.is_view() || self.file.is_view();
                let names = old.attribute_names()?.into_iter();
                for name in names.filter(|name| !(has_view && is_bookkeeping(name))) {
                    if let Some(cause) = self.attribute(&old, &new, &name)?
                        && !provenance::explains(&old, &new, &name)?
                    {
                        findings.push(Finding::new(
                            node.path(),
                            Fault::Differs,
                            format_args!("the attribute {name:?} {cause}"),
                        ));
                    }
                }
                Ok(())
            };
            if let Err(error) = compare() {
                findings.push(Finding::new(
                    node.path(),
                    Fault::Unchecked,
                    error.within("the original"),
                ));
            }
        }
        findings
    }

    fn attribute(&self, old: &Object, new: &Object, name: &CStr) -> Result<Option<&'static str>> {
        if !new.has_attribute(name)? {
            return Ok(Some("is missing"));
        }
        let (old, new) = (old.attribute(name)?, new.attribute(name)?);
        if !old.datatype.equals(&new.datatype) || old.shape()? != new.shape()? {
            return Ok(Some("has another type or shape"));
        }
        let is_same = self.flatten(Side::Original, &mut old.values()?)?
            == self.flatten(Side::File, &mut new.values()?)?;
        Ok((!is_same).then_some("has another value"))
    }

    /// Bytes that are the same for both sides if their values are. References to objects that no
    /// link leads to count as null.
    pub fn flatten(&self, side: Side, values: &mut Values) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        let (file, in_file): (_, &dyn Fn(Address) -> Option<Address>) = match side {
            Side::Original => (self.original, &|address| self.twins.get(&address).copied()),
            Side::File => {
                (self.file, &|address| self.originals.contains_key(&address).then_some(address))
            }
        };
        values.walk(|part| {
            match part {
                Part::Bytes(bytes) => out.extend(bytes),
                Part::Length(len) => out.extend(len.unwrap_or(usize::MAX).to_le_bytes()),
                Part::Reference(mut reference) => match reference.referent(file)? {
                    Referent::Local(address, detail) if in_file(address).is_some() => {
                        out.extend(in_file(address).iter().flat_map(|it| it.0.to_le_bytes()));
                        out.extend(detail.encode()?);
                    }
                    Referent::Foreign(name) => out.extend(name.as_bytes_with_nul()),
                    _ => out.extend([0; 8]),
                },
            }
            Ok(())
        })?;
        Ok(out)
    }
}
