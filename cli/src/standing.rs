//! What masters say about the datasets in their data files. Readers reach those through a master,
//! so its paths, its lists of axes and the attributes of its virtual datasets count for them.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use h5zwasm::Result;
use h5zwasm_conventions::{Listed, Variable};
use h5zwasm_platform::files::FileId;

use crate::conventions;
use crate::hdf5::{Address, File, Object, Target, Tree};
use crate::leads::Lead;
use crate::linked::Member;

#[derive(Default)]
pub struct Standings(HashMap<Option<FileId>, Standing>);

/// For one file.
#[derive(Default)]
pub struct Standing {
    pub listed: Listed,
    objects: HashMap<Address, Known>,
}

#[derive(Default)]
struct Known {
    paths: BTreeSet<String>,
    /// The virtual datasets that take values from it.
    fronts: Vec<Variable>,
}

impl Standing {
    pub fn add_paths_to(&self, tree: &mut Tree) {
        for node in &mut tree.nodes {
            node.paths.extend(
                self.objects.get(&node.address).into_iter().flat_map(|it| it.paths.clone()),
            );
        }
    }

    /// The virtual datasets that take values from a dataset.
    pub fn fronts(&self, address: Address) -> &[Variable] {
        self.objects.get(&address).map_or(&[], |it| &it.fronts)
    }
}

impl Standings {
    pub fn of(&self, path: &Path) -> Option<&Standing> {
        self.0.get(&FileId::of(path))
    }

    /// Takes in a master with its data files. `given` are further paths that may lead somewhere.
    /// Sources in a virtual dataset's own file count only `within_files`.
    pub fn add(&mut self, members: &[Member], given: &[&str], within_files: bool) {
        let listed =
            File::open(&members[0].path).and_then(|it| conventions::listed(&it, &Tree::of(&it)?));
        for (index, Member { path, .. }) in members.iter().enumerate() {
            let own = &mut self.0.entry(FileId::of(path)).or_default().listed.0;
            own.extend(listed.iter().flat_map(|it| it.0.iter().cloned()));
            // A file that can't be read fails when its own turn comes.
            _ = self.add_leads(path, if index == 0 { given } else { &[] }, within_files);
        }
    }

    fn add_leads(&mut self, path: &Path, given: &[&str], within_files: bool) -> Result<()> {
        let file = File::open(path)?;
        let mut tree = Tree::of(&file)?;
        tree.add_aliases(given);
        self.of(path).inspect(|own| own.add_paths_to(&mut tree));
        let mut links: Vec<_> =
            given.iter().map(|it| (it.to_string(), vec![it.to_string()])).collect();
        for node in &tree.nodes {
            for link in node.links.iter().filter(|it| !matches!(it.target, Target::Hard(_))) {
                links.push((node.path_of(link), node.paths_of(link).collect()));
            }
            let mut sources = BTreeSet::from_iter(Lead::of_sources(&file, node));
            sources.retain(|it| within_files || !it.is_within_file());
            if sources.is_empty() {
                continue;
            }
            let fronts = self.of(path).map_or(&[][..], |own| own.fronts(node.address));
            let front = conventions::variable(&file.dataset_at(node.address)?)?.behind(fronts);
            for (lead, target) in sources.iter().flat_map(|it| it.targets(path)) {
                _ = lead.open(target).and_then(|it| self.note(&it, &node.paths, Some(&front)));
            }
        }
        for (own, paths) in links {
            let Ok(object) = file.object(own) else { continue };
            if FileId::of(&object.file()?.path()?) != FileId::of(path) {
                _ = self.note(&object, &paths, None);
            }
        }
        Ok(())
    }

    /// An object, and all beneath it, can be reached by these paths.
    fn note(&mut self, object: &Object, paths: &[String], front: Option<&Variable>) -> Result<()> {
        let file = object.file()?;
        let objects = &mut self.0.entry(FileId::of(&file.path()?)).or_default().objects;
        for node in Tree::beneath(&file, object.address()?, String::new())?.nodes {
            let known = objects.entry(node.address).or_default();
            for top in paths {
                known.paths.extend(node.paths.iter().map(|rest| format!("{top}{rest}")));
            }
            known.fronts.extend(front.cloned());
        }
        Ok(())
    }
}
