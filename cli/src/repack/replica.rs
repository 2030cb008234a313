//! The new file's objects, links and attributes, and which old object each stands for.

use std::collections::HashMap;

use h5zwasm::{Result, log};

use super::plan::Plan;
use super::survey::Survey;
use crate::hdf5::{Address, Datatype, File, Kind, Muted, Node, Object, Part, Referent, Values};
use crate::output::{printable, problem};

pub struct Replica<'a> {
    from: &'a File,
    to: &'a File,
    addresses: HashMap<Address, Address>,
}

impl<'a> Replica<'a> {
    /// Makes everything but the values of datasets.
    pub fn new(
        from: &'a File,
        to: &'a File,
        survey: &Survey,
        plans: &HashMap<Address, Plan>,
    ) -> Result<Self> {
        let this = Self::outline(from, to, survey, plans)?;
        let annotate = |node| this.annotate(node).map_err(within(node));
        survey.tree.nodes.iter().try_for_each(annotate).map(|()| this)
    }

    /// Makes all objects and links, so that references have something to lead to.
    fn outline(
        from: &'a File,
        to: &'a File,
        survey: &Survey,
        plans: &HashMap<Address, Plan>,
    ) -> Result<Self> {
        let (nodes, mut muted) = (&survey.tree.nodes, Muted::default());
        let mut this = Self {
            from,
            to,
            addresses: HashMap::from([(nodes[0].address, to.root()?.address()?)]),
        };
        let mut open = |this: &mut Self, address| {
            this.open_or_create(address, plans.get(&address), &mut muted)
        };
        // Datasets may need a type before its link is made. Until then, closing it would delete it.
        let types = nodes.iter().filter(|node| node.kind == Kind::Datatype);
        let _types = types
            .map(|node| open(&mut this, node.address).map_err(within(node)))
            .collect::<Result<Vec<_>>>()?;
        for node in survey.unlinked.iter().filter_map(|address| survey.tree.get(*address)) {
            open(&mut this, node.address).and_then(|object| object.pin()).map_err(within(node))?;
        }
        for node in nodes.iter().filter(|node| !node.links.is_empty()) {
            let group = this.twin(node.address)?;
            for link in &node.links {
                let added = group.add_link(link, |address| open(&mut this, address));
                added.map_err(|error| error.within(node.path_of(link)))?;
            }
        }
        muted.end().map(|()| this)
    }

    fn open_or_create(
        &mut self,
        address: Address,
        plan: Option<&Plan>,
        muted: &mut Muted,
    ) -> Result<Object> {
        if self.addresses.contains_key(&address) {
            return self.twin(address);
        }
        let object = match plan {
            None => Object::create_like(self.to, &self.from.object_at(address)?)?,
            Some(plan) => {
                let old = self.from.dataset_at(address)?;
                let datatype = self.datatype(&old.datatype)?;
                let create = |list| old.create_like(self.to, &datatype, &list);
                match &plan.change {
                    Some((chunk, filters)) => create(old.list.with_filters(chunk, filters)?)?,
                    None => {
                        muted.during(&old.filters, || create(old.list.for_same_chunks()?))??
                    }
                }
            }
        };
        self.addresses.insert(address, object.address()?);
        Ok(object)
    }

    /// The new object for an old one.
    pub fn twin(&self, address: Address) -> Result<Object> {
        let twin = self
            .addresses
            .get(&address)
            .ok_or_else(|| problem("an object that it uses is damaged"))?;
        self.to.object_at(*twin)
    }

    fn datatype(&self, old: &Datatype) -> Result<Datatype> {
        old.committed()?.map_or_else(|| old.copy(), |address| self.twin(address)?.into_datatype())
    }

    /// Copies an object's attributes and its comment.
    fn annotate(&self, node: &Node) -> Result<()> {
        let (old, new) = (self.from.object_at(node.address)?, self.twin(node.address)?);
        for name in old.attribute_names()? {
            let copy = || {
                let attribute = old.attribute(&name)?;
                let mut values = attribute.values()?;
                if attribute.datatype.has_references() {
                    self.redirect(&mut values, node)?;
                }
                new.add_attribute(&name, &attribute, &self.datatype(&attribute.datatype)?, &values)
            };
            copy().map_err(|error| error.within(format_args!("the attribute {name:?}")))?;
        }
        let comment = old.comment()?;
        if comment.is_empty() { Ok(()) } else { new.set_comment(&comment) }
    }

    /// Makes references that were read from the old file lead into the new one.
    pub fn redirect(&self, values: &mut Values, holder: &Node) -> Result<()> {
        values.walk(|part| {
            let Part::Reference(mut reference) = part else { return Ok(()) };
            match reference.referent(self.from)? {
                Referent::Null | Referent::Foreign(_) => return Ok(()),
                Referent::Local(address, detail) if self.addresses.contains_key(&address) => {
                    return reference.point_to(self.to, self.addresses[&address], &detail);
                }
                Referent::Local(..) | Referent::Lost => reference.clear(),
            }
            let path = printable(holder.path());
            log::warn_once(
                &path,
                format_args!("{path} refers to a deleted object, so that reference becomes null"),
            );
            Ok(())
        })
    }
}

/// Says which object an error is about.
pub fn within(node: &Node) -> impl Fn(h5zwasm::Error) -> h5zwasm::Error {
    |error| error.within(node.path())
}
