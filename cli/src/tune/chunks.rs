//! Advice on the shape of a dataset's chunks.

use serde::Serialize;

use crate::hdf5::{Dataset, GOOD_CHUNK_BYTES};
use crate::output::{self, printable, quoted};
use crate::tiling::Tiling;

/// HDF5 2 caches no larger chunk by default, so each small read or write of one starts afresh.
const LARGE_BYTES: u64 = 8 << 20;

/// Better chunks for a dataset.
#[derive(Serialize)]
pub struct Advice {
    pub shape: Vec<u64>,
    /// What is wrong with those that it has.
    reason: String,
    /// That of the best spec, with the new chunks.
    pub ratio: Option<f64>,
}

/// None if its chunks are good. New ones are made of old ones, or are parts of them, so that what
/// was quick to read stays so. `repack` finds good ones by itself for a dataset that has none.
pub fn advise(dataset: &Dataset) -> Option<Advice> {
    let (old, size) = (dataset.chunk.as_ref()?, dataset.datatype.size as u64);
    let used = dataset.tiling().first();
    let (shape, fault) = match dataset.merged_chunk() {
        Some(shape) => (shape, "too small to compress well and fast"),
        None if used.len().saturating_mul(size) <= LARGE_BYTES => return None,
        None => {
            let cell = Tiling::with_cells_of(&used.count, GOOD_CHUNK_BYTES / size).cell;
            (cell, "too large for HDF5's cache")
        }
    };
    let bytes = output::size(dataset.chunk_len());
    let reason = format!("Its chunks of {} ({bytes}) are {fault}", output::shape(old));
    Some(Advice { shape, reason, ratio: None })
}

impl Advice {
    pub fn to_text(&self, path: &str) -> String {
        let ratio = self.ratio.map(|ratio| format!(", for a ratio of {ratio:.2}"));
        let flag = quoted(format!("{path}={}", output::shape(&self.shape)));
        printable(&format!("{}. Add --chunks {flag}{}.", self.reason, ratio.unwrap_or_default()))
    }
}
