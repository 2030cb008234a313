//! Following a virtual dataset to its sources, so that those are read directly.
//!
//! Wherever there is doubt about what HDF5 would do, it is left to do it.

use h5zwasm::{Result, log};

use super::source_parts::{Opener, parts};
use super::watch::Watch;
use super::{ordinary, read};
use crate::array::memory::{Input, Output};
use crate::array::region::Region;
use crate::hdf5::{Dataset, Datatype};

/// Virtual datasets can lead in a circle.
const MAX_DEPTH: usize = 8;

/// Reads a dataset of any layout. The region must lie within it, and `out` have its shape.
pub fn read(
    dataset: &Dataset,
    datatype: &Datatype,
    region: &Region,
    out: &mut Output,
    watch: &mut Watch,
    depth: usize,
) -> Result<()> {
    let mappings = dataset.as_virtual()?.and_then(|it| it.mappings.as_ref());
    let is_plain = || datatype.is_self_contained() && dataset.datatype.is_self_contained();
    let Some((mappings, index)) = mappings.filter(|_| depth < MAX_DEPTH && is_plain()) else {
        return read::read(dataset, datatype, region, out, watch, None);
    };

    let parts = parts(mappings, index, region);
    if parts.iter().map(|part| part.in_region.len()).fold(0, usize::saturating_add) != region.len()
        && let Some(value) = dataset.filling(datatype)?
    {
        out.copy_from(&Input::repeating(&value, &region.shape()));
    }

    let mut opener = Opener::new(&dataset.file);
    for part in &parts {
        watch.check()?;
        // Each of HDF5's reads walks all mappings, so one for each mapping would take quadratic
        // time.
        let Some((source, there)) = opener.locate(part) else {
            log::info(
                "using ordinary HDF5 calls, as a source of the virtual dataset is missing or reshaped",
            );
            drop(opener);
            return ordinary::read(dataset, datatype, region, out, watch);
        };
        let mut out = out.part(&part.in_region).reshaped(&there.shape());
        read(source, datatype, &there, &mut out, watch, depth + 1)?;
    }
    Ok(())
}
