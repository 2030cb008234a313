//! `zstd`: one Zstandard frame.
//!
//! Behind `shuffle`, each byte plane has statistics of its own. So planes don't share a block of
//! the frame, whose entropy tables would then suit neither.

use std::cell::RefCell;

use h5zwasm_sdk::{Compressor, Element, Error, Info, Layout, OptionInfo, Options, Result, Stage};
use zstd_safe::zstd_sys::ZSTD_EndDirective::{ZSTD_e_end, ZSTD_e_flush};
use zstd_safe::{CCtx, CParameter, DCtx, InBuffer, OutBuffer, ResetDirective, get_error_name};

/// Zstandard's largest block, and so the plane that makes the most of a set of tables.
const BEST_PLANE: usize = 128 << 10;
/// A plane shorter than this doesn't pay for tables of its own.
const MIN_PLANE: usize = 4 << 10;
/// More rows than this are not the planes of a number.
const MAX_PLANES: usize = 16;

thread_local! {
    // Setting up a context costs more than a small block does.
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

struct Zstd;

impl Compressor for Zstd {
    fn describe() -> Info {
        Info::new("zstd", env!("CARGO_PKG_VERSION"), "Zstandard: a good ratio at a good speed")
            .elements(&[Element::U8])
            .option(OptionInfo::int("level", "Higher is smaller and slower", -50..=22, 3))
    }

    fn plan(options: &Options, input: &Layout) -> Result<Stage> {
        // Those who choose a high level want the distant matches more than the threads.
        let least = if options.int("level")? < 10 { 2 * BEST_PLANE } else { 4 << 20 };
        Ok(Stage::default().block_size(least.max(planes(input).unwrap_or(1) * BEST_PLANE) as u32))
    }

    fn encode(options: &Options, input: &Layout, data: Vec<u8>) -> Result<Vec<u8>> {
        let level = options.int("level")? as i32;
        ENCODER
            .with_borrow_mut(|encoder| compress(encoder, level, planes(input), &data))
            .map_err(|code| Error::failed(get_error_name(code)))
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Vec<u8>> {
        // With room to spare, the decoder keeps its literals out of the way of its output.
        let mut block = Vec::with_capacity(output.byte_len() + 2 * BEST_PLANE + 1024);
        DECODER
            .with_borrow_mut(|decoder| decoder.decompress(&mut block, &data))
            .map_err(|code| Error::corrupt(get_error_name(code)))?;
        Ok(block)
    }
}

/// How many byte planes the block consists of, if it looks like the output of `shuffle`.
fn planes(layout: &Layout) -> Option<usize> {
    match (layout.element, &layout.shape[..]) {
        (Element::U8, &[planes @ ..=MAX_PLANES, (MIN_PLANE..)]) => Some(planes),
        _ => None,
    }
}

fn compress(encoder: &mut CCtx, level: i32, planes: Option<usize>, data: &[u8]) -> Result<Vec<u8>, usize> {
    encoder.reset(ResetDirective::SessionAndParameters)?;
    encoder.set_parameter(CParameter::CompressionLevel(level))?;
    encoder.set_pledged_src_size(Some(data.len() as u64))?;
    if planes.is_some() && (0..=4).contains(&level) {
        // Within a plane, a short match hardly beats Huffman codes, and takes far longer.
        encoder.set_parameter(CParameter::MinMatch(6))?;
    }

    let planes = planes.unwrap_or(1);
    let mut stream = Vec::with_capacity(planes * zstd_safe::compress_bound(data.len() / planes) + BEST_PLANE);
    let mut output = OutBuffer::around(&mut stream);
    let mut input = InBuffer::around(&[]);
    for plane in 1..=planes {
        input.src = &data[..plane * (data.len() / planes)];
        let directive = if plane == planes { ZSTD_e_end } else { ZSTD_e_flush };
        // The output has room for everything, so each call finishes its plane.
        assert_eq!(encoder.compress_stream2(&mut output, &mut input, directive)?, 0);
    }
    Ok(stream)
}

h5zwasm_sdk::export!(Zstd);
