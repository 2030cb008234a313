//! The report as `--json` prints it.

use serde::Serialize;

use super::chunks::Chunk;
use super::{Report, Summary};
use crate::filtering::{Filtering, Loss};
use crate::promises::Bound;

#[derive(Serialize)]
pub(super) struct JsonReport<'a> {
    datasets: Vec<Entry<'a>>,
    bytes: u64,
    stored_bytes: u64,
    missing: Vec<&'a String>,
    embedded: Vec<Embedded<'a>>,
    other_files: &'a [String],
}

#[derive(Serialize)]
#[serde(untagged)]
enum Entry<'a> {
    Dataset(Box<Dataset<'a>>),
    Unreadable { path: &'a str, error: String },
}

#[derive(Serialize)]
struct Dataset<'a> {
    path: &'a str,
    r#type: &'a str,
    shape: &'a [u64],
    layout: &'a str,
    chunk_shape: Option<&'a [u64]>,
    filters: &'a [String],
    spec: Option<String>,
    /// There is no answer if a filter can't be asked.
    lossy: Option<bool>,
    bound: Option<Bound>,
    /// In physical units.
    thresholds: Vec<f64>,
    /// As the spec spells them.
    fills: &'a [String],
    bytes: u64,
    stored_bytes: u64,
    ratio: f64,
    stored_chunks: u64,
    unwritten_chunks: u64,
    raw_chunks: u64,
    unfiltered_chunks: u64,
    missing: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    chunks: Option<&'a [Chunk]>,
}

#[derive(Serialize)]
struct Embedded<'a> {
    name: &'a str,
    sha256: &'a str,
}

impl<'a> JsonReport<'a> {
    pub fn of(report: &'a Report) -> Self {
        let datasets = report.datasets.iter().map(|(path, result)| match result {
            Ok(summary) => Entry::Dataset(Dataset::of(path, summary).into()),
            Err(error) => Entry::Unreadable { path, error: error.to_string() },
        });
        let embedded =
            report.carried.iter().map(|it| Embedded { name: &it.name, sha256: &it.hash });
        let [bytes, stored_bytes] = report.totals();
        Self {
            datasets: datasets.collect(),
            bytes,
            stored_bytes,
            missing: report.missing().into_keys().collect(),
            embedded: embedded.collect(),
            other_files: &report.other_files,
        }
    }
}

impl<'a> Dataset<'a> {
    fn of(path: &'a str, summary: &'a Summary) -> Self {
        let Summary { bytes, stored_bytes, chunks, variable, .. } = summary;
        let Filtering { names, spec, loss, missing, .. } = &summary.filtering;
        let promise = if let Loss::Some(promise) = loss { Some(promise) } else { None };
        Self {
            path,
            r#type: summary.datatype,
            shape: &summary.shape,
            layout: summary.storage.name(),
            chunk_shape: summary.chunk.as_deref(),
            filters: names,
            spec: spec.as_ref().map(ToString::to_string),
            lossy: (*loss != Loss::Unknown).then(|| loss.is_lossy()),
            bound: promise.filter(|it| it.is_bounded()).map(|it| Bound::of(it, variable.scale())),
            thresholds: promise.map_or(Vec::new(), |it| it.physical_thresholds(variable)),
            fills: promise.map_or(&[], |it| &it.fills),
            bytes: *bytes,
            stored_bytes: *stored_bytes,
            ratio: *bytes as f64 / *stored_bytes as f64,
            stored_chunks: chunks.stored,
            unwritten_chunks: chunks.all.saturating_sub(chunks.stored),
            raw_chunks: chunks.raw,
            unfiltered_chunks: chunks.unfiltered,
            missing,
            chunks: summary.each_chunk.as_deref(),
        }
    }
}
