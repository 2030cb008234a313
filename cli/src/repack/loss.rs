//! The loss of a dataset that is stored under gzip.

use std::iter;

use h5zwasm::{Result, Runtime, Spec};
use h5zwasm_hdf5::apply_loss;

use crate::conventions;
use crate::hdf5::{Dataset, at};
use crate::tiling::Hyperslab;

/// Applies the spec to each chunk of `dataset` in a slab, whose little-endian values are `data`.
pub fn apply(
    runtime: &Runtime,
    spec: &Spec,
    dataset: &Dataset,
    slab: &Hyperslab,
    data: &mut [u8],
) -> Result<()> {
    let (chunks, size) = (dataset.tiling(), dataset.datatype.size);
    let work = |(chunk, array, mut values): (Hyperslab, _, Vec<u8>)| {
        apply_loss(runtime, spec, array, &mut values).map_err(at(&chunk))?;
        Ok((chunk, values))
    };
    let put = |data: &mut [u8], result: Result<(Hyperslab, Vec<u8>)>| {
        result.map(|(chunk, values)| slab.insert(data, size, &chunk, &values))
    };
    runtime.pool_handle().with_queue(work, |queue| {
        let window = 2 * queue.width();
        for chunk in chunks.touching(slab).map(|origin| chunks.cell_at(&origin)) {
            let (array, values) =
                (conventions::array(dataset, &chunk.count)?, slab.extract(data, size, &chunk));
            queue.push((chunk, array, values));
            iter::from_fn(|| queue.pop_beyond(window)).try_for_each(|it| put(data, it))?;
        }
        iter::from_fn(|| queue.pop()).try_for_each(|it| put(data, it))
    })
}
