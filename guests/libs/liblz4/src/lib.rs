//! LZ4 blocks, with no header.
//!
//! The codec is our own, as the libraries take their 32-bit paths in WebAssembly and use no SIMD.
//! The tests hold it against liblz4 in both directions.

mod decode;
mod encode;

pub use decode::decompress_onto;
pub use encode::compress_onto;

/// The shortest match in LZ4's format. A token stores what a match has beyond it.
const MIN_MATCH: usize = 4;
/// The greatest value of a token's 4-bit length, which says that the length goes on in more bytes.
const MORE: usize = 15;

/// Compresses `input` into one LZ4 block.
pub fn compress(input: &[u8]) -> Vec<u8> {
    let mut stream = Vec::new();
    compress_onto(input, 1, &mut stream);
    stream
}

/// The `len` bytes that `stream` stands for, or none if it stands for no such thing.
pub fn decompress(stream: &[u8], len: usize) -> Option<Vec<u8>> {
    let mut block = Vec::new();
    decompress_onto(stream, len, &mut block).map(|()| block)
}
