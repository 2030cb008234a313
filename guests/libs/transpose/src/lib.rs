//! Byte and bit transposition in WebAssembly SIMD, for `shuffle` and `bitshuffle`.

pub mod bits;
pub mod bytes;
mod vectors;
