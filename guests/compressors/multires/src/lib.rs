//! `multires`: error-bounded lossy compression for the smallest files.
//!
//! `quant` rounds each value to a grid first, and so pays for every contour of a smooth field. Here
//! a value is predicted first, and stays at its prediction wherever that is within the bound.
//!
//! 1. [`survey`] masks what is not data, which [`exact`] stores.
//! 2. [`scale`] turns the values into whole numbers.
//! 3. [`pyramid`] codes those from coarse to fine, by the interpolation of [`stencil`]. For the best
//!    signal-to-noise ratio, [`wavelet`] may do so instead.
//! 4. Both make bands of small numbers, which [`band`] and [`number`] model and [`coder`] codes.
//! 5. [`sides`] keeps the values on their sides of any thresholds.
//! 6. The encoder checks each decoded value, and patches those that break a guarantee.
//!
//! `docs/multires.md` specifies the stream.

mod band;
mod coder;
mod exact;
mod grid;
mod lanes;
mod number;
mod palette;
mod pyramid;
mod scale;
mod sides;
mod stencil;
mod survey;
mod value;
mod wavelet;
mod weights;

use coder::{Coder, Decoder, Encoder};
use grid::{Extents, Grid};
use h5zwasm_field::bits::padded;
use h5zwasm_field::bytes::Reader;
use h5zwasm_predict::with_type;
use h5zwasm_sdk::{Block, Compressor, Element, Error, Info, Layout, Options, Result, Stage};
use palette::Palette;
use scale::Scale;
use survey::Survey;
use value::Value;

/// A whole chunk of the usual size is one block, as each cut costs some of the ratio.
const BLOCK_BYTES: u32 = 4 << 20;
/// Shorter rows leave SIMD lanes idle, so the axes are rotated until a longer one is the fastest.
const MIN_ROW: usize = 16;
/// With `favour_psnr` the step is this part of the bound. A wavelet then hardly ever passes that.
const PSNR_STEP: f64 = 0.25;
/// One more bit saves about so many squared steps of error, at any rate. It weighs the wavelet's
/// result against that of interpolation.
const ERROR_PER_BIT: f64 = 0.13;

#[derive(Options)]
struct Settings {
    /// The greatest error of any value
    #[option(min = 0.0)]
    abs: f64,
    /// Keeps most errors far below the bound, for the best PSNR at a size. `opt` turns it on.
    #[option(default = false)]
    favour_psnr: bool,
    #[option(host = "fill")]
    fill: Option<Vec<u8>>,
    #[option(host = "thresholds")]
    thresholds: Option<Vec<u8>>,
}

struct Multires;

impl Compressor for Multires {
    type Options = Settings;

    fn describe() -> Info {
        let summary = "Lossy within an error bound, with the smallest files";
        Info::new("multires", env!("CARGO_PKG_VERSION"), summary).elements(Element::NUMBERS)
    }

    fn plan(_: &Settings, input: &Layout) -> Result<Stage> {
        let traits = [
            Stage::ERROR_BOUNDED,
            Stage::SELF_GUARDING,
            Stage::KEEPS_ZERO,
            Stage::CUBE_BLOCKS,
            Stage::TAKES_THRESHOLDS,
        ];
        let stage =
            traits.into_iter().fold(Stage::default().block_size(BLOCK_BYTES), Stage::with_trait);
        Element::NUMBERS.contains(&input.element).then_some(stage).ok_or_else(unfit)
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        with_type!(block.layout().element, encode(options, &block), else Err(unfit()))
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        with_type!(output.element, decode(output, &stream), else Err(unfit()))
    }
}

fn unfit() -> Error {
    Error::unsupported("it takes integers and floats")
}

/// What the encoder has decided for a block. A decoder starts from nothing.
#[derive(Clone, Default)]
struct Choices {
    /// How many of the fastest axes are moved behind the others.
    rotation: usize,
    mask: Option<Grid>,
    /// The step of the wavelet's coefficients, if that is used.
    wavelet: Option<f32>,
    /// The numbers to code, already rotated.
    source: Option<Grid>,
}

/// Codes the mask and the grid, and returns both as they are decoded.
fn code_grid<C: Coder>(
    coder: &mut C,
    block: Extents,
    step: i32,
    choices: Choices,
) -> (Grid, Option<Grid>) {
    let Choices { rotation, mask, wavelet, source } = choices;
    let (rotation, mut extents) = (coder.bits(2, rotation as u32) as usize, block);
    extents.0.rotate_left(rotation);
    let [has_mask, is_wavelet] =
        [mask.is_some(), wavelet.is_some()].map(|it| coder.bits(1, it.into()) == 1);
    let mut mask = has_mask.then(|| mask.unwrap_or_else(|| Grid::zeroed(extents)));
    if let Some(mask) = &mut mask {
        exact::code_mask(coder, mask);
    }
    let grid = match is_wavelet {
        true => wavelet::code(coder, extents, wavelet.unwrap_or(0.0), source.as_ref()),
        false => pyramid::code(coder, extents, step, mask.as_ref(), source),
    };
    (grid.rotated((4 - rotation) % 4), mask.map(|mask| mask.rotated((4 - rotation) % 4)))
}

/// Codes all but the patches. The encoder's `source` is decoded into `values`.
fn code_values<C: Coder, T: Value>(
    coder: &mut C,
    extents: Extents,
    (scale, palette, choices, mut plain): (Scale<T>, Palette, Choices, Vec<u64>),
    thresholds: (&[T], f64),
    source: &[T],
    values: &mut [T],
) -> Result<Grid> {
    let scale = scale.code(coder)?;
    let palette = palette.code(coder, values.len())?;
    let (mut grid, mask) =
        code_grid(coder, extents, if palette.is_empty() { scale.step } else { 1 }, choices);
    palette.look_up(&mut grid, scale.step);
    plain.resize(if scale.plain > 0 { values.len() } else { 0 }, 0);
    for (at, bits) in plain.iter_mut().enumerate() {
        if mask.as_ref().is_none_or(|mask| mask.data[at] == 0) {
            *bits = coder.long(scale.plain, *bits);
        }
    }
    scale.restore(&grid, &plain, values);
    if let Some(mask) = &mask {
        exact::code_masked(coder, mask, source, values);
    }
    sides::code(coder, thresholds, (extents, mask.as_ref()), source, values).map(|()| grid)
}

fn encode<T: Value>(options: &Settings, block: &Block) -> Result<Vec<u8>> {
    let source: &[T] = bytemuck::cast_slice(block.bytes());
    let extents = Extents(h5zwasm_predict::extents(&block.layout().shape));
    let fill: Option<T> =
        options.fill.as_deref().and_then(|fill| bytemuck::try_pod_read_unaligned(fill).ok());
    // Where `rel` gives a bound below the least normal number, the host passes that number.
    let abs = if options.abs == f64::MIN_POSITIVE { f64::from_bits(1) } else { options.abs };
    let aim = if options.favour_psnr { abs * PSNR_STEP / 2.0 } else { abs };
    let survey = Survey::of(source, extents, aim, fill);
    let scale = Scale::new(&survey, aim);
    let given = options.thresholds.as_deref().unwrap_or_default().chunks_exact(size_of::<T>());
    let is_near = |it: &T| survey.range[0].above(*it) <= abs && it.above(survey.range[1]) <= abs;
    let mut thresholds: Vec<T> = given.map(bytemuck::pod_read_unaligned).filter(is_near).collect();
    thresholds.sort_by(|a, b| a.wide().total_cmp(&b.wide()));
    thresholds.truncate(sides::MAX_THRESHOLDS as usize);
    let longest = extents.axes().max_by_key(|axis| extents.0[*axis]).unwrap_or(0);
    let rotation = (0..4).find(|axis| extents.0[*axis] >= MIN_ROW).unwrap_or(longest);
    let mask = survey.mask.map(|mask| mask.rotated(rotation));

    let attempt = |scale: Scale<T>, wavelet, fills: Option<&Grid>| -> Result<_> {
        let (grid, plain) = scale.to_grid(source, extents);
        let mut grid = grid.rotated(rotation);
        if let (Some(mask), Some(fills)) = (&mask, fills) {
            let places = grid.data.iter_mut().zip(&fills.data).zip(&mask.data);
            places.filter(|it| *it.1 != 0).for_each(|((it, fill), _)| *it = *fill);
        }
        let palette = if fills.is_none() {
            Palette::rank(&mut grid, mask.as_ref(), scale.step)
        } else {
            Palette::default()
        };
        let choices = Choices { rotation, mask: mask.clone(), wavelet, source: Some(grid) };
        let (mut coder, mut values) = (Encoder::default(), vec![T::zeroed(); source.len()]);
        let grid = code_values(
            &mut coder,
            extents,
            (scale, palette, choices, plain),
            (&thresholds, abs),
            source,
            &mut values,
        )?;
        exact::code_patches(&mut coder, &misses(source, &values, abs, fill), source, &mut values)?;
        Ok((coder.finish(), grid, values))
    };
    let (stream, grid, values) = attempt(scale, None, None)?;
    if !options.favour_psnr || scale.plain > 0 {
        return Ok(stream);
    }
    let step = abs * PSNR_STEP;
    let units = (step / scale.unit) as f32;
    let (other, _, other_values) =
        attempt(scale.with_gap((units / 2.0) as i32), Some(units), Some(&grid.rotated(rotation)))?;
    let cost = |stream: &[u8], values: &[T]| {
        let errors = source
            .iter()
            .zip(values)
            .filter(|(a, b)| a.bits() != b.bits())
            .map(|(a, b)| (a.above(*b) / step).powi(2));
        errors.sum::<f64>() + ERROR_PER_BIT * 8.0 * stream.len() as f64
    };
    Ok(if cost(&other, &other_values) < cost(&stream, &values) { other } else { stream })
}

/// The places whose decoded values break a guarantee.
#[inline(never)]
fn misses<T: Value>(source: &[T], values: &[T], abs: f64, fill: Option<T>) -> Vec<usize> {
    let (has_fill, fill) = (fill.is_some(), fill.unwrap_or(T::zeroed()));
    let is_kept = |(a, b): (&T, &T)| {
        let is_close =
            a.is_within(*b, abs) & !(has_fill & (*b == fill)) & ((*a != T::zeroed()) | (*a == *b));
        is_close | (a.bits() == b.bits())
    };
    let mut places = Vec::new();
    // Nearly all pieces pass, and a test that doesn't stop early runs on SIMD.
    for (start, (source, values)) in
        (0..).step_by(256).zip(source.chunks(256).zip(values.chunks(256)))
    {
        if !source.iter().zip(values).fold(true, |all, pair| all & is_kept(pair)) {
            places.extend(
                (start..).zip(source.iter().zip(values)).filter(|it| !is_kept(it.1)).map(|it| it.0),
            );
        }
    }
    places
}

fn decode<T: Value>(output: &Layout, stream: &[u8]) -> Result<Block> {
    let mut reader = Reader(stream);
    let (code, plain) = (reader.string()?, padded(reader.0));
    let (mut coder, mut block) = (Decoder::new(code, &plain)?, Block::zeroed(output));
    let values: &mut [T] = bytemuck::cast_slice_mut(block.bytes_mut());
    let extents = Extents(h5zwasm_predict::extents(&output.shape));
    code_values(
        &mut coder,
        extents,
        (Scale::unknown(), Palette::default(), Choices::default(), Vec::new()),
        (&[], 0.0),
        &[],
        values,
    )?;
    exact::code_patches(&mut coder, &[], &[], values)?;
    coder.finish().map(|()| block)
}

h5zwasm_sdk::export!(Multires);
