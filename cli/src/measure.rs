//! A pipeline's ratio and speed on an array in memory.

use std::time::{Duration, Instant};

use h5zwasm::{Array, Error, ErrorKind, Layout, Pipeline, Result, Runtime, Spec, probe};
use serde::Serialize;

use crate::data::Sample;
use crate::difference::Difference;
use crate::output::table;

/// Enough for figures that are steady.
const PATIENCE: Duration = Duration::from_millis(200);
const MAX_PASSES: usize = 50;

pub struct Measurement {
    pub data: String,
    pub label: String,
    bytes: usize,
    stored: usize,
    encode: Duration,
    decode: Duration,
    /// If the pipeline is lossy.
    pub difference: Option<Difference>,
}

/// Fails with [`ErrorKind::Invalid`] if the pipeline refuses the array.
pub fn measure(runtime: &Runtime, spec: &Spec, sample: &Sample) -> Result<Measurement> {
    measure_for(runtime, spec, sample, PATIENCE)
}

/// A pass is repeated for the time of `patience`, and the fastest counts.
pub fn measure_for(
    runtime: &Runtime,
    spec: &Spec,
    sample: &Sample,
    patience: Duration,
) -> Result<Measurement> {
    // Each shape has a pipeline to write and one to read, or this would look like a rewrite.
    let mut pipelines: Vec<(&Layout, [Pipeline; 2])> = Vec::new();
    let (mut jobs, stored) = (Vec::new(), runtime.complete(spec)?);
    for (layout, data) in &sample.chunks {
        let known = pipelines.iter().position(|known| known.0 == layout);
        jobs.push((known.unwrap_or(pipelines.len()), data));
        if known.is_none() {
            let mut array = Array::new(layout.clone());
            array.fill = sample.fills.first().cloned();
            let pair = [(); 2].map(|()| runtime.pipeline(stored.clone(), array.clone().into()));
            pair[0].check()?;
            pipelines.push((layout, pair));
        }
    }
    let (element, lossy) = (pipelines[0].0.element(), pipelines[0].1[0].is_lossy()?);
    let failed = |error| Error::new(ErrorKind::Failed, error);

    let mut frames = vec![Vec::new(); jobs.len()];
    let encode = fastest(patience, || {
        for ((index, data), frame) in jobs.iter().zip(&mut frames) {
            *frame = probe::encode_strictly(&pipelines[*index].1[0], data)?.to_vec();
        }
        Ok(())
    })
    .map_err(failed)?;
    let decoded =
        || jobs.iter().zip(&frames).map(|(job, frame)| pipelines[job.0].1[1].open(frame)?.decode());
    let mut difference = lossy.then(|| Difference::new(sample.fills.clone()));
    for (back, (_, data)) in decoded().zip(&jobs) {
        // For a lossless pipeline, the frame's checksum has compared them.
        let back = back.map_err(failed)?;
        if let Some(difference) = &mut difference {
            difference.add(element, data, &back);
        }
    }
    Ok(Measurement {
        data: sample.name.clone(),
        label: spec.to_string(),
        bytes: jobs.iter().map(|job| job.1.len()).sum(),
        stored: frames.iter().map(Vec::len).sum(),
        encode,
        decode: fastest(patience, || decoded().try_for_each(|back| back.map(drop)))
            .map_err(failed)?,
        difference,
    })
}

fn fastest(patience: Duration, mut pass: impl FnMut() -> Result<()>) -> Result<Duration> {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    for _ in (0..MAX_PASSES).take_while(|done| *done == 0 || start.elapsed() < patience) {
        let before = Instant::now();
        pass()?;
        best = best.min(before.elapsed());
    }
    Ok(best)
}

impl Measurement {
    pub fn ratio(&self) -> f64 {
        self.bytes as f64 / self.stored as f64
    }

    /// Of encoding and of decoding, in MB/s.
    pub fn speeds(&self) -> [f64; 2] {
        [self.encode, self.decode].map(|time| self.bytes as f64 / 1e6 / time.as_secs_f64())
    }

    fn max_error(&self) -> Option<f64> {
        self.difference.as_ref().map(|it| it.max_error)
    }

    pub fn figures(&self) -> Figures<'_> {
        let [encode_mb_per_s, decode_mb_per_s] = self.speeds();
        Figures {
            data: &self.data,
            spec: &self.label,
            bytes: self.bytes,
            stored_bytes: self.stored,
            ratio: self.ratio(),
            encode_mb_per_s,
            decode_mb_per_s,
            max_error: self.max_error(),
        }
    }
}

/// A measurement as JSON has it.
#[derive(Serialize)]
pub struct Figures<'a> {
    data: &'a str,
    spec: &'a str,
    bytes: usize,
    stored_bytes: usize,
    ratio: f64,
    encode_mb_per_s: f64,
    decode_mb_per_s: f64,
    max_error: Option<f64>,
}

pub fn to_table(measurements: &[Measurement]) -> Vec<String> {
    let head = ["data", "spec", "MB", "ratio", "encode MB/s", "decode MB/s", "max error"];
    let row = |it: &Measurement| {
        vec![
            it.data.clone(),
            it.label.clone(),
            format!("{:.2}", it.bytes as f64 / 1e6),
            format!("{:.2}", it.ratio()),
            format!("{:.0}", it.speeds()[0]),
            format!("{:.0}", it.speeds()[1]),
            it.max_error().map_or("exact".into(), |error| format!("{error:.3e}")),
        ]
    };
    let rows = [head.map(String::from).to_vec()].into_iter().chain(measurements.iter().map(row));
    table(&rows.collect::<Vec<_>>(), 2)
}
