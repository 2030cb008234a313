//! Finding the parts of its sources that a region of a virtual dataset stands for.

use std::cell::OnceCell;
use std::path::PathBuf;

use h5zwasm_platform::files::Stamp;
use h5zwasm_platform::paths;

use crate::array::region::{Axis, Region};
use crate::array::region_index::RegionIndex;
use crate::hdf5::{Dataset, File, Mapping, Source};

/// What one mapping has of a region.
pub struct Part<'a> {
    mapping: &'a Mapping,
    /// Its elements, as indices into the region.
    pub in_region: Region,
    /// The same, as indices into the mapping.
    in_mapping: Region,
}

/// The parts of a region, in the order of the mappings.
pub fn parts<'a>(mappings: &'a [Mapping], index: &RegionIndex, region: &Region) -> Vec<Part<'a>> {
    let part = |mapping: &'a Mapping| {
        let axes =
            region.0.iter().zip(&mapping.region.0).map(|(ours, theirs)| ours.common(*theirs));
        let (ours, theirs): (Vec<_>, Vec<_>) =
            axes.map(|pair| pair.map(<(_, _)>::from)).collect::<Option<_>>()?;
        Some(Part { mapping, in_region: Region(ours), in_mapping: Region(theirs) })
    };
    index.near(region).into_iter().filter_map(|at| part(&mappings[at])).collect()
}

/// Opens the sources of one virtual dataset for reading, and keeps the last one open.
///
/// HDF5 opens them in the mode of the virtual dataset's file, and refuses one that is open for
/// reading only. So this must be dropped before any transfer that is left to HDF5.
pub struct Opener<'a> {
    file: &'a File,
    folder: OnceCell<Option<PathBuf>>,
    last: Option<(&'a [Vec<u8>; 2], Option<Dataset>)>,
}

impl<'a> Opener<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, folder: OnceCell::new(), last: None }
    }

    /// A part's source and its region there, unless that is missing or has another shape.
    pub fn locate(&mut self, part: &Part<'a>) -> Option<(&Dataset, Region)> {
        let Source { names, region: selected } = part.mapping.source.as_ref()?;
        if self.last.as_ref().is_none_or(|(known, _)| *known != names) {
            self.last = Some((names, self.open(names)));
        }
        let source = self.last.as_ref()?.1.as_ref()?;
        Some((source, region_in(source, selected.clone(), &part.mapping.region, &part.in_mapping)?))
    }

    fn open(&self, [file_name, name]: &[Vec<u8>; 2]) -> Option<Dataset> {
        if file_name == b"." {
            return self.file.dataset(name).ok();
        }
        let folder = self.folder.get_or_init(|| folder_of(self.file)).as_ref()?;
        // An absolute name replaces the folder.
        let path = Some(folder.join(paths::from_bytes(file_name))).filter(|path| path.is_file())?;
        self.file.open_beside(&path).and_then(|file| file.dataset(name)).ok()
    }
}

/// The folder in which HDF5 first looks for sources. A relative name gives it only if the program
/// hasn't changed its folder since.
fn folder_of(file: &File) -> Option<PathBuf> {
    let (path, open) = (std::path::absolute(file.name().ok()?).ok()?, file.on_disk()?);
    (Stamp::of(&path)? == Stamp::of_open(&open)?).then(|| path.parent().map(Into::into))?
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
