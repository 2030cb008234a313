//! What a program lets pipelines use: for the process, for one spec, or for one node of its tree.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use crate::error::{did_you_mean, excerpt};
use crate::pool::{Gate, Share};
use crate::runtime::{affordable, lock};
use crate::settings::MAX_THREADS;
use crate::spec::is_name;
use crate::{Error, Result, Spec};

const NTHREADS: &str = "pressio:nthreads";
/// Stands for the spec of a setting that goes for all, and for the path of the root.
const ANY: &str = "";

scoped_tls::scoped_thread_local!(static CURRENT: Grant);

/// Settings under LibPressio's keys. They never change the bytes that are written.
///
/// A key is `pressio:nthreads` for the root of the tree, or `/best/a:pressio:nthreads` for a node.
/// A path names a stage, then a child of it, then a stage of that, and so on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// By spec, and then by path.
    threads: BTreeMap<String, BTreeMap<String, usize>>,
}

impl Resources {
    /// Sets a key for one spec, or for all. With no value, it takes the setting back.
    pub fn set(&mut self, spec: Option<&Spec>, key: &str, value: Option<&str>) -> Result<()> {
        let path = path_of(key)?;
        if let Some(spec) = spec {
            check_path(spec, &path)?;
        }
        let count = |text: &str| {
            let count = text.trim().parse().ok().filter(|count| (1..=MAX_THREADS).contains(count));
            count.ok_or_else(|| {
                let text = excerpt(text, 40);
                Error::invalid(format_args!(
                    "{NTHREADS} must be a whole number from 1 to {MAX_THREADS}, not `{text}`"
                ))
            })
        };
        let count = value.map(count).transpose()?;
        let paths = self.threads.entry(spec.map(Spec::to_string).unwrap_or_default()).or_default();
        match count {
            Some(count) => paths.insert(path, count),
            None => paths.remove(&path),
        };
        Ok(())
    }

    /// The compressors that paths for all specs name.
    pub(crate) fn stages(&self) -> impl Iterator<Item = &str> {
        self.general_paths().flat_map(|path| path.split('/').skip(1).step_by(2))
    }

    fn general_paths(&self) -> impl Iterator<Item = &String> {
        self.threads.get(ANY).into_iter().flat_map(BTreeMap::keys)
    }

    fn threads(&self, spec: &str, path: &str) -> Option<usize> {
        self.threads.get(spec)?.get(path).copied()
    }
}

/// The path in a key, in canonical form.
fn path_of(key: &str) -> Result<String> {
    let key = key.trim().to_ascii_lowercase();
    let (path, name) = key.split_once(':').filter(|_| key.starts_with('/')).unwrap_or(("", &key));
    if name.trim() != NTHREADS {
        let (name, hint) = (excerpt(name, 80), did_you_mean(name, [NTHREADS]));
        return Err(Error::invalid(format_args!(
            "there is no resource `{name}`.{hint} The only key is {NTHREADS}"
        )));
    }
    let path = path.trim().trim_end_matches('/');
    if !path.split('/').skip(1).all(is_name) {
        return Err(Error::invalid(format_args!(
            "`{}` is no path such as /best/a",
            excerpt(path, 200)
        )));
    }
    Ok(path.into())
}

fn check_path(spec: &Spec, path: &str) -> Result<()> {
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
fn walk<T: Copy>(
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

/// [`Resources`] in force. Calls under one grant, or its clones, share its worker threads.
#[derive(Clone)]
pub struct Grant(Arc<Granted>);

struct Granted {
    resources: Resources,
    total: usize,
    workers: Arc<Gate>,
    /// For the nodes that have another share than the one above, by spec and path.
    gates: Mutex<HashMap<(String, String), Arc<Gate>>>,
}

impl Grant {
    /// If its total is that of the grant `before`, the two share their workers.
    pub(crate) fn new(
        mut resources: Resources,
        default: NonZero<usize>,
        before: Option<&Self>,
    ) -> Self {
        let counts = resources.threads.values_mut().flat_map(BTreeMap::values_mut);
        counts.for_each(|count| *count = affordable(*count));
        let total = resources.threads(ANY, ANY).unwrap_or(default.get());
        let same = before.filter(|before| before.0.total == total);
        let workers =
            same.map_or_else(|| Arc::new(Gate::new(total - 1)), |it| Arc::clone(&it.0.workers));
        Self(Arc::new(Granted { resources, total, workers, gates: Mutex::default() }))
    }

    /// Makes it hold for the pipelines that this thread uses during `work`.
    pub fn apply<T>(&self, work: impl FnOnce() -> T) -> T {
        CURRENT.set(self, work)
    }

    pub(crate) fn current() -> Option<Self> {
        CURRENT.is_set().then(|| CURRENT.with(Self::clone))
    }

    /// What was set.
    pub fn resources(&self) -> &Resources {
        &self.0.resources
    }

    /// Fails if a setting for all specs has a path that this one lacks.
    pub fn check(&self, spec: &Spec) -> Result<()> {
        self.0.resources.general_paths().try_for_each(|path| check_path(spec, path))
    }

    /// The value that a key comes to, which for a node is at most that of the node above.
    pub fn get(&self, spec: Option<&Spec>, key: &str) -> Result<String> {
        let path = path_of(key)?;
        let Some(spec) = spec else {
            let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
            let counts = ends.filter_map(|end| self.0.resources.threads(ANY, &path[..end]));
            return Ok(counts.fold(self.0.total, usize::min).to_string());
        };
        check_path(spec, &path)?;
        let found = self.nodes(spec).into_iter().find(|node| node.0 == path);
        Ok(found.map_or(0, |node| node.1).to_string())
    }

    /// The tree of a spec, with each node's share.
    pub fn explain(&self, spec: &Spec) -> Result<String> {
        self.check(spec)?;
        let label = |path: &str| {
            "  ".repeat(path.matches('/').count()) + if path == ANY { "/" } else { path }
        };
        let (nodes, root) = (self.nodes(spec), spec.to_string());
        let column = nodes.iter().map(|node| label(&node.0).len()).max().unwrap_or(0);
        let mut text = String::new();
        for (path, width, pipeline) in nodes {
            let asked = self.asked(&root, &path).filter(|asked| *asked != width);
            let asked = asked.map(|asked| format!(" (set to {asked})")).unwrap_or_default();
            let line = format!("{:column$}  {NTHREADS}={width}{asked}  {pipeline}", label(&path));
            _ = writeln!(text, "{}", line.trim_end());
        }
        Ok(text)
    }

    /// Each node's path and share, and its spec if it is a pipeline.
    fn nodes(&self, spec: &Spec) -> Vec<(String, usize, String)> {
        let (root, mut nodes) = (spec.to_string(), Vec::new());
        walk(spec, ANY, self.ceiling(&root), &mut |path, pipeline, above| {
            let width = pipeline.map_or(above, |spec| self.chain_width(&root, path, spec, above));
            nodes.push((path.into(), width, pipeline.map(Spec::to_string).unwrap_or_default()));
            width
        });
        nodes
    }

    fn asked(&self, root: &str, path: &str) -> Option<usize> {
        self.0.resources.threads(root, path).or(self.0.resources.threads(ANY, path))
    }

    /// A spec's own total can go beyond the default, but not beyond one that was set.
    fn ceiling(&self, root: &str) -> usize {
        self.0.resources.threads(ANY, ANY).or(self.asked(root, ANY)).unwrap_or(self.0.total)
    }

    /// A block goes through a chain on one thread, so its stages all get the least of their shares.
    pub(crate) fn chain_width(&self, root: &str, path: &str, spec: &Spec, above: usize) -> usize {
        if self.0.resources.threads.is_empty() {
            return above;
        }
        let stages =
            spec.stages.iter().map(|stage| self.asked(root, &format!("{path}/{}", stage.name)));
        stages.chain([self.asked(root, path)]).flatten().fold(above, usize::min)
    }

    pub(crate) fn gate(&self, root: &str, path: &str, room: usize) -> Arc<Gate> {
        let mut gates = lock(&self.0.gates);
        Arc::clone(
            gates.entry((root.into(), path.into())).or_insert_with(|| Arc::new(Gate::new(room))),
        )
    }

    /// The share of the pipeline at the root of a tree. `root` is the spec as text.
    pub(crate) fn share(&self, root: &Arc<str>, spec: &Spec) -> Arc<Share> {
        let (width, total) = (self.chain_width(root, ANY, spec, self.ceiling(root)), self.0.total);
        let common = (width <= total).then(|| Arc::clone(&self.0.workers));
        let own = (width != total).then(|| self.gate(root, ANY, width - 1));
        let gates = common.into_iter().chain(own).collect();
        Arc::new(Share {
            grant: self.clone(),
            root: Arc::clone(root),
            width,
            gates,
            failure: Arc::default(),
        })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// On a machine whose default is 4 threads. A path that starts with `!` is for `spec` alone.
    fn grant(spec: &Spec, settings: &[(&str, usize)]) -> Grant {
        let mut resources = Resources::default();
        for (path, count) in settings {
            let (own, path) =
                path.strip_prefix('!').map_or((None, *path), |path| (Some(spec), path));
            resources.set(own, &format!("{path}:{NTHREADS}"), Some(&count.to_string())).unwrap();
        }
        Grant::new(resources, NonZero::new(4).unwrap(), None)
    }

    pub fn share_of(spec: &str, settings: &[(&str, usize)]) -> Arc<Share> {
        let spec: Spec = spec.parse().unwrap();
        grant(&spec, settings).share(&spec.to_string().into(), &spec)
    }

    #[test]
    fn shares_pass_down_and_never_grow() {
        // The nodes are /, /p, /p/a, /p/a/x, /p/a/y, /p/b, /p/b/x and /z.
        let spec = "p(a=[x|y],b=[x])|z".parse().unwrap();
        let widths = |settings| -> Vec<_> {
            grant(&spec, settings).nodes(&spec).iter().map(|it| it.1).collect()
        };
        assert_eq!(widths(&[]), [4; 8]);
        assert_eq!(widths(&[("/", 6), ("/p/a/y", 2), ("/p/b", 9)]), [6, 6, 2, 2, 2, 6, 6, 6]);
        assert_eq!(widths(&[("/z", 3), ("/p/a", 1), ("!/p/a", 2)]), [3, 3, 2, 2, 2, 3, 3, 3]);
        assert_eq!(widths(&[("!/", 9)]), [9; 8]);
        assert_eq!(widths(&[("!/", 9), ("/", 5)]), [5; 8]);
    }
}
