//! Finding all that a file holds, also what no link leads to, and the other files that it names.

use std::collections::{BTreeSet, HashSet};
use std::ffi::CString;

use h5zwasm::{Result, Runtime};

use crate::filtering::Filtering;
use crate::hdf5::{Address, Dataset, Datatype, File, Kind, Part, Referent, Storage, Tree, Values};
use crate::output::problem;

pub struct Survey {
    pub tree: Tree,
    /// Types that are committed without a name, and objects that only references lead to.
    pub unlinked: Vec<Address>,
    pub other_files: BTreeSet<CString>,
}

/// What one object leads to.
#[derive(Default)]
struct Leads {
    addresses: BTreeSet<u64>,
    files: BTreeSet<CString>,
}

impl Survey {
    pub fn of(runtime: &Runtime, file: &File) -> Result<Self> {
        let mut this =
            Self { tree: Tree::of(file)?, unlinked: Vec::new(), other_files: BTreeSet::new() };
        let (mut next, mut gone) = (0, HashSet::new());
        while let Some(node) = this.tree.nodes.get(next) {
            let (path, mut leads) = (node.path().to_owned(), Leads::default());
            leads.add_object(runtime, file, node.address).map_err(|error| error.within(&path))?;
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
        if dataset.storage == Storage::External && !dataset.datatype.is_self_contained() {
            return Err(problem(
                "its external file holds addresses in this one, which would change",
            ));
        }
        if dataset.fills_with_reference()? {
            return Err(problem("its fill value is a reference, which can't be carried over"));
        }
        if !dataset.datatype.has_references() || dataset.storage.is_elsewhere() {
            return Ok(());
        }
        Filtering::of(runtime, dataset).check()?;
        let grid = dataset.grid();
        dataset.visit_values(dataset.stored()?.within(&grid), |_, values| {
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
