//! Whether a lossy spec would move values out of their valid range, where netCDF's readers take
//! them for missing data, or into it.

use h5zwasm::{Array, Result, Runtime, Spec};

use super::transfer::SLAB_BYTES;
use crate::conventions;
use crate::difference::Difference;
use crate::filtering::Loss;
use crate::hdf5::{Dataset, zeros};
use crate::tiling::{Hyperslab, Tiling};

/// It tries the spec on each new chunk that has values near an end of the range.
pub fn is_crossed(
    runtime: &Runtime,
    dataset: &Dataset,
    spec: &Spec,
    chunk: &[u64],
) -> Result<bool> {
    let (Some(valid), Some(element)) =
        (conventions::valid_range(dataset)?, dataset.datatype.number())
    else {
        return Ok(false);
    };
    let (datatype, size) = (dataset.datatype.little_endian()?, element.size());
    let mut array = Array::new(datatype.layout(chunk)?);
    array.fill = dataset.fill()?;
    let padding = array.fill.clone().unwrap_or(vec![0; size]);
    // One pipeline for both would take this for a rewrite.
    let [encoder, decoder] = [(); 2].map(|()| runtime.pipeline(spec.clone(), array.clone().into()));
    let blank = Difference::new(conventions::markers(dataset)?, None);
    let compare = |old: &[u8], new: &[u8]| {
        let mut difference = blank.clone().with_valid_range(Some(valid.clone()));
        difference.add(element, old, new);
        difference
    };
    let is_crossed = |part: &Hyperslab, values: &[u8]| -> Result<bool> {
        let [low, high] = compare(values, values).extremes();
        let reach = Loss::bound_of(spec).map_or(f64::INFINITY, |it| it.reach(high - low));
        if ![valid.start(), valid.end()]
            .iter()
            .any(|end| (low - reach..=high + reach).contains(*end))
        {
            return Ok(false);
        }
        let whole = Hyperslab { start: part.start.clone(), count: chunk.into() };
        let mut padded = padding.repeat(whole.len() as usize);
        whole.insert(&mut padded, size, part, values);
        let back = decoder.open(&encoder.encode(&padded)?.to_vec())?.decode()?;
        Ok(compare(values, &whole.extract(&back, size, part)).crossed > 0)
    };

    let (stored, chunks) = (dataset.stored()?, Tiling::new(&dataset.shape, chunk));
    for slab in stored.within(&dataset.slabs(&stored, chunk, SLAB_BYTES)) {
        let mut data = zeros(slab.len() as usize * size)?;
        dataset.read(&datatype, &slab, &mut data)?;
        for part in chunks.touching(&slab).map(|origin| chunks.cell_at(&origin)) {
            if is_crossed(&part, &slab.extract(&data, size, &part))? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
