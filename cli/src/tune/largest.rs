//! Finding the datasets that are worth tuning for, in a file, its data files or a folder.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use h5zwasm::{Error, Result, log};
use h5zwasm_conventions::Listed;

use crate::batch::{Listing, is_data};
use crate::conventions::{self, Selection};
use crate::hdf5::{Dataset, File, Tree};
use crate::output::{problem, shown};
use crate::{data, linked};

const MAX_DATASETS: usize = 5;

/// The datasets that have one path, in all files.
#[derive(Default)]
struct Namesakes {
    bytes: u64,
    /// The bytes of the largest, and its file.
    largest: (u64, PathBuf),
}

/// Runs `work` on the dataset at the path `name`, or else on the largest ones. In a folder, the
/// largest dataset with each path stands for the others.
pub fn each<T>(
    top: &Path,
    name: Option<&str>,
    work: impl Fn(&Dataset, &str, Selection) -> Result<T>,
) -> Result<Vec<T>> {
    let within = |error: Error| error.within(format_args!("can't tune for {}", shown(top)));
    let named = |file: &File, name: &str| {
        let result = file.object(name).and_then(Dataset::new);
        let result = result.and_then(|it| work(&it, name, Selection::Named));
        result.map(|it| vec![it]).map_err(|error| within(error.within(name)))
    };
    let mut found = BTreeMap::new();
    if top.is_dir() {
        let mut paths: Vec<_> =
            Listing::of(top)?.files.iter().map(|it| top.join(&it.path)).collect();
        paths.sort();
        paths.retain(|path| is_data(path).unwrap_or(true));
        paths.iter().for_each(|path| add_or_skip(&mut found, path));
    } else if let Some(name) = name {
        return named(&File::open_any(top)?, name);
    } else {
        add(&mut found, &File::open_any(top)?, top).map_err(within)?;
        linked::data_files(top).iter().for_each(|it| add_or_skip(&mut found, &it.path));
    }
    if let Some(name) = name {
        let lacking = || within(problem(format_args!("no file has an array of numbers at {name}")));
        return named(&File::open_any(&found.get(name).ok_or_else(lacking)?.largest.1)?, name);
    }

    let mut found = Vec::from_iter(found);
    found.sort_by_key(|(_, it)| Reverse(it.bytes));
    // Datasets that are tiny beside the largest don't matter.
    let least = found.first().map_or(0, |(_, it)| it.bytes / 100);
    let (mut results, mut failure, mut opened) = (Vec::new(), None, None);
    for (name, namesakes) in found.iter().take(MAX_DATASETS).filter(|(_, it)| it.bytes >= least) {
        match among_others(&mut opened, &namesakes.largest.1, name, &work) {
            Ok(result) => results.push(result),
            Err(error) => _ = failure.replace(error.within(name)).inspect(skip),
        }
    }
    if results.is_empty() {
        return Err(within(failure.unwrap_or_else(|| problem("it has no array of numbers"))));
    }
    failure.inspect(skip);
    Ok(results)
}

fn skip(error: &Error) {
    log::warn_once(&error.to_string(), format_args!("skipping {error}"));
}

fn add_or_skip(found: &mut BTreeMap<String, Namesakes>, path: &Path) {
    let add = |file: File| add(found, &file, path).map_err(|it| it.within(shown(path)));
    File::open_any(path).and_then(add).unwrap_or_else(|error| skip(&error));
}

fn add(found: &mut BTreeMap<String, Namesakes>, file: &File, path: &Path) -> Result<()> {
    let size = |address| {
        let dataset = file.dataset_at(address).ok().filter(|it| !it.storage.is_elsewhere())?;
        data::has_numbers(&dataset).ok()?.then(|| dataset.written_len().ok())?
    };
    for node in Tree::of(file)?.data() {
        let Some(bytes) = size(node.address) else { continue };
        let namesakes = found.entry(node.path().into()).or_default();
        if namesakes.bytes == 0 || bytes > namesakes.largest.0 {
            namesakes.largest = (bytes, path.into());
        }
        namesakes.bytes = namesakes.bytes.saturating_add(bytes);
    }
    Ok(())
}

/// A file with what tells the roles of its datasets, which takes a walk over all its objects.
struct Opened {
    path: PathBuf,
    file: File,
    tree: Tree,
    listed: Listed,
}

impl Opened {
    fn new(path: &Path) -> Result<Self> {
        let file = File::open_any(path)?;
        let mut tree = Tree::of(&file)?;
        tree.add_aliases(&[]);
        Ok(Self { path: path.into(), listed: conventions::listed(&file, &tree)?, file, tree })
    }
}

/// Runs `work` on a dataset that the user has not named, so that it may be spared. `last` keeps its
/// file for the next one.
fn among_others<T>(
    last: &mut Option<Opened>,
    path: &Path,
    name: &str,
    work: impl Fn(&Dataset, &str, Selection) -> Result<T>,
) -> Result<T> {
    let opened = last.take().filter(|it| it.path == path).map_or_else(|| Opened::new(path), Ok)?;
    let Opened { file, tree, listed, .. } = last.insert(opened);
    let node = tree.data().find(|node| node.path() == name);
    let node = node.ok_or_else(|| problem("another program has changed the file meanwhile"))?;
    work(&file.dataset_at(node.address)?, name, Selection::Among(&node.paths, listed))
}
