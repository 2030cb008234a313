//! What a program lets pipelines use: for the process, for one spec, or for one node of its tree.

mod grant;
mod keys;

use std::sync::Arc;

use h5zwasm_format::text::excerpt;
use h5zwasm_format::{Error, Result, Spec};

use crate::capabilities::cuda::DeviceSelection;
use crate::capabilities::mpi::Group;
use crate::capabilities::threads::MAX_THREADS;
pub use grant::Grant;
pub(super) use keys::is_within;
use keys::{ANY, Key, check_path, is_stage};

/// Settings under LibPressio's keys. They never change the bytes that are written.
///
/// A key is `pressio:nthreads` for the root of the tree, or `/best/a:pressio:nthreads` for a node.
/// A path names a stage, then a child of it, then a stage of that, and so on.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    /// The entries for all specs come first.
    entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    spec: String,
    path: String,
    key: Key,
    value: Value,
}

#[derive(Clone, Debug)]
enum Value {
    Count(usize),
    Group(Arc<Group>),
    Devices(DeviceSelection),
}

impl Value {
    /// The count of a group is its size.
    fn count(&self) -> usize {
        match self {
            Self::Count(count) => *count,
            Self::Group(group) => group.size(),
            Self::Devices(_) => unreachable!("no key that counts has such a value"),
        }
    }

    fn group(&self) -> Option<&Arc<Group>> {
        if let Self::Group(group) = self { Some(group) } else { None }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Group(group) => write!(f, "({} ranks)", group.size()),
            Self::Devices(selection) => write!(f, "{selection}"),
        }
    }
}

impl Resources {
    /// Sets a key for one spec, or for all. With no value, it takes the setting back.
    pub fn set(&mut self, spec: Option<&Spec>, key: &str, value: Option<&str>) -> Result<()> {
        let refuse = |_: &str| {
            Err(Error::invalid(
                "a communicator can only be set by an MPI program, through the C API",
            ))
        };
        self.set_with(spec, key, value, refuse)
    }

    /// The same, where `join` makes the group for a value of `distributed:mpi_comm`.
    pub fn set_with(
        &mut self,
        spec: Option<&Spec>,
        key: &str,
        value: Option<&str>,
        join: impl FnOnce(&str) -> Result<Arc<Group>>,
    ) -> Result<()> {
        let (path, key) = Key::parse(key)?;
        spec.map(|spec| check_path(spec, &path)).transpose()?;
        let parse = |text: &str| match key {
            Key::Threads => count(key, text, MAX_THREADS),
            Key::WorkerGroups => count(key, text, i32::MAX as usize),
            Key::Communicator => join(text.trim()).map(Value::Group),
            Key::Devices if spec.is_none() && !is_stage(&path) => Err(Error::invalid(
                "kernels run outside the sandbox, so name the compressor that gets the devices, as \
                 in /quant:cuda:devices, or else the spec",
            )),
            Key::Devices => text.parse().map(Value::Devices),
        };
        let (spec, value) =
            (spec.map(Spec::to_string).unwrap_or_default(), value.map(parse).transpose()?);
        self.entries.retain(|old| (&old.spec, &old.path, old.key) != (&spec, &path, key));
        self.entries.extend(value.map(|value| Entry { spec, path, key, value }));
        self.entries.sort_by_key(|entry| entry.spec != ANY);
        Ok(())
    }

    /// The groups that are set.
    pub fn groups(&self) -> impl Iterator<Item = &Arc<Group>> {
        self.entries.iter().filter_map(|entry| entry.value.group())
    }

    /// The compressors that paths for all specs name.
    pub(crate) fn stages(&self) -> impl Iterator<Item = &str> {
        self.general_paths().flat_map(|path| path.split('/').skip(1).step_by(2))
    }

    fn general_paths(&self) -> impl Iterator<Item = &String> {
        self.entries.iter().filter(|entry| entry.spec == ANY).map(|entry| &entry.path)
    }

    /// The entries that hold for a spec. Of two for one path, the later counts.
    fn under<'a>(&'a self, spec: &str, key: Key) -> impl Iterator<Item = &'a Entry> {
        self.entries.iter().filter(move |it| it.key == key && (it.spec == ANY || it.spec == spec))
    }

    /// What is set for this very node.
    fn at(&self, spec: &str, path: &str, key: Key) -> Option<&Value> {
        self.under(spec, key).filter(|entry| entry.path == path).last().map(|entry| &entry.value)
    }

    /// What is set for this node, or else for the nearest one above it.
    fn nearest(&self, spec: &str, path: &str, key: Key) -> Option<&Value> {
        let above = self.under(spec, key).filter(|entry| is_within(path, &entry.path));
        above.max_by_key(|entry| entry.path.len()).map(|entry| &entry.value)
    }
}

fn count(key: Key, text: &str, max: usize) -> Result<Value> {
    let count = text.trim().parse().ok().filter(|count| (1..=max).contains(count));
    count.map(Value::Count).ok_or_else(|| {
        let text = excerpt(text, 40);
        Error::invalid(format_args!("{key} must be a whole number from 1 to {max}, not `{text}`"))
    })
}
