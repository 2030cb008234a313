//! Comparing a dataset's values with the original's.

use std::collections::BTreeSet;
use std::iter;

use h5zwasm::{Element, Error, Pipeline, Result, Runtime};
use h5zwasm_conventions::Promise;
use h5zwasm_format::number;

use super::metrics::MetricAudit;
use super::promise::Audit;
use super::provenance::filtering_since;
use super::report::Accuracy;
use super::statistics::Statistics;
use super::structure::{Pairing, Side};
use crate::conventions;
use crate::difference::Difference;
use crate::filtering::{Filtering, Loss};
use crate::hdf5::{Dataset, Node, Storage, Written, zeros};
use crate::output::{self, count};
use crate::progress::Progress;
use crate::tiling::{Hyperslab, Tiling};

/// For each of the two datasets.
const SLAB_BYTES: [u64; 2] = [16 << 20, 96 << 20];

#[derive(Default)]
pub struct Comparison {
    pub faults: Vec<String>,
    pub accuracy: Option<Accuracy>,
    /// The metrics of its spec that couldn't be checked, each with the cause.
    pub unanswered: Vec<(String, Error)>,
    /// Whether all values have been read.
    pub is_complete: bool,
}

pub fn compare(
    runtime: &Runtime,
    pairing: &Pairing,
    twin: &Node,
    new: &Dataset,
    progress: &Progress,
) -> Result<Comparison> {
    let old = &pairing.original.dataset_at(twin.address)?;
    let Filtering { loss, pipeline, .. } = &filtering_since(runtime, new, old)?;
    let element = old.datatype.number().filter(|element| Some(*element) == new.datatype.number());
    let fault = |cause: String| Ok(Comparison { faults: vec![cause], ..Comparison::default() });
    if (&old.shape, old.len) != (&new.shape, new.len) {
        return fault(format!(
            "its shape is {}, and was {}",
            output::shape(&new.shape),
            output::shape(&old.shape)
        ));
    }
    if element.is_none() && !old.datatype.equals(&new.datatype) {
        return fault("it has another type".into());
    }
    if old.storage.is_elsewhere() && old.storage == new.storage {
        let [before, after] = [old.list.sources()?, new.list.sources()?];
        let is_like = new.storage == Storage::Virtual
            && before.len() == after.len()
            && iter::zip(&before, &after).all(|(old, new)| old.is_like(new));
        if before != after && !is_like {
            return fault("its values are taken from other places".into());
        }
        // Each source is compared by itself, and held to its own spec. But only the virtual dataset
        // may know which values are missing.
        if new.storage == Storage::Virtual {
            let variable = conventions::variable(old)?;
            let Some(element) = element.filter(|_| variable.declares_invalid_values()) else {
                return Ok(Comparison::default());
            };
            let (loss, slabs) =
                (Loss::Some(Promise::default()), slabs(old, new, &[Written::All, Written::All]));
            let faults = numbers(old, new, element, &loss, None, slabs.cells())?.faults;
            return Ok(Comparison { faults, ..Comparison::default() });
        }
    }

    let stored = [old.stored()?, new.stored()?];
    let tiling = slabs(old, new, &stored);
    let hyperslabs: Box<dyn Iterator<Item = Hyperslab>> = match &stored {
        [Written::Some(..), Written::Some(..)] => {
            let written =
                stored.iter().flat_map(|it| it.within(&tiling)).map(|hyperslab| hyperslab.start);
            let mut origins: BTreeSet<_> = written.collect();
            // One cell that neither has shows whether they have the same fill value.
            let unwritten = tiling.cells().find(|hyperslab| !origins.contains(&hyperslab.start));
            origins.extend(unwritten.filter(|_| old.len > 0).map(|hyperslab| hyperslab.start));
            Box::new(origins.into_iter().map(|origin| tiling.cell_at(&origin)))
        }
        _ => Box::new(tiling.cells()),
    };
    let hyperslabs = hyperslabs.inspect(|hyperslab| {
        progress.add(hyperslab.len().saturating_mul(new.datatype.size as u64))
    });
    if let Some(element) = element.or(new.datatype.complex_part().filter(|_| loss.is_lossy())) {
        return numbers(old, new, element, loss, pipeline.as_ref(), hyperslabs);
    }
    let mut is_same = true;
    old.visit_values(hyperslabs, |hyperslab, values| {
        is_same &= pairing.flatten(Side::Original, values)?
            == pairing.flatten(Side::File, &mut new.values(hyperslab)?)?;
        Ok(())
    })?;
    Ok(Comparison {
        faults: (!is_same).then(|| "it has other values".into()).into_iter().collect(),
        accuracy: is_same.then_some(Accuracy {
            max_error: 0.0,
            psnr: None,
            is_bounded: true,
            statistics: None,
        }),
        unanswered: Vec::new(),
        is_complete: true,
    })
}

fn slabs(old: &Dataset, new: &Dataset, stored: &[Written; 2]) -> Tiling {
    let [least, most] = SLAB_BYTES.map(|bytes| bytes / new.datatype.size as u64);
    let is_sparse = stored.iter().all(|it| matches!(it, Written::Some(..)));
    match (new.chunk.as_ref().or(old.chunk.as_ref()), old.chunk.as_ref()) {
        (Some(chunk), other) => Tiling::new(&new.shape, chunk).coarser(
            other.unwrap_or(chunk),
            if is_sparse { 0 } else { least },
            most,
        ),
        (None, _) => Tiling::with_cells_of(&new.shape, least),
    }
}

fn numbers(
    old: &Dataset,
    new: &Dataset,
    element: Element,
    loss: &Loss,
    pipeline: Option<&Pipeline>,
    hyperslabs: impl Iterator<Item = Hyperslab>,
) -> Result<Comparison> {
    let (datatype, variable) = (old.datatype.little_endian()?, conventions::variable(old)?);
    let promise = if let Loss::Some(promise) = loss { promise } else { &Promise::default() };
    let (mut markers, scale) = (variable.markers(), variable.scale());
    markers.extend(promise.fills.iter().filter_map(|text| number::parse(element, text)));
    let mut difference = Difference::new(markers.clone())
        .with_valid_range(variable.valid_range())
        .with_unpacking(|it| variable.physical(it));
    let (mut audit, chunks) = (Audit::new(promise, element, &markers, scale), new.tiling());
    let mut metrics = pipeline.map(|pipeline| MetricAudit::new(pipeline, &promise.metrics));
    let (mut buffers, mut has_range) = ([Vec::new(), Vec::new()], true);
    for hyperslab in hyperslabs {
        let len = hyperslab.len() as usize * datatype.size;
        for (dataset, buffer) in [old, new].into_iter().zip(&mut buffers) {
            if buffer.len() < len {
                *buffer = zeros(len)?;
            }
            // Where there is no fill value, HDF5 leaves the places of unwritten chunks as they are.
            buffer[..len].fill(0);
            dataset.read(&datatype, &hyperslab, &mut buffer[..len])?;
        }
        // Going through the values one by one would take longer than decoding them.
        if *loss == Loss::None && buffers[0][..len] == buffers[1][..len] {
            has_range = false;
        } else {
            difference.add(element, &buffers[0][..len], &buffers[1][..len]);
        }
        if *promise != Promise::default() {
            let cells = chunks.touching(&hyperslab).map(|origin| chunks.cell_at(&origin));
            for chunk in if new.chunk.is_some() { cells.collect() } else { vec![hyperslab.clone()] }
            {
                let [old, new] =
                    buffers.each_ref().map(|all| hyperslab.extract(all, datatype.size, &chunk));
                audit.add(&old, &new);
                metrics.iter_mut().for_each(|it| it.add(&chunk, [&old, &new]));
            }
        }
    }

    let Difference { changed, spoilt, crossed, max_error, .. } = difference;
    let values = |number| count(number, "value");
    let miss = match loss {
        Loss::None if changed > 0 => {
            Some(format!("{} changed, though its filters are lossless", values(changed)))
        }
        Loss::Unknown if changed > 0 => {
            Some(format!("{} changed, and its filters state no bound", values(changed)))
        }
        _ => None,
    };
    let special = (spoilt > 0)
        .then(|| format!("{} changed to or from NaN, an infinity or a fill value", values(spoilt)));
    let invalid =
        (crossed > 0).then(|| format!("{} crossed an end of its valid range", values(crossed)));
    let broken = audit.faults().chain(metrics.iter().flat_map(MetricAudit::faults));
    let unanswered: Vec<_> = metrics.iter().flat_map(MetricAudit::unanswered).collect();
    let is_bounded = match unanswered.len() == promise.metrics.len() {
        true => Promise { metrics: Vec::new(), ..promise.clone() }.is_bounded(),
        false => true,
    };
    Ok(Comparison {
        faults: miss.into_iter().chain(broken).chain(special).chain(invalid).collect(),
        unanswered,
        accuracy: Some(Accuracy {
            max_error: max_error * scale,
            psnr: difference.psnr().filter(|_| has_range),
            statistics: has_range.then(|| Statistics::of(&difference, &variable)),
            is_bounded: !loss.is_lossy() || is_bounded,
        }),
        is_complete: true,
    })
}
