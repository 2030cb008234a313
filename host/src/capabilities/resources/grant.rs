//! Resources in force, and each node's share of them.

use std::collections::HashMap;
use std::fmt::Write;
use std::num::NonZero;
use std::sync::{Arc, Mutex};

use h5zwasm_format::{Result, Spec};

use super::keys::{ANY, Key, check_path, is_stage, is_within, walk};
use super::{Resources, Value};
use crate::base::lock;
use crate::base::pool::{Gate, Pool, ThreadShare};
use crate::capabilities::cuda::{DeviceSelection, Named};
use crate::capabilities::mpi::Ranks;
use crate::capabilities::threads::affordable;

scoped_tls::scoped_thread_local!(static CURRENT: Grant);

/// [`Resources`] in force. Calls under one grant, or its clones, share its worker threads.
#[derive(Clone)]
pub struct Grant(Arc<Granted>);

struct Granted {
    resources: Resources,
    /// From the environment.
    named: Arc<Named>,
    total: usize,
    workers: Arc<Gate>,
    /// For the nodes that have another share than the one above, by spec and path.
    gates: Mutex<HashMap<(String, String), Arc<Gate>>>,
}

impl Grant {
    /// If its total is that of the grant `before`, the two share their workers.
    pub(crate) fn new(
        mut resources: Resources,
        (default, named): (NonZero<usize>, &Arc<Named>),
        before: Option<&Self>,
    ) -> Self {
        for entry in resources.entries.iter_mut().filter(|entry| entry.key == Key::Threads) {
            entry.value = Value::Count(affordable(entry.value.count()));
        }
        let total = resources.at(ANY, ANY, Key::Threads).map_or(default.get(), Value::count);
        let same = before.filter(|before| before.0.total == total);
        let workers =
            same.map_or_else(|| Arc::new(Gate::new(total - 1)), |it| Arc::clone(&it.0.workers));
        let named = Arc::clone(named);
        Self(Arc::new(Granted { resources, named, total, workers, gates: Mutex::default() }))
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

    /// The value that a key comes to. A node has at most the threads of the one above, and the
    /// value of a communicator is its size.
    pub fn get(&self, spec: Option<&Spec>, key: &str) -> Result<String> {
        let (path, key) = Key::parse(key)?;
        spec.map(|spec| check_path(spec, &path)).transpose()?;
        let (resources, root) = (&self.0.resources, spec.map(Spec::to_string).unwrap_or_default());
        let nearest = |key| resources.nearest(&root, &path, key).map(Value::count);
        let count = match (key, spec) {
            (Key::Devices, _) => {
                return Ok(self
                    .selection(&root, &path)
                    .map_or("none".into(), |selection| selection.to_string()));
            }
            (Key::Threads, Some(spec)) => self.width_at(spec, &path),
            (Key::Threads, None) => {
                let above = resources.under(ANY, key).filter(|entry| is_within(&path, &entry.path));
                above.map(|entry| entry.value.count()).fold(self.0.total, usize::min)
            }
            _ => nearest(key).or(nearest(Key::Communicator)).unwrap_or(1),
        };
        Ok(count.to_string())
    }

    fn width_at(&self, spec: &Spec, path: &str) -> usize {
        // A node that isn't listed is a default child, and has the share of the one above.
        let above = self.nodes(spec).into_iter().filter(|node| is_within(path, &node.0));
        above.map(|node| node.1).min().unwrap_or(1)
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
            let mut line = format!("{:column$}  {}={width}{asked}", label(&path), Key::Threads);
            for key in [Key::Communicator, Key::WorkerGroups] {
                _ = self
                    .0
                    .resources
                    .at(&root, &path, key)
                    .map(|value| write!(line, "  {key}={value}"));
            }
            if let Some(selection) = self.selection(&root, &path).filter(|_| is_stage(&path)) {
                _ = write!(line, "  {}={selection}", Key::Devices);
            }
            line = format!("{line}  {pipeline}");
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
        self.0.resources.at(root, path, Key::Threads).map(Value::count)
    }

    /// A spec's own total can go beyond the default, but not beyond one that was set.
    fn ceiling(&self, root: &str) -> usize {
        self.asked(ANY, ANY).or(self.asked(root, ANY)).unwrap_or(self.0.total)
    }

    /// A block goes through a chain on one thread, so its stages all get the least of their shares.
    pub(crate) fn chain_width(&self, root: &str, path: &str, spec: &Spec, above: usize) -> usize {
        if self.0.resources.entries.is_empty() {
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

    /// The threads for the pipeline at the root of a tree. `root` is the spec as text.
    pub(crate) fn root_share(&self, pool: &Pool, root: &str, spec: &Spec) -> ThreadShare {
        self.share(pool, root, ANY, self.chain_width(root, ANY, spec, self.ceiling(root)))
    }

    /// The threads for the stage at `path`, when it runs with nothing above it.
    pub(crate) fn share_at(&self, pool: &Pool, spec: &Spec, path: &str) -> ThreadShare {
        self.share(pool, &spec.to_string(), path, self.width_at(spec, path))
    }

    fn share(&self, pool: &Pool, root: &str, path: &str, width: usize) -> ThreadShare {
        let common = (width <= self.0.total).then(|| Arc::clone(&self.0.workers));
        let own = (width != self.0.total).then(|| self.gate(root, path, width - 1));
        pool.share(width, common.into_iter().chain(own))
    }

    /// The ranks of a node.
    pub(crate) fn ranks(&self, root: &str, path: &str) -> Option<Ranks> {
        let resources = &self.0.resources;
        let group = Arc::clone(resources.nearest(root, path, Key::Communicator)?.group()?);
        let splits = resources.under(root, Key::WorkerGroups);
        Some(Ranks {
            group,
            splits: splits.map(|it| (it.path.clone(), it.value.count())).collect(),
        })
    }

    /// The devices for a node. A stage has those of its pipeline, but passes none on to its
    /// children.
    pub(crate) fn selection(&self, root: &str, path: &str) -> Option<DeviceSelection> {
        let at = |path| match self.0.resources.at(root, path, Key::Devices)? {
            Value::Devices(selection) => Some(selection.clone()),
            _ => None,
        };
        at(path).or_else(|| {
            let (pipeline, name) = path.rsplit_once('/').filter(|_| is_stage(path))?;
            at(pipeline).or_else(|| self.0.named.selection(name))
        })
    }

    /// The selections that the user requires for the stages of a tree.
    pub(crate) fn required_selections(&self, root: &str, spec: &Spec) -> Vec<DeviceSelection> {
        let mut selections = Vec::new();
        if self.0.named.is_required || self.0.resources.under(root, Key::Devices).next().is_some() {
            let mut visit = |path: &str, _: Option<&Spec>, ()| {
                selections.extend(
                    self.selection(root, path).filter(|it| it.is_required && is_stage(path)),
                );
            };
            walk(spec, ANY, (), &mut visit);
        }
        selections
    }

    /// Whether this thread could lead a group for any node of a tree.
    pub(crate) fn can_lead(&self, root: &str) -> bool {
        let entries = self.0.resources.under(root, Key::Communicator);
        entries.filter_map(|entry| entry.value.group()).any(|group| group.can_lead())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a machine whose default is 4 threads. A path that starts with `!` is for `spec` alone.
    fn grant(spec: &Spec, settings: &[(&str, usize)]) -> Grant {
        let mut resources = Resources::default();
        for (path, count) in settings {
            let (own, path) =
                path.strip_prefix('!').map_or((None, *path), |path| (Some(spec), path));
            resources
                .set(own, &format!("{path}:pressio:nthreads"), Some(&count.to_string()))
                .unwrap();
        }
        Grant::new(resources, (NonZero::new(4).unwrap(), &Arc::default()), None)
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
