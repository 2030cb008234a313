//! Transfers through `H5Dread` and `H5Dwrite`, for what the engine can't do itself.

use h5zwasm::{ErrorKind, Result};

use super::route::slab_cell;
use super::source_parts::{Opener, parts};
use super::watch::Watch;
use crate::array::memory::{Input, Output};
use crate::array::region::Region;
use crate::hdf5::{Allocation, Dataset, Datatype, Filter};
use crate::registered;
use crate::safety::room::{Need, Room};

/// On a nearly full disk, a write goes in slabs of about this size, so that it can use what is
/// left.
const SMALL_SLAB_BYTES: usize = 256 << 10;
/// HDF5 writes this much around a few values of a dataset that has no chunks.
const SIEVE_BYTES: u64 = 64 << 10;
/// Even LZ4 and LZF shrink a chunk of fill values by this much.
const FILL_RATIO: usize = 64;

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

/// Runs a transfer once HDF5 has the sandboxed filters for the filters that it lacks.
pub fn with_filters(dataset: &Dataset, mut transfer: impl FnMut() -> Result<()>) -> Result<()> {
    registered::register_for(dataset)?;
    transfer().or_else(|error| {
        // Only a failure shows that a virtual dataset's source needs one.
        let may_lack_one = error.kind() == ErrorKind::Io && dataset.as_virtual()?.is_some();
        if may_lack_one && !registered::register(dataset.io(), false).is_empty() {
            transfer()
        } else {
            Err(error)
        }
    })
}

/// Runs `write`, which writes a region and `heap_bytes` of variable-length values, if those will
/// fit.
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

/// The most that `H5Dwrite` takes for a region. The sources of a virtual dataset are taken to lie
/// on the same disk.
pub fn need(dataset: &Dataset, region: &Region) -> Result<Need> {
    let Some((mappings, index)) = dataset.as_virtual()?.and_then(|it| it.mappings.as_ref()) else {
        return own_need(dataset, region);
    };
    let (mut opener, mut need) = (Opener::new(&dataset.file), Need::default());
    for part in parts(mappings, index, region) {
        need += match opener.locate(&part) {
            Some((source, there)) => own_need(source, &there)?,
            None => own_need(dataset, &part.in_region)?,
        };
    }
    Ok(need)
}

/// The same, without a look at any sources.
fn own_need(dataset: &Dataset, region: &Region) -> Result<Need> {
    let growth = growth_on_disk(dataset);
    let size = (dataset.datatype.size() * growth) as u64;
    if dataset.as_virtual()?.is_some() {
        return Ok(Need::of_bytes(region.len() as u64 * size, 0));
    }
    let mut need = match dataset.chunk.as_ref().zip(dataset.chunk_len()) {
        Some((chunk, len)) => Need::of_unfiltered(region.tile_count(chunk), len * growth),
        None => Need::of_bytes(touched_bytes(region, &dataset.extents()?[0], size), 0),
    };
    need += late_allocation(dataset)?.unwrap_or_default();
    Ok(need)
}

/// A pointer in memory stands for 16 bytes in the file.
fn growth_on_disk(dataset: &Dataset) -> usize {
    if dataset.datatype.is_self_contained() { 1 } else { 2 }
}

/// What the next write takes if HDF5 then allocates all of the dataset.
pub fn late_allocation(dataset: &Dataset) -> Result<Option<Need>> {
    if dataset.allocation()? != Allocation::Late || dataset.has_storage() {
        return Ok(None);
    }
    let ([shape, _], filters) = (dataset.extents()?, dataset.filters()?);
    let cell = dataset.chunk.clone().unwrap_or(vec![1; shape.len()]);
    let cells = Region::whole(&shape).tile_count(&cell);
    let len = dataset.chunk_len().unwrap_or(dataset.datatype.size()) * growth_on_disk(dataset);
    if filters.is_empty() {
        let all = cells.saturating_mul(len as u64);
        return Ok(Some(Need::of_bytes(if dataset.fills_on_allocation()? { all } else { 0 }, all)));
    }
    // With filters, HDF5 always writes chunks of fill values.
    let compresses =
        |id: u16| id != Filter::FLETCHER32 && id != Filter::SHUFFLE && dataset.io().has_filter(id);
    let ratio = if filters.iter().any(|it| compresses(it.id)) { FILL_RATIO } else { 1 };
    Ok(Some(Need::of_unfiltered(cells, len / ratio)))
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
