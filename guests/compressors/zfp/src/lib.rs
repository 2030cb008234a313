//! `zfp`: the zfp transform coder, in any of four modes.
//!
//! zfp cuts an array into boxes of four values a side. It gives each box one exponent, decorrelates
//! it with a near-orthogonal transform, and codes the coefficients from the highest bit plane down.
//! The mode says where that stops: at an error bound (accuracy), after so many bits (rate), after
//! so many planes (precision), or not before all is exact (reversible).
//!
//! The crate `zfp-rs` does the coding. The host keeps NaN and fill values from it, and in accuracy
//! mode checks the bound, as `docs/lossy.md` describes. The sandboxed filter in
//! `guests/filters/zfp` is the same coder in the format of H5Z-ZFP.
//!
//! The stream is the mode's number, its parameter as an f64, and then zfp's own with no header.

use h5zwasm_sdk::{
    Block, Compressor, Element, Error, Info, Layout, Number, Options, Result, Stage,
};
use zfp_rs::types::ZfpScalar;
use zfp_rs::{ZfpBitStream, ZfpConfig, ZfpField, ZfpFieldMut, ZfpStreamAlignment};

#[derive(Options)]
struct Settings {
    /// Accuracy mode: the greatest error of any value
    #[option(min = 0.0)]
    abs: Option<f64>,
    /// Rate mode: the bits for each value. It keeps no bound.
    #[option(min = 0.25, max = 64.0)]
    rate: Option<f64>,
    /// Precision mode: the bit planes to keep. It keeps no bound.
    #[option(min = 1, max = 64)]
    precision: Option<u8>,
    /// Lose nothing, as when no mode is given
    #[option(default = false)]
    reversible: bool,
}

// The modes' numbers, which the stream's first byte holds.
const REVERSIBLE: u8 = 0;
const ACCURACY: u8 = 1;
const RATE: u8 = 2;
const PRECISION: u8 = 3;

impl Settings {
    /// The number and the parameter of the one mode that the options ask for.
    fn mode(&self) -> Result<(u8, f64)> {
        let parameters =
            [self.reversible.then_some(0.0), self.abs, self.rate, self.precision.map(Into::into)];
        let mut given = (REVERSIBLE..).zip(parameters).filter_map(|(mode, it)| Some((mode, it?)));
        match (given.next(), given.next()) {
            (mode, None) => Ok(mode.unwrap_or((REVERSIBLE, 0.0))),
            _ => Err(Error::bad_option(
                "it takes one of `abs`, `rel`, `rate`, `precision` and `reversible`",
            )),
        }
    }
}

macro_rules! with_type {
    ($element:expr, $function:ident $arguments:tt) => {
        match $element {
            Element::I32 => $function::<i32> $arguments,
            Element::I64 => $function::<i64> $arguments,
            Element::F32 => $function::<f32> $arguments,
            Element::F64 => $function::<f64> $arguments,
            _ => Err(Error::unsupported("it takes f32, f64, i32 and i64")),
        }
    };
}

struct Zfp;

impl Compressor for Zfp {
    type Options = Settings;

    fn describe() -> Info {
        Info::new("zfp", env!("CARGO_PKG_VERSION"), "zfp: lossy or lossless, for smooth fields")
            .elements(&[Element::I32, Element::I64, Element::F32, Element::F64])
            .max_rank(4)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        let mode = options.mode()?;
        with_type!(input.element, config(mode, input))?;
        // zfp works on boxes of four values a side, and each cut between blocks leaves some of
        // those part empty. So it asks for large blocks.
        let stage = Stage::default().block_size(1 << 20);
        match (mode.0, input.element) {
            (REVERSIBLE, _) => Ok(stage),
            (_, Element::I32 | Element::I64) => {
                Err(Error::unsupported("it takes integers only without loss; try `quant`"))
            }
            (ACCURACY, _) => Ok(stage.with_trait(Stage::ERROR_BOUNDED)),
            _ => Ok(stage.with_trait(Stage::LOSSY)),
        }
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        with_type!(block.layout().element, encode(options.mode()?, &block))
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        let (&[mode, ref parameter @ ..], rest) =
            stream.split_first_chunk::<9>().ok_or(Error::corrupt("the stream is too short"))?;
        with_type!(output.element, decode((mode, f64::from_le_bytes(*parameter)), output, rest))
    }
}

/// A shape as zfp takes it: the extents that are not one, the fastest first, and then zeros.
fn dims(layout: &Layout) -> [usize; 4] {
    let mut dims = [1, 0, 0, 0];
    let long = layout.shape.iter().rev().filter(|extent| **extent != 1);
    dims.iter_mut().zip(long).for_each(|(dim, extent)| *dim = *extent);
    dims
}

fn config<T: ZfpScalar>((mode, parameter): (u8, f64), layout: &Layout) -> Result<ZfpConfig> {
    let rank = dims(layout).iter().filter(|dim| **dim > 0).count() as u32;
    match mode {
        REVERSIBLE => Ok(ZfpConfig::reversible()),
        ACCURACY => Ok(ZfpConfig::fixed_accuracy(parameter)),
        RATE => {
            let rank = rank.try_into().map_err(Error::unsupported)?;
            ZfpConfig::fixed_rate(parameter, T::SCALAR_TYPE, rank, ZfpStreamAlignment::Unaligned)
                .map_err(Error::bad_option)
        }
        PRECISION => Ok(ZfpConfig::fixed_precision(parameter as u32)),
        _ => Err(Error::corrupt("its mode is unknown")),
    }
}

fn encode<T: ZfpScalar + Number>(mode: (u8, f64), block: &Block) -> Result<Vec<u8>> {
    let (config, dims) = (config::<T>(mode, block.layout())?, dims(block.layout()));
    let values = block.values::<T>()?;
    let field = ZfpField::new(values, dims).map_err(Error::failed)?;
    let room =
        config.maximum_size(T::SCALAR_TYPE, dims).ok_or(Error::failed("the block is too large"))?;
    let mut bits = ZfpBitStream::new(room).map_err(Error::failed)?;
    bits.compress(&config, &field).map_err(Error::failed)?;
    Ok([&[mode.0][..], &mode.1.to_le_bytes(), bits.as_bytes()].concat())
}

fn decode<T: ZfpScalar + Number>(mode: (u8, f64), output: &Layout, stream: &[u8]) -> Result<Block> {
    let (config, mut block) =
        (config::<T>(mode, output).map_err(Error::corrupt)?, Block::zeroed(output));
    let mut field =
        ZfpFieldMut::new(block.values_mut::<T>()?, dims(output)).map_err(Error::failed)?;
    let mut bits = ZfpBitStream::from_bytes(stream).map_err(Error::failed)?;
    bits.decompress(&config, &mut field).map_err(Error::corrupt)?;
    Ok(block)
}

h5zwasm_sdk::export!(Zfp);
