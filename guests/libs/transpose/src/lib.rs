//! The byte shuffle and the bit shuffle, as transpositions in WebAssembly SIMD.
//!
//! Neighbouring numbers tend to agree in their high bytes and to differ in their low ones. Grouping
//! bytes or bits by significance, into "planes", turns that into long runs for a coder such as LZ4
//! or Zstandard. Nothing is compressed here.
//!
//! [`bytes`] has the order of HDF5's shuffle filter, and [`bits`] that of Bitshuffle. They serve
//! the `shuffle`, `bitshuffle` and `auto` compressors, and the sandboxed filters that shuffle.

pub mod bits;
pub mod bytes;
mod vectors;
