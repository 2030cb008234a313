//! `shuffle`: groups the bytes of a block by their place in the element.

use h5zwasm_sdk::{Compressor, Error, Info, Layout, Options, Result, Stage};
use h5zwasm_transpose::bytes;

struct Shuffle;

impl Compressor for Shuffle {
    fn describe() -> Info {
        let summary = "Groups bytes by significance, to help the next stage";
        Info::new("shuffle", env!("CARGO_PKG_VERSION"), summary)
    }

    fn plan(_: &Options, input: &Layout) -> Result<Stage> {
        Ok(Stage::default().output(Layout::bytes([input.element.size(), input.count()])))
    }

    fn encode(_: &Options, input: &Layout, data: Vec<u8>) -> Result<Vec<u8>> {
        Ok(rearrange(bytes::to_planes, input, data))
    }

    fn decode(output: &Layout, _: u32, data: Vec<u8>) -> Result<Vec<u8>> {
        if data.len() != output.byte_len() {
            return Err(Error::corrupt("the stream has the wrong length"));
        }
        Ok(rearrange(bytes::from_planes, output, data))
    }
}

fn rearrange(transpose: fn(usize, &[u8]) -> Vec<u8>, layout: &Layout, data: Vec<u8>) -> Vec<u8> {
    match layout.element.size() {
        1 => data,
        size => transpose(size, &data),
    }
}

h5zwasm_sdk::export!(Shuffle);
