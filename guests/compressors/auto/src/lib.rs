//! `auto`: lossless. It tries several methods on a sample of each block, and uses the best.

mod decimal;
mod field;
mod filler;
mod mapping;
mod method;
mod palette;
mod repeats;

use h5zwasm_field::rows::MAX_LANE;
use h5zwasm_predict::extents;
use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Options, Result, Stage};
use method::{Coder, Predicted};

/// The last byte of a stream of scaled floats, and of one of ranks. No method has either.
const DECIMAL: u8 = 14;
const PALETTE: u8 = 15;
/// A sample is so many runs from all over the block, and at most so many elements.
const RUNS: usize = 32;
const SAMPLE_LEN: usize = 4096;
/// So many elements go through all steps while they are in the nearest cache.
const PIECE: usize = 2048;
/// Rows up to this long may be those of a table, whose columns have nothing in common.
const MAX_COLUMNS: usize = 48;
/// A method runs in full if its sample promises less than this times the shortest stream so far.
/// Pcodec is slow to read too, and must promise and then show a clear gain.
const FAST_MARGIN: f64 = 1.05;
const PCO_MARGIN: f64 = 0.95;
/// About what a method's tables take, which a whole block has no more of than its sample.
const OVERHEAD: usize = 100;

#[derive(Options)]
struct Settings {
    /// 0 uses lz4, and 1 zstd. 2 fits a predictor as well, and 3 tries every method in full.
    #[option(default = 2, max = 3)]
    level: u8,
}

struct Auto;

impl Compressor for Auto {
    type Options = Settings;

    fn describe() -> Info {
        let summary = "Lossless: picks a predictor and a coder for each block";
        Info::new("auto", env!("CARGO_PKG_VERSION"), summary).elements(Element::NUMBERS)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        // A chunk of the usual size makes two blocks. Wide elements need more, to fill zstd's window.
        let wide = (input.element.size().min(8) as u32) << 17;
        Ok(Stage::default().block_size(if options.level > 2 {
            4 << 20
        } else {
            wide.max(768 << 10)
        }))
    }

    fn encode(&Settings { level }: &Settings, block: Block) -> Result<Vec<u8>> {
        if level == 0 {
            return compress(block, level);
        }
        let Some((ranks, values)) = palette::rank(&block)? else {
            return match decimal::scale(&block)? {
                Some((integers, key)) => {
                    Ok([compress(integers, level)?, key, vec![DECIMAL]].concat())
                }
                None => compress(block, level),
            };
        };
        let count = (values.len() / block.layout().element.size()) as u16;
        Ok([&compress(ranks, level)?[..], &values, &count.to_le_bytes(), &[PALETTE]].concat())
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        if let [rest @ .., DECIMAL] = &stream[..] {
            return decimal::restore(rest, output, method::decode);
        }
        let [ref rest @ .., low, high, PALETTE] = stream[..] else {
            return method::decode(output, &stream);
        };
        let count = usize::from(u16::from_le_bytes([low, high]));
        let at = rest.len().checked_sub(count.saturating_mul(output.element.size()));
        let (ranks, values) = rest.split_at(at.ok_or(Error::corrupt("the stream is too short"))?);
        palette::look_up(
            &method::decode(&palette::ranks_layout(output, count), ranks)?,
            values,
            output,
        )
    }
}

fn compress(block: Block, level: u8) -> Result<Vec<u8>> {
    let Layout { element, .. } = *block.layout();
    let (count, has_numbers) = (block.layout().count(), Element::NUMBERS.contains(&element));
    // The field coder takes better differences itself, but only of 32 bits, and not down the columns of a table.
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

type Method<'a> = (&'a Predicted, Coder);

/// The method that makes the least of a sample, and that length.
fn most_promising<'a>(methods: &[Method<'a>], level: u8) -> Result<Option<(usize, Method<'a>)>> {
    let estimate =
        |&method: &Method<'a>| Ok((sample(method.0)?.encode(method.1, level)?.len(), method));
    Ok(methods.iter().map(estimate).collect::<Result<Vec<_>>>()?.into_iter().min_by_key(|it| it.0))
}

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
