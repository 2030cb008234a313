//! Handing HDF5 the values of a chunk on which a sandboxed filter has failed.

use h5zwasm::Result;

use super::filters::EncodedChunk;
use super::ordinary;
use crate::array::memory::Input;
use crate::array::region::{Axis, Region};
use crate::hdf5::{Dataset, Filter, Stored};
use crate::safety::room::Room;

/// HDF5 applies the filters that it has, and marks the chunk as having skipped the others.
pub fn write(
    dataset: &Dataset,
    origin: &[u64],
    encoded: &EncodedChunk,
    room: &mut Room,
) -> Result<()> {
    // Over a chunk of the same length HDF5 would lose that mark, and later decode plain values.
    let checksums =
        dataset.filters()?.iter().filter(|filter| filter.id == Filter::FLETCHER32).count();
    if let (Stored::Bytes(len), Some(failure)) = (dataset.stored(origin), &encoded.failure)
        && len == encoded.bytes.len() + Filter::FLETCHER32_LEN * checksums
    {
        return Err(failure.clone().within("it keeps its old values"));
    }
    let (chunk, [shape, _]) = (dataset.chunk.as_deref().unwrap_or_default(), dataset.extents()?);
    let count = |axis: usize| (chunk[axis] as u64).min(shape[axis] - origin[axis]);
    let counts: Vec<u64> = (0..chunk.len()).map(count).collect();
    let region =
        Region(origin.iter().zip(&counts).map(|(at, len)| Axis::range(*at, *len)).collect());
    let values = Input::packed(&encoded.bytes, chunk, dataset.datatype.size());
    let values = values.part(&Region::whole(&counts));
    ordinary::within_room(dataset, &region, 0, room, || {
        dataset.write(&dataset.datatype, &region, &values)
    })
}
