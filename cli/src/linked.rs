//! A master file with the data files that its external links and virtual datasets lead to.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use h5zwasm::{Result, log};
use h5zwasm_platform::files::FileId;
use h5zwasm_platform::paths;

use crate::hdf5::{File, Node, Object, Target, Tree};
use crate::leads::Lead;
use crate::output::{shown, some_of};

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
fn is_nexus(file: &File) -> bool {
    let is_marked = |object: Result<Object>| {
        object.and_then(|it| it.has_attribute(c"NX_class")).unwrap_or(false)
    };
    let links = file.root().and_then(|root| root.links()).unwrap_or_default();
    is_marked(file.root())
        || links
            .iter()
            .any(|link| matches!(link.target, Target::Hard(it) if is_marked(file.object_at(it))))
}

/// Whether it is a NeXus file that leads to others, even if those are missing.
pub fn is_master(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| is_nexus(&file) && leads_in(&file).is_ok_and(|it| !it.is_empty()))
}

/// The data files of a NeXus master. Any other file has none.
pub fn data_files(path: &Path) -> Vec<Member> {
    if !File::open(path).is_ok_and(|file| is_nexus(&file)) {
        return Vec::new();
    }
    let mut members = members(path);
    warn_of_missing(&members);
    members.split_off(1)
}

/// The master comes first. A file that can't be read is among them, but leads nowhere.
pub fn members(master: &Path) -> Vec<Member> {
    let mut all = vec![Member { path: master.into(), name: String::new(), routes: Vec::new() }];
    let (mut known, master, mut next) = (HashMap::new(), FileId::of(master), 0);
    while let Some(from) = all.get(next).map(|member| member.path.clone()) {
        let mut routes = Vec::new();
        for pattern in leads_of(&from) {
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

/// One lead for each name of another file. A file that can't be read has none.
pub fn leads_of(path: &Path) -> BTreeSet<Lead> {
    File::open(path).and_then(|file| leads_in(&file)).unwrap_or_default()
}

fn leads_in(file: &File) -> Result<BTreeSet<Lead>> {
    let leads = |node: &Node| {
        let links: Vec<_> =
            node.links.iter().filter_map(|link| Lead::of_link(node, link)).collect();
        links.into_iter().chain(Lead::of_sources(file, node))
    };
    let tree = Tree::salvaged(file)?;
    let others = tree.nodes.iter().flat_map(leads).filter(|lead| !lead.is_within_file());
    Ok(others.map(|lead| Lead { from: String::new(), object: Vec::new(), ..lead }).collect())
}

/// The same path, with no links among its folders.
pub fn in_real_folder(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or(path.into());
    let folder = absolute.parent().and_then(|folder| paths::real(folder).ok());
    folder.zip(path.file_name()).map_or(absolute.clone(), |(folder, name)| folder.join(name))
}

/// Names the files that some members lead to, and that aren't there.
pub fn warn_of_missing(members: &[Member]) {
    for Member { path, routes, .. } in members {
        let missing = routes.iter().filter(|it| it.to.is_none()).map(|it| shown(&it.name));
        let missing = Vec::from_iter(missing.collect::<BTreeSet<_>>());
        if !missing.is_empty() {
            let (path, missing) = (shown(path), some_of(&missing));
            log::warn_once(
                &path,
                format_args!("{path} refers to files that are missing: {missing}"),
            );
        }
    }
}
