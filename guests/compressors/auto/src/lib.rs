//! `auto`: a lossless compressor that chooses its method for each block.
//!
//! A compound type is first taken apart into columns ([`records`]). A block that is nearly all one
//! value is stored as its other values ([`sparse`]), and a symmetric one is folded ([`mirror`]). It
//! also tries to turn the values into small integers, by dictionary coding ([`palette`]), by decimal
//! scaling ([`decimal`]), or by undoing a packing ([`unpacked`]). Then it chooses among the coders
//! of [`method`]:
//!
//! - LZ4 or Zstandard, perhaps behind a shuffle, for data that repeats itself
//! - [`field`], linear prediction with tANS, for data that varies smoothly
//! - Pcodec, for data whose distribution tells more than its order does
//!
//! Some coders may get Lorenzo differences in place of the values. At the default level the field
//! coder runs in full, and the others only if they do well on a sample. `docs/streams.md` specifies
//! the stream. The constants that steer the choice change what is written, but not what can be
//! read.

mod decimal;
mod field;
mod filler;
mod mapping;
mod method;
mod mirror;
mod palette;
mod records;
mod repeats;
mod sparse;
mod unpacked;

use h5zwasm_field::rows::MAX_LANE;
use h5zwasm_predict::extents;
use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Options, Result, Stage};
use method::{Coder, Predicted};
use sparse::Sparse;

/// The last byte of a stream of decimal floats. A method's last byte has its coder, 0 to 6, in the
/// low four bits, so it can't be mistaken for this or for [`PALETTE`].
const DECIMAL: u8 = 14;
/// The last byte of a stream that has a palette.
const PALETTE: u8 = 15;
/// The last bytes of the streams that format 2 has added.
const MIRROR: u8 = 10;
const UNPACKED: u8 = 11;
const SPARSE: u8 = 12;
const RECORDS: u8 = 13;
/// Fewer records than this would not pay for a stream for each column.
const MIN_RECORDS: usize = 32;
/// How many runs from all over the block make up a sample. More runs represent the block better,
/// but shorter ones show fewer matches and neighbours.
const RUNS: usize = 32;
/// The elements in a sample. More give better estimates, but each candidate method codes them all.
/// A block of up to twice as many is not sampled, but coded in full by every method.
const SAMPLE_LEN: usize = 4096;
/// How many elements go through all steps of a conversion together, so that they stay in the L1
/// cache. It doesn't affect the stream.
const PIECE: usize = 2048;
/// The longest row that is taken for that of a table, whose columns have nothing in common. A
/// tuning choice: a greater one spends time on Lorenzo differences for more shapes.
const MAX_COLUMNS: usize = 48;
/// An LZ4 or Zstandard method runs in full if its sample promises less than this times the shortest
/// stream so far. It is above 1 since these are quick to try, and a sample hides matches.
const FAST_MARGIN: f64 = 1.05;
/// Like [`FAST_MARGIN`], for Pcodec. That is slow to read too, so it must promise and then show a
/// clear gain.
const PCO_MARGIN: f64 = 0.95;
/// About how many bytes a method's headers and tables take. A whole block has no more of those than
/// its sample, so they are taken off before the sample's length is scaled up.
const OVERHEAD: usize = 100;

#[derive(Options)]
struct Settings {
    /// 0 uses lz4, and 1 zstd. 2 fits a predictor as well, and 3 tries every method in full.
    #[option(default = 2, max = 3)]
    level: u8,
    #[option(host = "members")]
    members: Option<Vec<u8>>,
}

struct Auto;

impl Compressor for Auto {
    type Options = Settings;

    const FORMAT: u32 = 2;

    fn describe() -> Info {
        let summary = "Lossless: picks a predictor and a coder for each block";
        Info::new("auto", env!("CARGO_PKG_VERSION"), summary).elements(Element::NUMBERS)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        // A chunk of the usual size makes two blocks, and so can use two threads. Wide elements get
        // more, so that each byte plane fills a Zstandard block of 128 KiB. Level 3 gives up
        // threads for distant matches.
        let wide = (input.element.size().min(8) as u32) << 17;
        let stage = Stage::default().block_size(if options.level > 2 {
            4 << 20
        } else {
            wide.max(768 << 10)
        });
        Ok(if options.level == 0 {
            stage.format(1)
        } else {
            stage.with_trait(Stage::TAKES_MEMBERS)
        })
    }

    fn encode(&Settings { level, ref members }: &Settings, block: Block) -> Result<Vec<u8>> {
        let count = block.layout().count();
        let members = match members {
            _ if level == 0 => return compress(block, level),
            Some(members) if count >= MIN_RECORDS => members,
            _ => return encode_column(block, level),
        };
        let columns =
            ended(records::encode(&block, members, |it| encode_column(it, level))?, RECORDS);
        // Whole records may repeat, where no column shows that.
        if level > 2 || count <= SAMPLE_LEN || repeats::abound(&block, columns.len()) {
            return Ok(shorter(columns, compress(block, 1)?));
        }
        Ok(columns)
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        match &stream[..] {
            [rest @ .., RECORDS] => records::decode(output, rest, decode_column),
            stream => decode_column(output, stream),
        }
    }
}

fn ended(mut stream: Vec<u8>, last: u8) -> Vec<u8> {
    stream.push(last);
    stream
}

fn shorter(a: Vec<u8>, b: Vec<u8>) -> Vec<u8> {
    if b.len() < a.len() { b } else { a }
}

/// Codes a block whose elements are not taken apart.
fn encode_column(block: Block, level: u8) -> Result<Vec<u8>> {
    match sparse::encode(&block, &|it| encode_column(it, level))? {
        None => encode_dense(block, level),
        Some(Sparse { stream, is_random: true }) if level < 3 => Ok(ended(stream, SPARSE)),
        Some(Sparse { stream, .. }) => {
            Ok(shorter(ended(stream, SPARSE), encode_dense(block, level)?))
        }
    }
}

fn encode_dense(block: Block, level: u8) -> Result<Vec<u8>> {
    if let Some((ranks, values)) = palette::rank(&block)? {
        let count = (values.len() / block.layout().element.size()) as u16;
        return Ok(
            [&compress(ranks, level)?[..], &values, &count.to_le_bytes(), &[PALETTE]].concat()
        );
    }
    if let Some((integers, key)) = decimal::scale(&block)? {
        return Ok([compress(integers, level)?, key, vec![DECIMAL]].concat());
    }
    if let Some(stream) = mirror::encode(&block, &|it| encode_column(it, level))? {
        return Ok(ended(stream, MIRROR));
    }
    match unpacked::encode(&block, |integers| compress(integers, level))? {
        Some(stream) => Ok(ended(stream, UNPACKED)),
        None => compress(block, level),
    }
}

fn decode_column(output: &Layout, stream: &[u8]) -> Result<Block> {
    match stream {
        [rest @ .., SPARSE] => sparse::decode(output, rest, &decode_column),
        [rest @ .., MIRROR] => mirror::decode(output, rest, &decode_column),
        [rest @ .., UNPACKED] => unpacked::decode(output, rest, method::decode),
        [rest @ .., DECIMAL] => decimal::restore(rest, output, method::decode),
        [rest @ .., low, high, PALETTE] => {
            let count = usize::from(u16::from_le_bytes([*low, *high]));
            let at = rest.len().checked_sub(count.saturating_mul(output.element.size()));
            let (ranks, values) =
                rest.split_at(at.ok_or(Error::corrupt("the stream is too short"))?);
            let ranks = method::decode(&palette::ranks_layout(output, count), ranks)?;
            palette::look_up(&ranks, values, output)
        }
        _ => method::decode(output, stream),
    }
}

/// Codes a block with the method that does best, among those that `level` allows.
fn compress(block: Block, level: u8) -> Result<Vec<u8>> {
    let Layout { element, .. } = *block.layout();
    let (count, has_numbers) = (block.layout().count(), Element::NUMBERS.contains(&element));
    // The field coder predicts better than Lorenzo differences do, but it sees only 32 bits of an
    // element, and takes no differences down the columns of a table.
    let is_table = (MAX_LANE + 1..=MAX_COLUMNS).contains(&extents::<2>(&block.layout().shape)[0]);
    let wants_differences =
        level == 1 || level == 3 || level == 2 && (element.size() == 8 || is_table);
    let differences = if wants_differences { Predicted::differences(&block)? } else { None };
    let plain = Predicted { block, axes: 0 };
    let coders: &[Coder] = match level {
        0 => &[Coder::ShuffleLz4, Coder::BitshuffleLz4, Coder::Lz4],
        _ => &[Coder::ShuffleZstd, Coder::Zstd],
    };
    let mut fast: Vec<Method> = coders.iter().map(|coder| (&plain, *coder)).collect();
    fast.extend(differences.iter().filter(|_| level == 1).map(|it| (it, Coder::ShuffleZstd)));
    let (mut field, mut slow) = (Vec::new(), Vec::new());
    if level > 1 && has_numbers {
        field.push((&plain, Coder::Field));
    }
    // Pcodec takes any element of a number's size, such as an enum or a complex number.
    if level > 1 && matches!(element.size(), 1 | 2 | 4 | 8) {
        slow.extend(differences.iter().chain([&plain]).map(|it| (it, Coder::Pco)));
    }
    let shortest = |methods: &[Method]| -> Result<_> {
        let streams = methods.iter().map(|(input, coder)| input.encode(*coder, level));
        Ok(streams
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .min_by_key(Vec::len)
            .unwrap_or_default())
    };
    if level > 2 || count <= 2 * SAMPLE_LEN {
        return shortest(&[fast, field, slow].concat());
    }

    let mut stream = shortest(&field)?;
    for (methods, margin) in [(fast, FAST_MARGIN), (slow, PCO_MARGIN)] {
        let Some((len, method)) = most_promising(&methods, level)? else { continue };
        let promised = len.saturating_sub(OVERHEAD) as f64 * count as f64 / SAMPLE_LEN as f64;
        if stream.is_empty() {
            stream = shortest(&[method])?;
        } else if promised < margin * stream.len() as f64
            || method.1 != Coder::Pco && repeats::abound(&plain.block, stream.len())
        {
            let other = shortest(&[method])?;
            if (other.len() as f64) < margin.min(1.0) * stream.len() as f64 {
                stream = other;
            }
        }
    }
    Ok(stream)
}

/// A coder and the input that it would get.
type Method<'a> = (&'a Predicted, Coder);

/// The method that codes a sample in the fewest bytes, and that length.
fn most_promising<'a>(methods: &[Method<'a>], level: u8) -> Result<Option<(usize, Method<'a>)>> {
    let estimate =
        |&method: &Method<'a>| Ok((sample(method.0)?.encode(method.1, level)?.len(), method));
    Ok(methods.iter().map(estimate).collect::<Result<Vec<_>>>()?.into_iter().min_by_key(|it| it.0))
}

/// [`RUNS`] runs from all over a block, joined into one row of [`SAMPLE_LEN`] elements.
fn sample(input: &Predicted) -> Result<Predicted> {
    let (layout, data) = (input.block.layout(), input.block.bytes());
    let (size, run) = (layout.element.size(), SAMPLE_LEN / RUNS);
    // The odd offset keeps the runs from all lying at the same place in their planes.
    let start =
        |index: usize| (layout.count() - run) / (RUNS * RUNS) * (index * RUNS + index * 3 % RUNS);
    let runs: Vec<_> = (0..RUNS).map(|index| &data[start(index) * size..][..run * size]).collect();
    let layout = Layout { element: layout.element, shape: vec![SAMPLE_LEN] };
    Ok(Predicted { block: Block::from_bytes(&layout, runs.concat())?, axes: input.axes })
}

h5zwasm_sdk::export!(Auto);
