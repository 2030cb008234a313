//! The new file's objects, links and attributes, and which old object each stands for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;

use h5zwasm::{Result, log};
use h5zwasm_conventions::states_precision;

use super::plan::Plan;
use super::provenance::{self, HISTORY};
use super::relinking::Names;
use super::survey::Survey;
use crate::hdf5::{
    Address, CreationList, Datatype, File, Kind, Muted, Node, Object, Part, Referent, Values,
};
use crate::output::{printable, problem};

/// The second outline is right, unless its fill values change what the file can share.
const MAX_OUTLINES: usize = 4;
/// Where the first outline takes an object to lie that it has not made yet.
const NOWHERE: Address = Address(0);

pub struct Replica<'a> {
    from: &'a File,
    pub to: File,
    survey: &'a Survey,
    plans: &'a HashMap<Address, Plan>,
    names: &'a Names,
    addresses: HashMap<Address, Address>,
    /// The addresses of the outline before this one.
    guesses: HashMap<Address, Address>,
    /// The objects that a fill value was pointed to before they were made.
    guessed: RefCell<Vec<Address>>,
}

impl<'a> Replica<'a> {
    /// Makes a file at `path`, with everything but the values of datasets.
    pub fn new(
        from: &'a File,
        path: &Path,
        survey: &'a Survey,
        plans: &'a HashMap<Address, Plan>,
        names: &'a Names,
    ) -> Result<Self> {
        // A fill value is fixed when its dataset is made, so one in a cycle needs an address ahead
        // of time. HDF5 puts objects in the same places if it is given the same calls again.
        let mut guesses = HashMap::new();
        for _ in 0..MAX_OUTLINES {
            let to = File::create_like(path, from)?;
            let addresses = HashMap::from([(survey.tree.nodes[0].address, to.root()?.address()?)]);
            let guessed = RefCell::default();
            let mut this = Self { from, to, survey, plans, names, addresses, guesses, guessed };
            this.outline()?;
            if this.guessed.take().iter().all(|it| this.guesses.get(it) == this.addresses.get(it)) {
                let annotate = |node| this.annotate(node).map_err(within(node));
                return survey.tree.nodes.iter().try_for_each(annotate).map(|()| this);
            }
            this.to.close()?;
            guesses = this.addresses;
        }
        Err(problem("its fill values refer to each other in a cycle that can't be made again"))
    }

    /// Makes all objects and links, so that references have something to lead to.
    fn outline(&mut self) -> Result<()> {
        let (survey, mut muted) = (self.survey, Muted::default());
        let nodes = &survey.tree.nodes;
        // Datasets need their types and the targets of their fill values, which may have no link
        // yet. Closing an object that has none would delete it.
        let types = nodes.iter().filter(|node| node.kind == Kind::Datatype);
        let early: Vec<_> = types.chain(survey.fill_targets()).collect();
        let unlinked = survey.unlinked.iter().filter_map(|address| survey.tree.get(*address));
        for node in early.iter().copied().chain(unlinked) {
            let object = self.open_or_create(node.address, &mut muted);
            object.and_then(|object| object.pin()).map_err(within(node))?;
        }
        for node in nodes.iter().filter(|node| !node.links.is_empty()) {
            let group = self.twin(node.address)?;
            for link in &node.links {
                let file = link.target.file().and_then(|name| self.names.of_link(name));
                let relinked = file.map(|file| link.with_file(file));
                let added = group.add_link(relinked.as_ref().unwrap_or(link), |it| {
                    self.open_or_create(it, &mut muted)
                });
                added.map_err(|error| error.within(node.path_of(link)))?;
            }
        }
        early.iter().try_for_each(|node| self.twin(node.address)?.unpin())?;
        muted.end()
    }

    fn open_or_create(&mut self, address: Address, muted: &mut Muted) -> Result<Object> {
        if self.addresses.contains_key(&address) {
            return self.twin(address);
        }
        let object = match self.plans.get(&address).zip(self.survey.tree.get(address)) {
            None => Object::create_like(&self.to, &self.from.object_at(address)?)?,
            Some((plan, node)) => {
                let old = self.from.dataset_at(address)?;
                let datatype = self.datatype(&old.datatype)?;
                let create = |list: CreationList| {
                    if let Some(mut fill) = old.fill_with_references()? {
                        self.redirect(&mut fill, node)?;
                        list.set_fill_value(&fill)?;
                    }
                    old.create_like(&self.to, &datatype, &list)
                };
                match &plan.change {
                    Some((chunk, filters)) => create(old.list.with_filters(chunk, filters)?)?,
                    None if old.has_external_addresses() => {
                        create(old.list.without_external_files()?)?
                    }
                    None => {
                        let list = old
                            .list
                            .for_same_chunks()?
                            .with_source_files(|it| self.names.of_source(it))?;
                        muted.during(&old.filters, || create(list))??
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

    /// The line that the root's `history` gets, if a dataset is to state a loss.
    fn history_line(&self) -> Option<String> {
        let nodes = self.survey.tree.datasets().into_iter();
        let lossy = nodes.filter(|node| self.plans[&node.address].provenance.is_some());
        let paths: Vec<_> = lossy.map(|node| node.path().trim_start_matches('/').into()).collect();
        (!paths.is_empty()).then(|| provenance::history_line(&paths))
    }

    /// Copies an object's attributes and its comment, but for what its provenance replaces.
    fn annotate(&self, node: &Node) -> Result<()> {
        let (old, new) = (self.from.object_at(node.address)?, self.twin(node.address)?);
        let is_root = node.address == self.survey.tree.nodes[0].address;
        let line = is_root.then(|| self.history_line()).flatten();
        let is_restated = self.plans.get(&node.address).is_some_and(|it| it.provenance.is_some());
        for name in old.attribute_names()? {
            let copy = || {
                let attribute = old.attribute(&name)?;
                if is_restated && states_precision(&name.to_string_lossy()) {
                    return Ok(());
                }
                if let Some(line) =
                    line.as_ref().filter(|_| *name == *HISTORY && attribute.datatype.is_text())
                {
                    return new.add_extended(&name, &attribute, line);
                }
                let mut values = attribute.values()?;
                if attribute.datatype.has_references() {
                    self.redirect(&mut values, node)?;
                }
                new.add_attribute(&name, &attribute, &self.datatype(&attribute.datatype)?, &values)
            };
            copy().map_err(|error| error.within(format_args!("the attribute {name:?}")))?;
        }
        if let Some(line) = line
            && !new.has_attribute(HISTORY)?
        {
            new.add_text(HISTORY, line)?;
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
                    return reference.point_to(&self.to, self.addresses[&address], &detail);
                }
                Referent::Local(address, detail) if self.survey.tree.get(address).is_some() => {
                    if !reference.is_address() {
                        return Err(problem(
                            "its fill value leads back to it by a kind of reference that HDF5 \
                             makes only to objects that exist already",
                        ));
                    }
                    self.guessed.borrow_mut().push(address);
                    let guess = self.guesses.get(&address).copied().unwrap_or(NOWHERE);
                    return reference.point_to(&self.to, guess, &detail);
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
