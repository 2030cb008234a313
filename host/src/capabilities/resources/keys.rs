//! The names of resources, and the paths of a tree's nodes.

use std::fmt;

use h5zwasm_format::spec::is_name;
use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Result, Spec};

use crate::base::hints::did_you_mean;

/// Stands for the spec of a setting that goes for all, and for the path of the root.
pub const ANY: &str = "";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Threads,
    Communicator,
    WorkerGroups,
    Devices,
}

impl Key {
    pub const ALL: [Self; 4] =
        [Self::Threads, Self::Communicator, Self::WorkerGroups, Self::Devices];

    fn name(self) -> &'static str {
        match self {
            Self::Threads => "pressio:nthreads",
            Self::Communicator => "distributed:mpi_comm",
            Self::WorkerGroups => "distributed:n_worker_groups",
            Self::Devices => "cuda:devices",
        }
    }

    /// The path in canonical form, and the key behind it.
    pub fn parse(text: &str) -> Result<(String, Self)> {
        let text = text.trim().to_ascii_lowercase();
        let (path, name) =
            text.split_once(':').filter(|_| text.starts_with('/')).unwrap_or(("", &text));
        let Some(key) = Self::ALL.into_iter().find(|key| key.name() == name.trim()) else {
            let names = Self::ALL.map(Self::name);
            return Err(Error::invalid(format_args!(
                "there is no resource `{}`.{} The keys: {}",
                excerpt(name, 80),
                did_you_mean(name, names),
                names.join(", ")
            )));
        };
        let path = path.trim().trim_end_matches('/');
        if !path.split('/').skip(1).all(is_name) {
            let path = excerpt(path, 200);
            return Err(Error::invalid(format_args!("`{path}` is no path such as /best/a")));
        }
        Ok((path.into(), key))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Whether a path leads to a stage, and not to a pipeline.
pub fn is_stage(path: &str) -> bool {
    path.matches('/').count() % 2 == 1
}

/// Whether `path` is `ancestor` or lies beneath it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn check_path(spec: &Spec, path: &str) -> Result<()> {
    if path == ANY {
        return Ok(());
    }
    let mut paths = Vec::new();
    walk(spec, ANY, (), &mut |path, _, ()| paths.push(path.to_owned()));
    if paths.iter().any(|known| known == path) {
        return Ok(());
    }
    Err(Error::invalid(format_args!(
        "\"{spec}\" has no node {path}. Its nodes: /{}",
        paths.join(", ")
    )))
}

/// Visits a pipeline, and then each of its stages with its children. `visit` gets the spec of a
/// pipeline or none for a stage, and what it returned for the node above.
pub fn walk<T: Copy>(
    spec: &Spec,
    path: &str,
    above: T,
    visit: &mut impl FnMut(&str, Option<&Spec>, T) -> T,
) {
    let pipeline = visit(path, Some(spec), above);
    for stage in &spec.stages {
        let path = format!("{path}/{}", stage.name);
        let above = visit(&path, None, pipeline);
        for (name, child) in stage.children() {
            walk(child, &format!("{path}/{name}"), above, visit);
        }
    }
}
