//! Any frame with a right checksum is refused, or decodes to the length of a chunk.
//!
//! With `H5ZWASM_PATH` set to the plugin folder, the stock decoders run too.
#![no_main]

use std::sync::LazyLock;

use h5zwasm::wire::crc32c;
use h5zwasm::{Array, Contents, Element, Layout, Pipeline, Runtime, Settings};

static PIPELINES: LazyLock<[Pipeline; 2]> = LazyLock::new(|| {
    let runtime = Runtime::new(Settings::from_env(None));
    let mut array = Array::new(Layout::new(Element::U16, [3, 4, 5]).unwrap());
    (array.big_endian, array.trailer) = (true, 4);
    [array.into(), Contents::BytesUpTo(1000)]
        .map(|contents| runtime.pipeline("bitshuffle|lz4".parse().unwrap(), contents))
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let frame = [body, &crc32c(&[body]).to_le_bytes()].concat();
    for pipeline in &*PIPELINES {
        if let Ok(chunk) = pipeline.open(&frame).and_then(|opened| opened.decode()) {
            assert!(pipeline.contents().layout_for(chunk.len()).is_some());
        }
    }
});
