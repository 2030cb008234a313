//! Reading from a file what the crate of conventions needs to know.

use h5zwasm::{Array, Result, Runtime, Spec};
use h5zwasm_conventions::{
    Attributes, Decision, Listed, Piece, Variable, decide, has_meaning, is_listing, pieces_of,
};
use h5zwasm_format::number;
use h5zwasm_hdf5::{CompressorsFor, FILTER_ID, Params};

use crate::hdf5::{Dataset, File, Object, Tree, Written, c_string, zeros};
use crate::tiling::Hyperslab;

/// Of a dataset that is partly unwritten, the sample has the start of so many chunks.
const SAMPLED_CHUNKS: usize = 16;
const SAMPLED_LEN: u64 = 1 << 14;
const SLAB_BYTES: u64 = 16 << 20;

/// An object's attributes, with the values of those that are `wanted`.
fn attributes(object: &Object, wanted: fn(&str) -> bool) -> Result<Attributes> {
    let mut found = Attributes::new();
    for name in object.attribute_names()? {
        let text = name.to_string_lossy();
        let values = if wanted(&text) { object.attribute(&name)?.texts()? } else { Vec::new() };
        found.insert(text.into(), values);
    }
    Ok(found)
}

/// The names that a file's attributes give to coordinates.
pub fn listed(file: &File, tree: &Tree) -> Result<Listed> {
    let mut listed = Listed::default();
    for node in &tree.nodes {
        let all = file.object_at(node.address).and_then(|it| attributes(&it, is_listing));
        for (name, texts) in all.map_err(|error| error.within(node.path()))? {
            listed.add(&name, &texts.join(" "));
        }
    }
    Ok(listed)
}

/// The dataset, with no paths yet.
pub fn variable(dataset: &Dataset) -> Result<Variable> {
    let attributes = attributes(&dataset.object, has_meaning)?;
    let ours = dataset.filters.iter().find(|filter| filter.id == FILTER_ID);
    // Early versions of netCDF-4 left no mark on the file, but gave each variable its dimensions.
    let has_dimensions = |name: &String| name == "DIMENSION_LIST" || name.starts_with("_Netcdf4");
    Ok(Variable {
        element: dataset.datatype.number_or_part(),
        is_complex: dataset.datatype.complex_part().is_some(),
        shape: dataset.shape.clone(),
        fill: dataset.fill()?,
        spec: ours.and_then(|filter| Some(Params::from_words(&filter.words).ok()?.spec)),
        is_netcdf: attributes.keys().any(has_dimensions)
            || dataset.object.file()?.root()?.has_attribute(c"_NCProperties")?,
        attributes,
        ..Variable::default()
    })
}

/// How the user has come to a dataset.
#[derive(Clone, Copy)]
pub enum Selection<'a> {
    /// By its name, so that it gets a lossy spec whatever it holds.
    Named,
    /// With others. It has these paths, and its file lists these coordinates.
    Among(&'a [String], &'a Listed),
}

/// What becomes of a dataset under a spec, in chunks of this shape. `fronts` are the virtual
/// datasets that take values from it.
pub fn fit(
    runtime: &Runtime,
    dataset: &Dataset,
    fronts: &[Variable],
    spec: &Spec,
    chunk: &[u64],
    selection: Selection,
) -> Result<Decision> {
    let mut variable = variable(dataset)?.behind(fronts);
    if let Selection::Among(paths, listed) = selection {
        (variable.paths, variable.is_listed) = (paths.into(), listed.contains(paths));
    }
    let is_named = matches!(selection, Selection::Named);
    let compressors = CompressorsFor { runtime, array: array(dataset, chunk)? };
    decide(spec, &variable, is_named, &compressors, || sample(dataset))
}

/// A chunk of this shape, as compressors are told of it.
pub fn array(dataset: &Dataset, chunk: &[u64]) -> Result<Array> {
    let mut array = Array::new(dataset.datatype.layout(chunk)?);
    array.fill = dataset.fill()?;
    Ok(dataset.datatype.complex_part().and_then(|it| array.of_parts(it, false)).unwrap_or(array))
}

/// The right values for those of a dataset's attributes that give its extremes.
pub fn ranges(dataset: &Dataset) -> Result<Vec<(&'static str, Vec<f64>)>> {
    let variable = variable(dataset)?;
    let Some(element) = dataset.datatype.number().filter(|_| variable.has_ranges()) else {
        return Ok(Vec::new());
    };
    let (datatype, stored, mut extremes) =
        (dataset.datatype.little_endian()?, dataset.stored()?, None);
    let cell = dataset.chunk.clone().unwrap_or(vec![1; dataset.shape.len()]);
    for slab in stored.within(&dataset.slabs(&stored, &cell, [SLAB_BYTES; 2])) {
        let mut bytes = zeros(slab.len() as usize * datatype.size)?;
        dataset.read(&datatype, &slab, &mut bytes)?;
        let values = bytes.chunks_exact(datatype.size).map(|it| number::value(element, it));
        extremes = variable.extremes(values.chain(extremes.into_iter().flatten()));
    }
    let mut ranges = extremes.map_or(Vec::new(), |it| variable.ranges(it));
    let is_numeric = |name| dataset.object.attribute(&c_string(name).ok()?).ok()?.datatype.number();
    ranges.retain(|(name, _)| is_numeric(*name).is_some());
    Ok(ranges)
}

/// Some boxes of a dataset of numbers, and their values. Places that were never written say
/// nothing.
fn sample(dataset: &Dataset) -> Result<(Vec<Piece>, Vec<f64>)> {
    let hyperslabs: Vec<_> = match dataset.stored()? {
        Written::All => pieces_of(&dataset.shape)
            .into_iter()
            .map(|Piece { start, count }| Hyperslab { start, count })
            .collect(),
        Written::Some(tiling, origins) => {
            let spread = origins.iter().step_by(origins.len().div_ceil(SAMPLED_CHUNKS).max(1));
            let cells = spread.map(|origin| tiling.cell_at(origin)).filter(|cell| cell.len() > 0);
            cells.map(|cell| cell.piece(0, SAMPLED_LEN)).collect()
        }
    };
    let (datatype, mut values) = (dataset.datatype.little_endian()?, Vec::new());
    let element = datatype.number().expect("only numbers are sampled");
    for hyperslab in &hyperslabs {
        let mut bytes = zeros(hyperslab.len() as usize * element.size())?;
        dataset.read(&datatype, hyperslab, &mut bytes)?;
        values.extend(bytes.chunks(element.size()).map(|it| number::value(element, it)));
    }
    let pieces = hyperslabs.into_iter().map(|Hyperslab { start, count }| Piece { start, count });
    Ok((pieces.collect(), values))
}
