//! A pipeline's ratio and speed on an array in memory.

use std::time::{Duration, Instant};

use h5zwasm::probe::{self, Number};
use h5zwasm::{
    Array, Element, Error, ErrorKind, Layout, Pipeline, Result, Runtime, Spec, with_number,
};
use serde_json::{Value, json};

use crate::data::Sample;
use crate::output::table;

/// A pass is repeated for this long, and the fastest counts.
const PATIENCE: Duration = Duration::from_millis(200);
const MAX_PASSES: usize = 50;

pub struct Measurement {
    pub data: String,
    pub label: String,
    bytes: usize,
    stored: usize,
    encode: Duration,
    decode: Duration,
    /// The greatest of any finite value, if the pipeline is lossy.
    error: Option<f64>,
}

/// Fails with [`ErrorKind::Invalid`] if the pipeline refuses the array.
pub fn measure(runtime: &Runtime, spec: &Spec, sample: &Sample) -> Result<Measurement> {
    // Each shape has a pipeline to write and one to read, or this would look like a rewrite.
    let mut pipelines: Vec<(&Layout, [Pipeline; 2])> = Vec::new();
    let mut jobs = Vec::new();
    for (layout, data) in &sample.chunks {
        let known = pipelines.iter().position(|known| known.0 == layout);
        jobs.push((known.unwrap_or(pipelines.len()), data));
        if known.is_none() {
            let mut array = Array::new(layout.clone());
            array.fill.clone_from(&sample.fill);
            let pair = [(); 2].map(|()| runtime.pipeline(spec.clone(), array.clone().into()));
            pair[0].check()?;
            pipelines.push((layout, pair));
        }
    }
    let (element, lossy) = (pipelines[0].0.element(), pipelines[0].1[0].is_lossy()?);
    let failed = |error| Error::new(ErrorKind::Failed, error);

    let mut frames = vec![Vec::new(); jobs.len()];
    let encode = fastest(|| {
        for ((index, data), frame) in jobs.iter().zip(&mut frames) {
            *frame = probe::encode_strictly(&pipelines[*index].1[0], data)?.to_vec();
        }
        Ok(())
    })
    .map_err(failed)?;
    let decoded =
        || jobs.iter().zip(&frames).map(|(job, frame)| pipelines[job.0].1[1].open(frame)?.decode());
    let mut error = 0_f64;
    for (back, (_, data)) in decoded().zip(&jobs) {
        // For a lossless pipeline, the frame's checksum has compared them.
        let back = back.map_err(failed)?;
        if lossy {
            error = error.max(greatest_error(element, data, &back));
        }
    }
    Ok(Measurement {
        data: sample.name.clone(),
        label: spec.to_string(),
        bytes: jobs.iter().map(|job| job.1.len()).sum(),
        stored: frames.iter().map(Vec::len).sum(),
        encode,
        decode: fastest(|| decoded().try_for_each(|back| back.map(drop))).map_err(failed)?,
        error: lossy.then_some(error),
    })
}

fn fastest(mut pass: impl FnMut() -> Result<()>) -> Result<Duration> {
    let (start, mut best) = (Instant::now(), Duration::MAX);
    for _ in (0..MAX_PASSES).take_while(|done| *done == 0 || start.elapsed() < PATIENCE) {
        let before = Instant::now();
        pass()?;
        best = best.min(before.elapsed());
    }
    Ok(best)
}

fn greatest_error(element: Element, data: &[u8], back: &[u8]) -> f64 {
    with_number!(element, T => {
        let value = |bytes| T::read(bytes).to_f64();
        let pairs = data.chunks_exact(T::SIZE).map(value).zip(back.chunks_exact(T::SIZE).map(value));
        let errors = pairs.filter(|pair| pair.0.is_finite()).map(|(a, b)| (a - b).abs());
        errors.map(|error| if error.is_nan() { f64::INFINITY } else { error }).fold(0.0, f64::max)
    }, else 0.0)
}

impl Measurement {
    fn ratio(&self) -> f64 {
        self.bytes as f64 / self.stored as f64
    }

    fn speed(&self, time: Duration) -> f64 {
        self.bytes as f64 / 1e6 / time.as_secs_f64()
    }

    pub fn to_json(&self) -> Value {
        json!({
            "data": self.data,
            "spec": self.label,
            "bytes": self.bytes,
            "stored_bytes": self.stored,
            "ratio": self.ratio(),
            "encode_mb_per_s": self.speed(self.encode),
            "decode_mb_per_s": self.speed(self.decode),
            "max_error": self.error,
        })
    }
}

pub fn to_table(measurements: &[Measurement]) -> Vec<String> {
    let head = ["data", "spec", "MB", "ratio", "encode MB/s", "decode MB/s", "max error"];
    let row = |it: &Measurement| {
        vec![
            it.data.clone(),
            it.label.clone(),
            format!("{:.2}", it.bytes as f64 / 1e6),
            format!("{:.2}", it.ratio()),
            format!("{:.0}", it.speed(it.encode)),
            format!("{:.0}", it.speed(it.decode)),
            it.error.map_or("exact".into(), |error| format!("{error:.3e}")),
        ]
    };
    let rows = [head.map(String::from).to_vec()].into_iter().chain(measurements.iter().map(row));
    table(&rows.collect::<Vec<_>>(), 2)
}
