//! `zstd`: one Zstandard frame.

use std::cell::RefCell;

use h5zwasm_sdk::{Compressor, Error, Info, Layout, OptionInfo, Options, Result};
use zstd_safe::{CCtx, DCtx, get_error_name};

thread_local! {
    // Setting up a context costs more than a small block does.
    static ENCODER: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECODER: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

struct Zstd;

impl Compressor for Zstd {
    fn describe() -> Info {
        Info::new("zstd", env!("CARGO_PKG_VERSION"), "Zstandard: a good ratio at a good speed")
            .option(OptionInfo::int("level", "Higher is smaller and slower", -50..=22, 3))
    }

    fn encode(options: &Options, _: &Layout, data: Vec<u8>) -> Result<Vec<u8>> {
        let level = options.int("level")? as i32;
        let mut stream = Vec::with_capacity(zstd_safe::compress_bound(data.len()));
        ENCODER
            .with_borrow_mut(|encoder| encoder.compress(&mut stream, &data, level))
            .map_err(|code| Error::failed(get_error_name(code)))?;
        Ok(stream)
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Vec<u8>> {
        let mut block = Vec::with_capacity(output.byte_len());
        DECODER
            .with_borrow_mut(|decoder| decoder.decompress(&mut block, &data))
            .map_err(|code| Error::corrupt(get_error_name(code)))?;
        Ok(block)
    }
}

h5zwasm_sdk::export!(Zstd);
