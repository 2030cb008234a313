//! LZ4 blocks, with no header.
//!
//! The codec is our own, as the libraries take their 32-bit paths in WebAssembly and use no SIMD.
//! The tests hold it against liblz4 in both directions.

mod decode;
mod encode;
mod raw;

pub use decode::block as decompress;
pub use encode::block as compress;
