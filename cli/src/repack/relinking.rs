//! Where the copies of linked files go, and the names by which they then lead to each other.

use std::collections::{HashMap, HashSet};
use std::ffi::{CStr, CString, OsString};
use std::iter;
use std::path::{Component, Path, PathBuf};

use h5zwasm::Result;
use h5zwasm_platform::paths;

use crate::hdf5::c_string;
use crate::leads::Lead;
use crate::linked::{self, Member, Route, in_real_folder};
use crate::output::{problem, shown};

/// The names of other files in one file, each with the one that leads from its copy to theirs.
/// In a virtual dataset a name is a pattern, so those are kept apart.
#[derive(Default)]
pub struct Names(HashMap<(bool, CString), CString>);

impl Names {
    pub fn of_link(&self, name: &CStr) -> Option<&CStr> {
        self.0.get(&(false, name.into())).map(|new| &**new)
    }

    pub fn of_source(&self, name: &CStr) -> Option<&CStr> {
        self.0.get(&(true, name.into())).map(|new| &**new)
    }

    pub fn has(&self, name: &CStr) -> bool {
        self.of_link(name).or(self.of_source(name)).is_some()
    }

    /// The new name is `start`, and then the file's own name as the lead has it if `keeps_name`.
    fn add(&mut self, lead: &Lead, start: &Path, keeps_name: bool) -> Result<()> {
        let old = paths::from_bytes(&lead.file);
        let mut new = lead.escape(paths::to_bytes(start));
        if keeps_name {
            new.extend(paths::to_bytes(Path::new(old.file_name().unwrap_or_default())).iter());
        }
        let (key, new) = ((lead.is_virtual, c_string(&*lead.file)?), c_string(new)?);
        match self.0.insert(key, new.clone()).filter(|other| *other != new) {
            None => Ok(()),
            Some(_) => Err(problem(format_args!(
                "the files that {} stands for lie in several folders; repack the folder above them",
                shown(&old)
            ))),
        }
    }

    /// For the file at `path` under a folder that is copied whole. Names that lead into that from
    /// outside become relative ones that stay within it.
    pub fn under(top: &Path, path: &Path) -> Result<Self> {
        let (mut this, from) = (Self::default(), path.parent().unwrap_or(path));
        let tops = [std::path::absolute(top).map_err(problem)?, paths::real(top).map_err(problem)?];
        let climbs = |name: &Path| name.iter().filter(|it| *it == "..").count();
        for lead in linked::leads_of(&top.join(path)) {
            let name = paths::from_bytes(&lead.file);
            let target = tops[0].join(from).join(&name);
            let targets = [target.clone(), in_real_folder(&target)];
            let mut places =
                iter::zip(&targets, &tops).filter_map(|(it, top)| it.strip_prefix(top).ok());
            if (name.is_absolute() || climbs(&name) > from.iter().count())
                && let Some(to) = places.find(|it| climbs(it) == 0).and_then(Path::parent)
            {
                let shared = iter::zip(from, to).take_while(|(a, b)| a == b).count();
                let steps =
                    from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared));
                let start: OsString = steps.flat_map(|step| [step, "/".as_ref()]).collect();
                this.add(&lead, start.as_ref(), true)?;
            }
        }
        Ok(this)
    }
}

/// The path of each member's copy, and the names within that.
pub fn arrange(members: &[Member], output: &Path) -> Result<Vec<(PathBuf, Names)>> {
    let [old, new] = [&members[0].path, output].map(in_real_folder);
    let is_twin = old.file_name() == new.file_name();
    let folder = output.parent().unwrap_or(output);
    let (places, starts) = match mirrored(members).filter(|_| is_twin) {
        Some(places) => (places, None),
        None => {
            let starts = starts_of(members, output, is_twin);
            let place = |(member, start): (&Member, &OsString)| {
                [start, member.path.file_name().unwrap_or_default()]
                    .into_iter()
                    .collect::<OsString>()
            };
            (iter::zip(members, &starts).map(place).map(PathBuf::from).collect(), Some(starts))
        }
    };
    let copy = |(index, member): (usize, &Member)| {
        let mut names = Names::default();
        for Route { lead, to, .. } in &member.routes {
            match (*to, &starts) {
                (None, _) => {}
                (Some(_), None) => {
                    let name = c_string(&*lead.file)?;
                    names.0.insert((lead.is_virtual, name.clone()), name);
                }
                (Some(0), _) => {
                    names.add(lead, new.file_name().unwrap_or_default().as_ref(), false)?
                }
                (Some(to), Some(starts)) => names.add(lead, starts[to].as_ref(), true)?,
            }
        }
        Ok((if index == 0 { output.into() } else { folder.join(&places[index]) }, names))
    };
    members.iter().enumerate().map(copy).collect()
}

/// Each member's path from the master's folder, if all names lead straight to files under that.
fn mirrored(members: &[Member]) -> Option<Vec<PathBuf>> {
    let mut places: Vec<PathBuf> = vec![members[0].path.file_name()?.into()];
    for (index, Member { path, routes, .. }) in members.iter().enumerate() {
        for (name, to) in routes.iter().filter_map(|it| Some((&it.name, it.to?))) {
            let is_downward =
                name.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
            let is_straight =
                in_real_folder(&path.parent()?.join(name)) == in_real_folder(&members[to].path);
            let place: PathBuf = places[index]
                .parent()?
                .join(name)
                .components()
                .filter(|it| *it != Component::CurDir)
                .collect();
            // Members are numbered in the order of their first routes.
            if to == places.len() {
                places.push(place.clone());
            }
            (is_downward && is_straight && places[to] == place).then_some(())?;
        }
    }
    Some(places)
}

/// What comes before each member's name, where all copies lie side by side. Copies under another
/// name than the master's get data files of their own, and a number keeps namesakes apart.
fn starts_of(members: &[Member], output: &Path, is_twin: bool) -> Vec<OsString> {
    let mut names = HashSet::new();
    let has_namesakes = !members.iter().all(|it| names.insert(it.path.file_name()));
    let mut folders = HashMap::new();
    let start = |member: &Member| {
        let mut start = OsString::new();
        if !is_twin {
            start.extend([output.file_stem().unwrap_or_default(), "_".as_ref()]);
        }
        if has_namesakes {
            let (folder, next) =
                (in_real_folder(&member.path).parent().map(PathBuf::from), folders.len());
            start.push(format!("{}_", folders.entry(folder).or_insert(next)));
        }
        start
    };
    members.iter().map(start).collect()
}
