//! Everything that h5zwasm stores, as `docs/format.md` specifies it. No other crate knows those
//! bytes.
//!
//! This crate runs no compressor, starts no thread and calls no operating system, so it also builds
//! for wasm32. To decode a [frame](frame::Frame), the caller supplies the compressors through
//! [`frame::Decoder`].
//!
//! ```
//! use h5zwasm_format::{Array, Element, Layout, Params};
//!
//! let mut params = Params::new("shuffle | zstd(level = 3)".parse()?);
//! params.contents = Some(Array::new(Layout::new(Element::F32, [100, 100])?).into());
//! assert_eq!(Params::from_words(&params.to_words()?)?, params);
//! # Ok::<(), h5zwasm_format::Error>(())
//! ```
//!
//! Programs should use the items that `h5zwasm` and `h5zwasm-hdf5` re-export. The rest may change.

pub mod cd_values;
mod checksum;
mod contents;
pub mod decimal;
pub mod embedded;
mod error;
pub mod frame;
mod layout;
pub mod members;
pub mod number;
pub mod numcodecs;
pub mod packet;
pub mod spec;
pub mod text;
pub mod tolerance;
pub mod verbatim;
pub mod wire;

pub use cd_values::Params;
#[doc(hidden)]
pub use cd_values::words_of;
pub use contents::{Array, Contents};
pub use error::{Error, ErrorKind, Result};
pub use layout::{Element, Layout};
pub use spec::Spec;

/// The filter's id, from HDF5's range for private use.
pub const FILTER_ID: u16 = 42617;
