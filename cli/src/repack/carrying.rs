//! The compressors that the new file carries.

use std::collections::HashMap;

use h5zwasm::{Result, Runtime, log};
use h5zwasm_hdf5::FILTER_ID;

use super::plan::Plan;
use crate::filtering::Filtering;
use crate::hdf5::{Address, File};

/// With `embed`, adds to those that the old file has, and returns the names of all that are needed.
pub fn settle(
    runtime: &Runtime,
    [from, to]: [&File; 2],
    plans: &HashMap<Address, Plan>,
    embed: bool,
) -> Result<Vec<String>> {
    let carried = from.carried();
    if !embed {
        let mut filters = plans.values().flat_map(|plan| &plan.change).flat_map(|change| &change.1);
        if !carried.is_empty() && filters.any(|filter| filter.id == FILTER_ID) {
            let message = "the new file carries the old one's compressors, which may not be those \
                           that it needs; --embed sees to that";
            log::warn_once("--embed", message);
        }
        return Ok(Vec::new());
    }
    // The old file's build may be the only one that reads the chunks that are copied as they are.
    let mut is_relied_on = false;
    for (address, _) in plans.iter().filter(|(_, plan)| plan.change.is_none()) {
        let spec = Filtering::of(runtime, &from.dataset_at(*address)?).spec;
        let mut names = spec.iter().flat_map(|spec| spec.names());
        is_relied_on |= names.any(|name| carried.iter().any(|it| it.name == name));
    }
    let embedded = to.with_carrier(|carrier| carrier.embed(!is_relied_on))?;
    Ok(embedded.into_iter().map(|it| it.identity.name).collect())
}
