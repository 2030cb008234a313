//! Following a virtual dataset to its sources, so that those are read directly.
//!
//! Wherever there is doubt about what HDF5 would do, it is left to do it.

use std::cell::LazyCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use h5zwasm::{Result, log};
use h5zwasm_platform::files::Stamp;

use super::memory::{Input, Output};
use super::region::{Axis, Region};
use super::watch::Watch;
use super::{ordinary, read};
use crate::hdf5::{Dataset, Datatype, File, Mapping, Source};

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
        return read::read(dataset, datatype, region, out, watch);
    };

    // What each mapping has of the region, as indices into the region and into the mapping.
    let overlap = |mapping: &Mapping| {
        let axes =
            region.0.iter().zip(&mapping.region.0).map(|(ours, theirs)| ours.common(*theirs));
        let (ours, theirs): (Vec<_>, Vec<_>) =
            axes.map(|pair| pair.map(<(_, _)>::from)).collect::<Option<_>>()?;
        Some([Region(ours), Region(theirs)])
    };
    let near = index.near(region).into_iter().map(|at| &mappings[at]);
    let parts: Vec<_> = near.filter_map(|mapping| Some((mapping, overlap(mapping)?))).collect();
    if parts.iter().map(|(_, [ours, _])| ours.len()).fold(0, usize::saturating_add) != region.len()
        && let Some(value) = dataset.filling(datatype)?
    {
        out.copy_from(&Input::repeating(&value, &region.shape()));
    }

    let (folder, mut last) = (LazyCell::new(|| folder_of(&dataset.file)), None);
    for (mapping, [ours, theirs]) in parts {
        watch.check()?;
        let source = mapping.source.as_ref().and_then(|Source { names, region: selected }| {
            if last.as_ref().is_none_or(|(known, _)| *known != names) {
                last = Some((names, open(&dataset.file, || folder.as_deref(), names)));
            }
            let source = last.as_ref()?.1.as_ref()?;
            Some((source, region_in(source, selected.clone(), &mapping.region, &theirs)?))
        });
        // Each of HDF5's reads walks all mappings, so one for each mapping would take quadratic time.
        let Some((source, there)) = source else {
            log::info(
                "using ordinary HDF5 calls, as a source of the virtual dataset is missing or reshaped",
            );
            // HDF5 opens the sources in the mode of this file, and refuses one that we hold for reading.
            drop(last);
            return ordinary::read(dataset, datatype, region, out, watch);
        };
        read(
            source,
            datatype,
            &there,
            &mut out.part(&ours).reshaped(&there.shape()),
            watch,
            depth + 1,
        )?;
    }
    Ok(())
}

/// The folder in which HDF5 first looks for sources. A relative name gives it only if the program
/// hasn't changed its folder since.
fn folder_of(file: &File) -> Option<PathBuf> {
    let (path, open) = (std::path::absolute(file.name().ok()?).ok()?, file.on_disk()?);
    (Stamp::of(&path)? == Stamp::from(&open.metadata().ok()?))
        .then(|| path.parent().map(Into::into))?
}

fn open<'a>(
    file: &File,
    folder: impl Fn() -> Option<&'a Path>,
    [file_name, name]: &[Vec<u8>; 2],
) -> Option<Dataset> {
    if file_name == b"." {
        return file.dataset(name).ok();
    }
    // An absolute name replaces the folder.
    let path = Some(folder()?.join(OsStr::from_bytes(file_name))).filter(|path| path.is_file())?;
    file.open_beside(&path).and_then(|file| file.dataset(name)).ok()
}

/// The elements of a source that stand at `indices` of a mapping. The two selections must have one
/// shape, but for axes of one element.
fn region_in(
    source: &Dataset,
    selected: Option<Region>,
    mapped: &Region,
    indices: &Region,
) -> Option<Region> {
    let [shape, _] = source.extents().ok()?;
    let selected = selected.unwrap_or_else(|| Region::whole(&shape));
    let mut long = mapped.0.iter().zip(&indices.0).filter(|(axis, _)| axis.count != 1);
    let pick = |axis: &Axis| match axis.count {
        1 => Some(*axis),
        count => long
            .next()
            .filter(|(mapped, _)| mapped.count == count)
            .map(|(_, indices)| axis.pick(*indices)),
    };
    let region = Region(selected.0.iter().map(pick).collect::<Option<_>>()?);
    (long.next().is_none() && region.check(&shape, 1).is_ok()).then_some(region)
}
