//! Each stored chunk of a dataset, with what `opt` has recorded about it.

use std::collections::BTreeMap;

use h5zwasm::{Error, Pipeline, Result};
use h5zwasm_conventions::rounded;
use h5zwasm_format::frame::{Coding, Frame};
use h5zwasm_format::spec::Stage;
use serde::Serialize;

use crate::hdf5::{Dataset, at};
use crate::output::{self, table_with_notes};
use crate::tiling::Hyperslab;

#[derive(Serialize)]
pub struct Chunk {
    /// Its first element.
    start: Vec<u64>,
    stored_bytes: u64,
    ratio: f64,
    #[serde(flatten)]
    search: Option<Search>,
}

/// The end of `opt`'s stream, which `docs/streams.md` describes.
#[derive(Default, Serialize)]
struct Search {
    /// The option that holds the child that has won.
    child: String,
    /// That child's spec, as it was given.
    winner: String,
    /// The values that the search has given to its options.
    setting: BTreeMap<String, String>,
    quality: BTreeMap<String, f64>,
}

/// The chunks in C order. `pipeline` is that of the dataset's spec.
pub fn of(dataset: &Dataset, pipeline: Option<&Pipeline>) -> Result<Vec<Chunk>> {
    if dataset.chunk.is_none() {
        return Ok(Vec::new());
    }
    // Any later stage or filter hides the record.
    let is_opt = |it: &&Pipeline| matches!(&it.spec().stages[..], [only] if only.name == "opt");
    let pipeline = pipeline.filter(is_opt).filter(|_| dataset.filters.len() == 1);
    let tiling = dataset.tiling();
    let describe = |cell: Hyperslab| {
        let read = || {
            let start = &cell.start;
            let (bytes, skipped) = dataset.read_chunk(start)?;
            let search = pipeline.filter(|_| skipped & 1 == 0).map(|it| search_in(&bytes, it));
            let stored_bytes = bytes.len() as u64;
            let ratio = dataset.chunk_len() as f64 / stored_bytes as f64;
            Ok(Chunk {
                start: start.clone(),
                stored_bytes,
                ratio,
                search: search.transpose()?.flatten(),
            })
        };
        read().map_err(at(&cell))
    };
    dataset.stored()?.within(&tiling).map(describe).collect()
}

/// There is none for a chunk that is constant or raw.
fn search_in(stored: &[u8], pipeline: &Pipeline) -> Result<Option<Search>> {
    let frame = Frame::read(stored, pipeline.spec(), pipeline.contents())?;
    let [block] = &frame.blocks[..] else { return Ok(None) };
    let Coding::Encoded(steps) = &block.coding else { return Ok(None) };
    let search = Search::read(&pipeline.spec().stages[0], steps[0].format, block.stored);
    search.map(Some).ok_or_else(|| Error::corrupt("the record of `opt` can't be read"))
}

impl Search {
    fn read(opt: &Stage, format: u32, stream: &[u8]) -> Option<Self> {
        let (letter, rest) = stream.split_last()?;
        let child =
            if *letter == b'z' { "fallback".into() } else { char::from(*letter).to_string() };
        let winner = opt.children().find(|it| it.0 == child)?.1.to_string();
        if format != 2 {
            return Some(Self { child, winner, ..Self::default() });
        }
        let (rest, &[low, high, count]) = rest.split_last_chunk()?;
        let (rest, numbers) = rest.split_at(rest.len().checked_sub(8 * usize::from(count))?);
        let text = &rest[rest.len().checked_sub(u16::from_le_bytes([low, high]).into())?..];
        let pairs = str::from_utf8(text).ok()?.lines().filter_map(|line| line.split_once('='));

        let mut names = vec!["psnr".to_owned(), "max_error".into()];
        names.extend(opt.word("ks").map(|_| "ks".into()));
        for metric in opt.metrics("metric").ok()? {
            // A spec may list one metric twice, and a user's may have any name.
            let is_taken = names.contains(&metric.name);
            names.push(if is_taken {
                format!("{}#{}", metric.name, names.len())
            } else {
                metric.name
            });
        }
        let numbers = numbers.as_chunks().0.iter().copied().map(f64::from_le_bytes);
        Some(Self {
            child,
            winner,
            setting: pairs.map(|(name, value)| (name.into(), value.into())).collect(),
            quality: names.into_iter().zip(numbers).collect(),
        })
    }
}

pub fn to_table(chunks: &[Chunk]) -> Vec<String> {
    let mut head = vec!["chunk at", "stored", "ratio"];
    if chunks.iter().any(|chunk| chunk.search.is_some()) {
        head.extend(["winner", "setting", "quality"]);
    }
    let row = |Chunk { start, stored_bytes, ratio, search }: &Chunk| {
        let mut row =
            vec![format!("{start:?}"), output::size(*stored_bytes), format!("{ratio:.2}")];
        if let Some(Search { child, winner, setting, quality }) = search {
            let short = |value: f64| rounded(value, 7);
            let setting = setting.iter().map(|(name, value)| {
                format!("{name}={}", value.parse().map_or_else(|_| value.clone(), short))
            });
            let quality = quality.iter().map(|(name, value)| format!("{name}={}", short(*value)));
            row.push(format!("{child}=[{winner}]"));
            row.extend([setting.collect(), quality.collect()].map(|it: Vec<_>| it.join(" ")));
        }
        row.resize(head.len(), String::new());
        row
    };
    let rows =
        [head.iter().map(|it| (*it).into()).collect()].into_iter().chain(chunks.iter().map(row));
    table_with_notes(&rows.collect::<Vec<_>>(), 1..3)
}
