//! Finding all that a file holds, also what no link leads to, and the other files that it names.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::CString;

use h5zwasm::{Result, Runtime};

use crate::filtering::Filtering;
use crate::hdf5::{
    Address, Dataset, Datatype, File, Kind, Node, Part, Referent, Storage, Tree, Values,
};

pub struct Survey {
    pub tree: Tree,
    /// Types that are committed without a name, and objects that only references lead to.
    pub unlinked: Vec<Address>,
    /// For datasets, the objects that their fill values refer to.
    fill_targets: HashMap<Address, Vec<Address>>,
    pub other_files: BTreeSet<CString>,
}

/// What one object leads to.
#[derive(Default)]
struct Leads {
    addresses: BTreeSet<u64>,
    /// The objects that a dataset's fill value refers to.
    fill: Vec<Address>,
    files: BTreeSet<CString>,
}

impl Survey {
    pub fn of(runtime: &Runtime, file: &File) -> Result<Self> {
        let mut this = Self {
            tree: Tree::of(file)?,
            unlinked: Vec::new(),
            fill_targets: HashMap::new(),
            other_files: BTreeSet::new(),
        };
        let (mut next, mut gone) = (0, HashSet::new());
        while let Some(node) = this.tree.nodes.get(next) {
            let (path, mut leads) = (node.path().to_owned(), Leads::default());
            leads.add_object(runtime, file, node.address).map_err(|error| error.within(&path))?;
            if !leads.fill.is_empty() {
                this.fill_targets.insert(node.address, leads.fill);
            }
            this.other_files.append(&mut leads.files);
            for address in leads.addresses.into_iter().map(Address) {
                if this.tree.get(address).is_some() || gone.contains(&address) {
                    continue;
                }
                // A deleted object can't be told from one without a name, as long as it is whole.
                if is_whole(runtime, file, address) {
                    this.tree.add(file, address, format!("(unnamed, used by {path})"))?;
                    this.unlinked.push(address);
                } else {
                    gone.insert(address);
                }
            }
            next += 1;
        }
        this.other_files.extend(this.tree.linked_files());
        Ok(this)
    }

    /// The objects that fill values refer to. Each comes behind those that its own fill value
    /// refers to, unless they form a cycle.
    pub fn fill_targets(&self) -> Vec<&Node> {
        let targets = |node: &Node| {
            let addresses = self.fill_targets.get(&node.address).into_iter().flatten();
            addresses.filter_map(|address| self.tree.get(*address))
        };
        let (mut order, mut seen) = (Vec::new(), HashSet::new());
        // A node is on the stack a second time, as ready, while its own targets are above it.
        let mut stack: Vec<_> =
            self.tree.nodes.iter().flat_map(targets).map(|node| (node, false)).collect();
        while let Some((node, is_ready)) = stack.pop() {
            if is_ready {
                order.push(node);
            } else if seen.insert(node.address) {
                stack.push((node, true));
                stack.extend(targets(node).map(|target| (target, false)));
            }
        }
        order
    }
}

fn is_whole(runtime: &Runtime, file: &File, address: Address) -> bool {
    let check = || {
        let mut tree = Tree::default();
        tree.add(file, address, String::new())?;
        if tree.nodes[0].kind == Kind::Dataset {
            file.dataset_at(address)?.stored()?;
        }
        Leads::default().add_object(runtime, file, address)
    };
    check().is_ok()
}

impl Leads {
    fn add_object(&mut self, runtime: &Runtime, file: &File, address: Address) -> Result<()> {
        let object = file.object_at(address)?;
        for name in object.attribute_names()? {
            let mut add = || {
                let attribute = object.attribute(&name)?;
                self.add_type(&attribute.datatype)?;
                match attribute.datatype.has_references() {
                    true => self.add_values(file, &mut attribute.values()?),
                    false => Ok(()),
                }
            };
            add().map_err(|error| error.within(format_args!("the attribute {name:?}")))?;
        }
        if object.kind()? == Kind::Dataset {
            self.add_dataset(runtime, file, &Dataset::new(object)?)?;
        }
        Ok(())
    }

    fn add_dataset(&mut self, runtime: &Runtime, file: &File, dataset: &Dataset) -> Result<()> {
        self.add_type(&dataset.datatype)?;
        self.files.extend(dataset.list.other_files()?);
        if let Some(mut fill) = dataset.fill_with_references()? {
            let mut leads = Self::default();
            leads.add_values(file, &mut fill).map_err(|error| error.within("its fill value"))?;
            self.fill.extend(leads.addresses.iter().copied().map(Address));
            self.addresses.extend(leads.addresses);
            self.files.extend(leads.files);
        }
        if !dataset.datatype.has_references() || dataset.storage == Storage::Virtual {
            return Ok(());
        }
        Filtering::of(runtime, dataset).check()?;
        let tiling = dataset.tiling();
        dataset.visit_values(dataset.stored()?.within(&tiling), |_, values| {
            self.add_values(file, values)
        })
    }

    fn add_type(&mut self, datatype: &Datatype) -> Result<()> {
        self.addresses.extend(datatype.committed()?.map(|address| address.0));
        Ok(())
    }

    fn add_values(&mut self, file: &File, values: &mut Values) -> Result<()> {
        values.walk(|part| {
            let Part::Reference(mut reference) = part else { return Ok(()) };
            match reference.referent(file)? {
                Referent::Local(address, _) => _ = self.addresses.insert(address.0),
                Referent::Foreign(name) => _ = self.files.insert(name),
                Referent::Null | Referent::Lost => {}
            }
            Ok(())
        })
    }
}
