//! Reading all that is stored, to find what can't be read.

use std::iter;

use h5zwasm::{Buffer, Direction, Result};
use h5zwasm_hdf5::embedded::{GROUP, Identity};

use super::report::{Fault, Finding};
use crate::hdf5::{Dataset, File, Node};
use crate::progress::Progress;
use crate::tiling::Hyperslab;

pub fn attributes(file: &File, node: &Node) -> Result<()> {
    let object = file.object_at(node.address)?;
    object.attribute_names()?.iter().try_for_each(|name| {
        let values = object.attribute(name).and_then(|attribute| attribute.values());
        values.map(drop).map_err(|error| error.within(format_args!("the attribute {name:?}")))
    })
}

/// The compressors that the file carries, and that don't have their hashes.
pub fn compressors(file: &File) -> Vec<Finding> {
    let check = |identity: Identity| {
        let error = file.with_carrier(|carrier| carrier.read(&identity)).err()?;
        let path = format!("/{}/{identity}", GROUP.to_string_lossy());
        Some(Finding::new(&path, Fault::Damaged, error))
    };
    file.carried().into_iter().filter_map(check).collect()
}

/// The damaged chunks. An error means that they couldn't be gone through.
pub fn chunks(dataset: &Dataset, path: &str, progress: &Progress) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    if dataset.storage.is_elsewhere() {
        return Ok(findings);
    }
    let (stored, tiling) = (dataset.stored()?, dataset.tiling());
    let mut note = |(hyperslab, result): (Hyperslab, Result<()>)| {
        progress.add(hyperslab.len().saturating_mul(dataset.datatype.size as u64));
        match result {
            Err(error) if Fault::of(&error) == Fault::Unchecked => return Err(error),
            Err(error) => findings.push(Finding {
                chunk: dataset.chunk.is_some().then_some(hyperslab.start),
                ..Finding::of_error(path, error)
            }),
            Ok(()) => {}
        }
        Ok(())
    };
    let Some(coder) = dataset.coder()? else {
        for hyperslab in stored.within(&tiling) {
            let result = dataset.visit_values([hyperslab.clone()], |_, _| Ok(()));
            note((hyperslab, result))?;
        }
        return Ok(findings);
    };
    let decode = |(hyperslab, chunk): (Hyperslab, Result<(Buffer, u32)>)| {
        (hyperslab, chunk.and_then(|(bytes, mask)| coder.decode(bytes, mask)).map(drop))
    };
    coder.pool_handle(Direction::Decode).with_queue(decode, |queue| {
        let window = coder.window(queue.width());
        for hyperslab in stored.within(&tiling) {
            let chunk = dataset.read_chunk(&hyperslab.start);
            queue.push((hyperslab, chunk));
            iter::from_fn(|| queue.pop_beyond(window - 1)).try_for_each(&mut note)?;
        }
        iter::from_fn(|| queue.pop()).try_for_each(&mut note)
    })?;
    Ok(findings)
}
