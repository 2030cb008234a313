//! Runs pipelines of compressors, each a sandboxed WebAssembly component.
//!
//! A [`Runtime`] finds and runs compressors. A [`Spec`] names a chain of them, and a [`Pipeline`]
//! applies it to chunks of one kind. This crate knows nothing of HDF5.
//!
//! ```
//! use h5zwasm::{Array, Element, Layout, Runtime, Settings};
//!
//! # let plugin_folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../dist/plugin");
//! let runtime = Runtime::new(Settings::from_env(Some(plugin_folder.into())));
//! let layout = Layout::new(Element::U32, [100, 100])?;
//! let pipeline = runtime.pipeline("shuffle|zstd(level=3)".parse()?, Array::new(layout).into());
//! pipeline.check()?;
//!
//! let chunk: Vec<u8> = (0..10_000_u32).flat_map(u32::to_le_bytes).collect();
//! let frame = pipeline.encode(&chunk)?.to_vec();
//! assert!(frame.len() < chunk.len() / 10);
//! assert_eq!(pipeline.open(&frame)?.decode()?, chunk);
//! # Ok::<(), h5zwasm::Error>(())
//! ```

// The layers, from the bottom up. None imports a higher one.
mod base;

mod sandbox;

mod catalog;

mod capabilities;

mod pipeline;

mod runtime;

pub use base::counters::counters;
pub use base::log::{LogLevel, set_log_sink};
pub use capabilities::mpi::{Communicator, Group};
pub use capabilities::resources::{Grant, Resources};
pub use catalog::Installed;
pub use h5zwasm_format::{Array, Contents, Element, Error, ErrorKind, Layout, Result, Spec};
pub use pipeline::{Encoded, Opened, Pipeline};
pub use runtime::{Runtime, Settings};
pub use sandbox::{Info, OptionInfo};
#[doc(hidden)]
pub use {
    base::{Direction, buffer::Buffer, counters::Counter, log, pool::Queue},
    capabilities::threads::PoolHandle,
    runtime::{Registered, embedded, probe},
    sandbox::{Score, precompile},
};

/// For direct chunk I/O and the command: CUDA devices, and work on them.
#[doc(hidden)]
pub mod device {
    pub use crate::capabilities::cuda::{Device, Download, Foreign, Leaving, Strided, Upload};
    pub use crate::pipeline::offload::{Frames, Offload, Piece, Source, Target};
}
