//! Holding each chunk to the metrics of its spec, as far as those are installed.

use h5zwasm::{Error, Pipeline};
use h5zwasm_conventions::describe_metric;
use h5zwasm_format::spec::Stage;

use crate::output::count;
use crate::tiling::Hyperslab;

pub struct MetricAudit<'a> {
    pipeline: &'a Pipeline,
    /// For each metric, how many chunks have missed it, or why it can't tell.
    misses: Vec<(&'a Stage, Result<u64, Error>)>,
}

impl<'a> MetricAudit<'a> {
    pub fn new(pipeline: &'a Pipeline, metrics: &'a [Stage]) -> Self {
        Self { pipeline, misses: metrics.iter().map(|metric| (metric, Ok(0))).collect() }
    }

    /// The arrays are the chunk's original and decoded values, little-endian.
    pub fn add(&mut self, chunk: &Hyperslab, pair: [&[u8]; 2]) {
        let shape: Vec<_> = chunk.count.iter().map(|&extent| extent as usize).collect();
        for (metric, misses) in &mut self.misses {
            let Ok(before) = *misses else { continue };
            let score = self.pipeline.score(metric, &shape, pair);
            *misses = score.map(|it| before + u64::from(it.is_some_and(|it| it.margin() < 0.0)));
        }
    }

    pub fn faults(&self) -> impl Iterator<Item = String> {
        self.misses.iter().filter_map(|(metric, misses)| {
            let chunks = count(misses.clone().ok().filter(|it| *it > 0)?, "chunk");
            Some(format!("{chunks} missed its bound of {}", describe_metric(metric)))
        })
    }

    /// The name of each metric that has given no answer, with the cause.
    pub fn unanswered(&self) -> impl Iterator<Item = (String, Error)> {
        self.misses.iter().filter_map(|(it, misses)| Some((it.name.clone(), misses.clone().err()?)))
    }
}
