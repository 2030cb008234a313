//! Samples of the numeric datasets of an HDF5 file.

use std::path::Path;

use h5zwasm::{Error, Result, log};

use super::{CHUNK_BYTES, MAX_BYTES, Sample, stride};
use crate::conventions;
use crate::filtering::Filtering;
use crate::hdf5::{Dataset, File, Node, Tree, Written, zeros};
use crate::output::{problem, shown};
use crate::tiling::Tiling;

pub(super) fn samples(path: &Path, only: Option<&str>) -> Result<Vec<Sample>> {
    let file = File::open_any(path)?;
    let samples = match only {
        Some(name) => one(&file, name).map_err(|error| error.within(name)),
        None => all(&file),
    };
    samples.map_err(|error| error.within(format_args!("can't read {}", shown(path))))
}

fn one(file: &File, name: &str) -> Result<Vec<Sample>> {
    let dataset = Dataset::new(file.object(name)?)?;
    let name = format!("/{}", name.trim_start_matches('/'));
    Ok(vec![sample(&dataset, &name, MAX_BYTES)?])
}

fn all(file: &File) -> Result<Vec<Sample>> {
    let skip = |node: &Node, error: Error| {
        log::warn_once(node.path(), error.within(format_args!("skipping {}", node.path())));
    };
    let size = |node: &Node| {
        let dataset = file.dataset_at(node.address)?;
        has_numbers(&dataset)?.then(|| Ok(dataset.written_len()? as usize)).transpose()
    };
    let tree = Tree::of(file)?;
    let sized = |node| Some((node, size(node).map_err(|error| skip(node, error)).ok()??));
    let nodes: Vec<_> = tree.data().filter_map(sized).collect();
    let stride = stride(nodes.iter().map(|node| node.1).fold(0, usize::saturating_add));
    let read = |(node, size): (&Node, usize)| {
        let budget = if stride == 1 { usize::MAX } else { size / stride };
        let sample = file.dataset_at(node.address).and_then(|it| sample(&it, node.path(), budget));
        sample.map_err(|error| skip(node, error)).ok()
    };
    let samples: Vec<_> = nodes.into_iter().filter_map(read).collect();
    if samples.is_empty() {
        Err(problem("it has no array of numbers that can be read"))
    } else {
        Ok(samples)
    }
}

/// Whether it is an array of numbers, of which some have been written.
pub fn has_numbers(dataset: &Dataset) -> Result<bool> {
    Ok(dataset.datatype.number().is_some()
        && !dataset.shape.is_empty()
        && dataset.len > 0
        && (dataset.storage.is_elsewhere() || dataset.stored_len()? > 0))
}

/// Evenly spaced chunks of those that have been written, of about `budget` bytes in all.
pub fn sample(dataset: &Dataset, name: &str, budget: usize) -> Result<Sample> {
    sample_in(dataset, dataset.chunk.as_deref(), name, budget)
}

/// The same, as if it had these chunks.
pub fn sample_in(
    dataset: &Dataset,
    chunk: Option<&[u64]>,
    name: &str,
    budget: usize,
) -> Result<Sample> {
    if !has_numbers(dataset)? {
        return Err(problem("it holds no numbers"));
    }
    Filtering::of(h5zwasm_hdf5::runtime(), dataset).check()?;
    let (datatype, stored) = (dataset.datatype.little_endian()?, dataset.stored()?);
    let tiling = match chunk {
        Some(chunk) => Tiling::new(&dataset.shape, chunk),
        None => Tiling::with_cells_of(&dataset.shape, (CHUNK_BYTES / datatype.size) as u64),
    };
    let listed: Option<Vec<_>> =
        matches!(stored, Written::Some(..)).then(|| stored.within(&tiling).collect());
    let all = listed.as_ref().map_or(tiling.len(), |hyperslabs| hyperslabs.len() as u64);
    if all == 0 {
        return Err(problem("none of its chunks lies within it"));
    }
    let room = (budget.max(CHUNK_BYTES) / datatype.size) as u64;
    let wanted = (room / tiling.first().len()).clamp(1, all);
    let read = |index: u64| {
        // Each comes from another place in its stretch, or all might lie in one column of the
        // tiling.
        let [start, end] = [index, index + 1]
            .map(|it| (u128::from(it) * u128::from(all) / u128::from(wanted)) as u64);
        let index = start + ((0.5 + index as f64 * 0.618).fract() * (end - start) as f64) as u64;
        let hyperslab =
            listed.as_ref().map_or_else(|| tiling.nth(index), |it| it[index as usize].clone());
        let hyperslab = hyperslab.piece(0, room);
        let layout = datatype.layout(&hyperslab.count)?;
        let mut data = zeros(layout.byte_len())?;
        dataset.read(&datatype, &hyperslab, &mut data).map(|()| (layout, data))
    };
    let chunks = (0..wanted).map(read).collect::<Result<Vec<_>>>()?;
    // A file may declare several, and use only one.
    let mut fills = conventions::variable(dataset)?.markers();
    let occurs = |fill: &Vec<u8>| {
        chunks.iter().any(|(_, data)| data.chunks(fill.len()).any(|it| it == fill))
    };
    fills.sort_by_cached_key(|fill| !occurs(fill));
    Ok(Sample { name: shown(name.as_ref()), chunks, fills })
}
