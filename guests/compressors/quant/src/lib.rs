//! `quant`: error-bounded lossy compression by linear quantization and lossless prediction.
//!
//! [`grid`] snaps each value to the nearest multiple of a step of about `2 * abs`. That is the only
//! loss, and [`exact`] stores the values that it would not keep within the bound. Those that only
//! rounding has spoilt take less room as [`nudges`]. The integer indices are then coded by one of
//! three levels:
//!
//! - 0, [`pack`]: the Lorenzo predictor and bit packing. It also runs on a GPU, in [`cuda`].
//! - 1, [`h5zwasm_field`]: least-squares linear prediction from earlier rows, and tANS.
//! - 2, [`model`]: least-squares linear prediction from more neighbours, and [`rans`] in contexts.
//!
//! Classic SZ quantizes the errors of a prediction. Here the values are quantized first, on a grid
//! that depends on `abs` alone. So a snapped value stays where it is, however often it is written
//! again. `docs/lossy.md` has the promises, and `docs/streams.md` specifies the stream.

mod cuda;
mod exact;
mod grid;
mod model;
mod nudges;
mod pack;
mod rans;

use grid::{Indices, Value};
use h5zwasm_field::bytes::{self, Reader, put_string};
use h5zwasm_field::holes::marked;
use h5zwasm_predict::with_type;
use h5zwasm_sdk::cuda::{Batch, DeviceCompressor};
use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Options, Result, Stage};

#[derive(Options)]
struct Settings {
    /// The greatest error of any value
    #[option(min = 0.0)]
    abs: f64,
    /// 0 is the fastest, and 2 the smallest
    #[option(default = 1, max = 2)]
    level: u8,
    #[option(host = "fill")]
    fill: Option<Vec<u8>>,
}

impl Settings {
    /// The error bound to check values against. Where `rel` gives a bound below the least normal
    /// number, the host passes that number, so the least subnormal one is taken in its place.
    fn bound(&self) -> f64 {
        if self.abs == f64::MIN_POSITIVE { f64::from_bits(1) } else { self.abs }
    }
}

/// The mask of the level in a stream's flags.
const LEVEL: u8 = 3;
/// The flag that says that the indices have a second, higher word.
const WIDE: u8 = 4;
/// The flag that says that the stream has nudges. Format 2 has added it.
const NUDGED: u8 = 8;

struct Quant;

impl Compressor for Quant {
    type Options = Settings;

    const FORMAT: u32 = 2;

    fn describe() -> Info {
        let summary = "Lossy within an error bound, and safe for appends";
        Info::new("quant", env!("CARGO_PKG_VERSION"), summary).elements(Element::NUMBERS)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        let traits =
            [Stage::ERROR_BOUNDED, Stage::SELF_GUARDING, Stage::REWRITE_STABLE, Stage::KEEPS_ZERO];
        // The fitted predictors of levels 1 and 2 gain from more planes in a block, but a chunk of
        // the usual size should still make two blocks, for two threads.
        let stage =
            Stage::default().block_size(if options.level == 0 { 384 << 10 } else { 768 << 10 });
        let device = (options.level == 0 && !cuda::PTX.is_empty()).then_some(Stage::DEVICE);
        let stage = traits.into_iter().chain(device).fold(stage, Stage::with_trait);
        let has_floats = matches!(input.element, Element::F16 | Element::F32 | Element::F64);
        let stage = if has_floats && options.level > 0 { stage } else { stage.format(1) };
        Element::NUMBERS.contains(&input.element).then_some(stage).ok_or_else(unfit)
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        with_type!(block.layout().element, encode(options, &block), else Err(unfit()))
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        with_type!(output.element, decode(output, &stream), else Err(unfit()))
    }
}

impl DeviceCompressor for Quant {
    fn encode_batch(options: &Settings, batch: &Batch) -> Result<Vec<Option<u64>>> {
        with_type!(batch.blocks[0].layout.element, encode_batch(options, batch), else Err(unfit()))
    }

    fn decode_batch(_: u32, batch: &Batch) -> Result<Vec<bool>> {
        cuda::decode(batch)
    }
}

fn encode_batch<T: Value>(options: &Settings, batch: &Batch) -> Result<Vec<Option<u64>>> {
    cuda::encode(batch, T::step(options.abs), options.bound(), options.fill.as_deref())
}

fn unfit() -> Error {
    Error::unsupported("it takes integers and floats")
}

fn encode<T: Value>(options: &Settings, block: &Block) -> Result<Vec<u8>> {
    let values: &[T] = bytemuck::cast_slice(block.bytes());
    let fill = options.fill.as_deref().and_then(|fill| bytemuck::try_pod_read_unaligned(fill).ok());
    let step = T::step(options.abs);
    let mut indices = grid::snap(values, step, options.bound(), fill);
    let may_nudge = options.level > 0;
    let nudges = may_nudge
        .then(|| nudges::find(values, &mut indices, step, options.bound(), fill))
        .flatten();
    let Indices { low, high, exact } = indices;

    let mut stream = Vec::with_capacity(block.bytes().len() / 2);
    stream.push(
        options.level + u8::from(!high.is_empty()) * WIDE + u8::from(nudges.is_some()) * NUDGED,
    );
    stream.extend(step.to_le_bytes());
    let runs = exact::write(&mut stream, &exact, block.bytes(), size_of::<T>());
    for mut words in [low, high].into_iter().filter(|words| !words.is_empty()) {
        exact::hold(&runs, &mut words);
        let shape = &block.layout().shape;
        let part = match options.level {
            0 => pack::encode(words, shape),
            1 => h5zwasm_field::encode(words, shape, &marked(&exact)),
            _ => model::encode(words, shape, &exact),
        };
        put_string(&mut stream, &part);
    }
    nudges.iter().for_each(|list| put_string(&mut stream, list));
    Ok(stream)
}

fn decode<T: Value>(output: &Layout, stream: &[u8]) -> Result<Block> {
    let (mut reader, count) = (Reader(stream), output.count());
    let (flags, step) = (reader.byte()?, u64::from_le_bytes(reader.array()?));
    if flags & !(LEVEL | WIDE | NUDGED) != 0 || flags & LEVEL == 3 {
        return Err(bytes::damaged());
    }
    let runs = exact::read(&mut reader, count, size_of::<T>())?;
    let (level, shape) = (flags & LEVEL, &output.shape);
    let marks = if level == 0 { Vec::new() } else { exact::marks(&runs, count) };
    // Level 1 delivers its words in pieces, which turn into values while they are in the cache.
    let words = |part, deliver: &mut dyn FnMut(usize, &[u32])| match level {
        0 => pack::decode(Reader(part), shape).map(|words| deliver(0, &words)),
        1 => h5zwasm_field::decode(Reader(part), shape, &marked(&marks), deliver),
        _ => model::decode(Reader(part), shape, &marks).map(|words| deliver(0, &words)),
    };
    let (low, mut high) = (reader.string()?, Vec::new());
    if flags & WIDE != 0 {
        words(reader.string()?, &mut |_, words| high.extend_from_slice(words))?;
    }
    let nudges = (flags & NUDGED != 0).then(|| reader.string()).transpose()?;
    reader.finish()?;
    let mut block = Block::zeroed(output);
    let values: &mut [T] = bytemuck::cast_slice_mut(block.bytes_mut());
    words(low, &mut |at, low| {
        grid::restore(low, high.get(at..).unwrap_or_default(), step, &mut values[at..]);
    })?;
    if let Some(list) = nudges {
        nudges::apply(Reader(list), block.bytes_mut(), size_of::<T>())?;
    }
    exact::apply(&runs, block.bytes_mut(), size_of::<T>());
    Ok(block)
}

h5zwasm_sdk::export!(Quant, device);
