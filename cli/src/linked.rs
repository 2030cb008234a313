//! A master file with the data files that its external links and virtual datasets lead to.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use h5zwasm::Result;
use h5zwasm_platform::files::FileId;
use h5zwasm_platform::paths;

use crate::hdf5::{Address, File, Node, Object, Target, Tree};
use crate::leads::Lead;

pub struct Member {
    pub path: PathBuf,
    /// As the first file that leads to it spells it.
    pub name: String,
    pub routes: Vec<Route>,
}

/// One way from a file to another.
pub struct Route {
    /// As it is stored, which may be a pattern.
    pub lead: Lead,
    /// The name that the pattern stands for here.
    pub name: PathBuf,
    /// The member that it leads to, unless the file is missing.
    pub to: Option<usize>,
}

/// Whether its root, or a group in that, has a class of NeXus.
pub fn is_nexus(file: &File) -> bool {
    let is_marked = |object: Result<Object>| {
        object.and_then(|it| it.has_attribute(c"NX_class")).unwrap_or(false)
    };
    let links = file.root().and_then(|root| root.links()).unwrap_or_default();
    is_marked(file.root())
        || links
            .iter()
            .any(|link| matches!(link.target, Target::Hard(it) if is_marked(file.object_at(it))))
}

/// The data files of a NeXus master. Any other file has none.
pub fn data_files(file: &File, path: &Path) -> Vec<Member> {
    if is_nexus(file) { members(path).split_off(1) } else { Vec::new() }
}

/// The master comes first. A file that can't be read is among them, but leads nowhere.
pub fn members(master: &Path) -> Vec<Member> {
    let mut all = vec![Member { path: master.into(), name: String::new(), routes: Vec::new() }];
    let (mut known, master, mut next) = (HashMap::new(), FileId::of(master), 0);
    while let Some(from) = all.get(next).map(|member| member.path.clone()) {
        let mut routes = Vec::new();
        for pattern in leads_of(&from).unwrap_or_default() {
            for (lead, path) in pattern.targets(&from) {
                let name = paths::from_bytes(&lead.file);
                let mut place = |path: PathBuf| match FileId::of(&path) == master {
                    true => 0,
                    false => *known.entry(in_real_folder(&path)).or_insert_with(|| {
                        all.push(Member {
                            path,
                            name: name.to_string_lossy().into(),
                            routes: Vec::new(),
                        });
                        all.len() - 1
                    }),
                };
                routes.push(Route { to: path.map(&mut place), lead: pattern.clone(), name });
            }
        }
        all[next].routes = routes;
        next += 1;
    }
    all
}

/// One lead for each name of another file.
pub fn leads_of(path: &Path) -> Result<BTreeSet<Lead>> {
    let file = File::open_any(path)?;
    let leads = |node: &Node| {
        let links: Vec<_> =
            node.links.iter().filter_map(|link| Lead::of_link(node, link)).collect();
        links.into_iter().chain(Lead::of_sources(&file, node))
    };
    let tree = Tree::salvaged(&file)?;
    let others = tree.nodes.iter().flat_map(leads).filter(|lead| !lead.is_within_file());
    Ok(others.map(|lead| Lead { from: String::new(), object: Vec::new(), ..lead }).collect())
}

/// The same path, with no links among its folders.
pub fn in_real_folder(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or(path.into());
    let folder = absolute.parent().and_then(|folder| paths::real(folder).ok());
    folder.zip(path.file_name()).map_or(absolute.clone(), |(folder, name)| folder.join(name))
}

/// The paths by which the master knows the objects of other files. A virtual dataset's paths count
/// for its sources.
#[derive(Default)]
pub struct Aliases(HashMap<Option<FileId>, HashMap<Address, BTreeSet<String>>>);

impl Aliases {
    /// `given` are further paths that may lead somewhere. Sources in a virtual dataset's own file
    /// count only `within_files`.
    pub fn of(members: &[Member], given: &[&str], within_files: bool) -> Result<Self> {
        let mut this = Self::default();
        for (index, Member { path, .. }) in members.iter().enumerate() {
            let file = File::open_any(path)?;
            let mut tree = Tree::of(&file)?;
            let given = if index == 0 { given } else { &[] };
            tree.add_aliases(given);
            this.add_to(&mut tree, path);
            let mut links: Vec<_> =
                given.iter().map(|it| (it.to_string(), vec![it.to_string()])).collect();
            for node in &tree.nodes {
                for link in node.links.iter().filter(|it| !matches!(it.target, Target::Hard(_))) {
                    links.push((node.path_of(link), node.paths_of(link).collect()));
                }
                let sources = Lead::of_sources(&file, node).into_iter().collect::<BTreeSet<_>>();
                let sources = sources.iter().filter(|it| within_files || !it.is_within_file());
                for (lead, target) in sources.flat_map(|it| it.targets(path)) {
                    lead.open(target).map_or(Ok(()), |it| this.add(&it, &node.paths))?;
                }
            }
            for (own, paths) in links {
                let Ok(object) = file.object(own) else { continue };
                if FileId::of(&object.file()?.path()?) != FileId::of(path) {
                    this.add(&object, &paths)?;
                }
            }
        }
        Ok(this)
    }

    fn add(&mut self, object: &Object, paths: &[String]) -> Result<()> {
        let file = object.file()?;
        let known = self.0.entry(FileId::of(&file.path()?)).or_default();
        for node in Tree::beneath(&file, object.address()?, String::new())?.nodes {
            let all = paths
                .iter()
                .flat_map(|top| node.paths.iter().map(move |rest| format!("{top}{rest}")));
            known.entry(node.address).or_default().extend(all);
        }
        Ok(())
    }

    /// Gives the objects of the file at `path` their aliases.
    pub fn add_to(&self, tree: &mut Tree, path: &Path) {
        let Some(known) = self.0.get(&FileId::of(path)) else { return };
        for node in &mut tree.nodes {
            node.paths.extend(known.get(&node.address).into_iter().flatten().cloned());
        }
    }
}
