//! Samples of the numeric datasets of an HDF5 file.

use std::path::Path;

use h5zwasm::{Error, Result, log};

use super::{CHUNK_BYTES, Sample, stride};
use crate::grid::{Block, Grid};
use crate::hdf5::{Dataset, File, Node, Stored, Tree, zeros};
use crate::output::{problem, shown};

pub(super) fn samples(path: &Path, only: Option<&str>) -> Result<Vec<Sample>> {
    let file = File::open(path)?;
    let samples = match only {
        Some(name) => one(&file, name).map_err(|error| error.within(name)),
        None => all(&file),
    };
    samples.map_err(|error| error.within(format_args!("can't read {}", shown(path))))
}

fn one(file: &File, name: &str) -> Result<Vec<Sample>> {
    let dataset = Dataset::new(file.object(name)?)?;
    if !has_numbers(&dataset)? {
        return Err(problem("it holds no numbers"));
    }
    let name = format!("/{}", name.trim_start_matches('/'));
    Ok(vec![sample(&dataset, &name, stride(dataset.byte_len() as usize))?])
}

fn all(file: &File) -> Result<Vec<Sample>> {
    let skip = |node: &Node, error: Error| {
        log::warn_once(node.path(), error.within(format_args!("skipping {}", node.path())));
    };
    let size = |node: &Node| {
        let dataset = file.dataset_at(node.address)?;
        Ok(has_numbers(&dataset)?.then(|| dataset.byte_len() as usize))
    };
    let tree = Tree::of(file)?;
    let sized = |node| Some((node, size(node).map_err(|error| skip(node, error)).ok()??));
    let nodes: Vec<_> = tree.datasets().into_iter().filter_map(sized).collect();
    let stride = stride(nodes.iter().map(|node| node.1).fold(0, usize::saturating_add));
    let read = |(node, _): (&Node, _)| {
        let sample = file.dataset_at(node.address).and_then(|it| sample(&it, node.path(), stride));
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
fn has_numbers(dataset: &Dataset) -> Result<bool> {
    Ok(dataset.datatype.number().is_some()
        && !dataset.shape.is_empty()
        && dataset.stored()?.within(&dataset.grid()).next().is_some())
}

/// Reads every `stride`th chunk of those that have been written.
fn sample(dataset: &Dataset, name: &str, stride: usize) -> Result<Sample> {
    let grid = match dataset.chunk {
        Some(_) => dataset.grid(),
        None => Grid::with_cells_of(&dataset.shape, (CHUNK_BYTES / dataset.datatype.size) as u64),
    };
    let blocks: Vec<_> = match dataset.stored()? {
        Stored::All => (0..grid.len()).step_by(stride).map(|index| grid.nth(index)).collect(),
        stored => stored.within(&grid).step_by(stride).collect(),
    };
    let datatype = dataset.datatype.little_endian()?;
    let read = |block: Block| {
        let layout = datatype.layout(&block.count)?;
        let mut data = zeros(layout.byte_len())?;
        dataset.read(&datatype, &block, &mut data).map(|()| (layout, data))
    };
    let chunks = blocks.into_iter().map(read).collect::<Result<_>>()?;
    Ok(Sample { name: shown(name.as_ref()), chunks, fill: dataset.fill()? })
}
