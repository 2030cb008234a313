//! Transfers through `H5Dread` and `H5Dwrite`, for what the engine can't do itself.

use h5zwasm::{ErrorKind, Result};

use super::memory::{Input, Output};
use super::region::Region;
use super::room::{Need, Room};
use super::route::slab_cell;
use super::watch::Watch;
use crate::hdf5::{Allocation, Dataset, Datatype};
use crate::stand_ins;

/// On a nearly full disk, a write goes in slabs of about this size, so that it can use what is left.
const SMALL_SLAB_BYTES: usize = 256 << 10;
/// HDF5 writes this much around a few values of a dataset that has no chunks.
const SIEVE_BYTES: u64 = 64 << 10;

pub fn read(
    dataset: &Dataset,
    datatype: &Datatype,
    region: &Region,
    out: &mut Output,
    watch: &mut Watch,
) -> Result<()> {
    with_filters(dataset, || {
        out.tiles(region, &slab_cell(dataset, datatype, region)).try_for_each(|(slab, mut out)| {
            watch.check()?;
            dataset.read(datatype, &slab.region, &mut out)
        })
    })
}

pub fn write(
    dataset: &Dataset,
    datatype: &Datatype,
    region: &Region,
    data: &Input,
    room: &mut Room,
    watch: &mut Watch,
) -> Result<()> {
    let mut write_slab = |slab: &Region, data: &Input| {
        watch.check()?;
        let transfer = || with_filters(dataset, || dataset.write(datatype, slab, data));
        within_room(dataset, slab, 0, room, transfer)
    };
    region.tiles(&slab_cell(dataset, datatype, region)).try_for_each(|slab| {
        let data = data.part(&slab.indices);
        let small = slab.region.coarse_cell(
            dataset.chunk.as_deref(),
            SMALL_SLAB_BYTES / dataset.datatype.size().max(1),
        );
        if slab.region.tile_count(&small) > 1
            && Room::would_run_low(&dataset.file, need(dataset, &slab.region)?)?
        {
            return slab
                .region
                .tiles(&small)
                .try_for_each(|part| write_slab(&part.region, &data.part(&part.indices)));
        }
        write_slab(&slab.region, &data)
    })
}

/// Runs a transfer once HDF5 has the stand-ins for the filters that it lacks.
pub fn with_filters(dataset: &Dataset, mut transfer: impl FnMut() -> Result<()>) -> Result<()> {
    stand_ins::register_for(dataset)?;
    transfer().or_else(|error| {
        // Only a failure shows that a virtual dataset's source needs one.
        let may_lack_one = error.kind() == ErrorKind::Io && dataset.as_virtual()?.is_some();
        if may_lack_one && !stand_ins::register(dataset.io(), false).is_empty() {
            transfer()
        } else {
            Err(error)
        }
    })
}

/// Runs `write`, which writes a region and `heap_bytes` of variable-length values, if those will fit.
pub fn within_room(
    dataset: &Dataset,
    region: &Region,
    heap_bytes: u64,
    room: &mut Room,
    write: impl FnOnce() -> Result<()>,
) -> Result<()> {
    if dataset.file.is_parallel() {
        return write();
    }
    let mut need = need(dataset, region)?;
    need += Need::of_bytes(heap_bytes, heap_bytes);
    room.claim(dataset, need)?;
    write().and_then(|()| room.after_cached_write(&dataset.file, need))
}

/// The most that `H5Dwrite` takes for a region.
pub fn need(dataset: &Dataset, region: &Region) -> Result<Need> {
    // A pointer in memory stands for 16 bytes in the file.
    let growth = if dataset.datatype.is_self_contained() { 1 } else { 2 };
    let size = (dataset.datatype.size() * growth) as u64;
    if dataset.as_virtual()?.is_some() {
        return Ok(Need::of_bytes(region.len() as u64 * size, 0));
    }
    let [shape, _] = dataset.extents()?;
    let mut need = match dataset.chunk.as_ref().zip(dataset.chunk_len()) {
        Some((chunk, len)) => Need::of_unfiltered(region.tile_count(chunk), len * growth),
        None => Need::of_bytes(touched_bytes(region, &shape, size), 0),
    };
    // The first write then allocates all of the dataset. Filtered fill values take next to nothing.
    if dataset.allocation()? == Allocation::Late
        && dataset.filters()?.is_empty()
        && !dataset.has_storage()
    {
        let all = shape.iter().copied().fold(size, u64::saturating_mul);
        need += Need::of_bytes(if dataset.fills_on_allocation()? { all } else { 0 }, all);
    }
    Ok(need)
}

/// How much of a dataset that has no chunks a write to `region` can touch.
fn touched_bytes(region: &Region, shape: &[u64], size: u64) -> u64 {
    let steps = region.0.iter().map(|axis| axis.count.saturating_sub(1) * axis.step);
    let distance = steps
        .zip(shape)
        .fold(0_u64, |sum, (steps, extent)| sum.saturating_mul(*extent).saturating_add(steps));
    let run = region.0.last().filter(|axis| axis.step == 1).map_or(1, |axis| axis.count.max(1));
    let by_runs = (region.len() as u64 / run).saturating_mul(run * size + SIEVE_BYTES);
    by_runs.min((distance + 1).saturating_mul(size))
}
