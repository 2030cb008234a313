//! `libh5zwasm.so`: the HDF5 filter and the C API.
//!
//! The library links no libhdf5. It finds the one that calls it, so one binary serves every version
//! and several copies in one process. From Rust, it offers [`direct`] chunk I/O,
//! the filter's id and its parameters:
//!
//! ```
//! use h5zwasm_hdf5::Params;
//!
//! let words = Params::new("Shuffle | Zstd(level = 3)".parse()?).to_words()?;
//! // Pass them to `H5Pset_filter` with `h5zwasm_hdf5::FILTER_ID`. Later:
//! assert_eq!(Params::from_words(&words)?.spec.to_string(), "shuffle|zstd(level=3)");
//! # Ok::<(), h5zwasm::Error>(())
//! ```

#[doc(hidden)]
pub mod array;
mod boundary;
mod capi;
mod codec;
mod compressors;
pub mod direct;
#[doc(hidden)]
pub mod embedded;
#[doc(hidden)]
pub mod hdf5;
mod loss;
mod mpi;
mod packet;
mod plugin;
mod registered;
mod resources;
mod safety;
mod scopes;
mod state;
mod unknown_dataset;

#[doc(hidden)]
pub use compressors::CompressorsFor;
pub use h5zwasm_format::{FILTER_ID, Params};
#[doc(hidden)]
pub use loss::apply_loss;
#[doc(hidden)]
pub use mpi::{SYMBOL as MPI_SYMBOL, library_path as mpi_library};

/// The runtime that the filter and [`direct`] use, for setting their
/// [resources](h5zwasm::Resources).
pub fn runtime() -> &'static h5zwasm::Runtime {
    &state::State::get().runtime
}

/// Registers the filter with the HDF5 that `address` lies in. No other thread may be calling that
/// HDF5.
#[doc(hidden)]
pub fn register_with(address: *const std::ffi::c_void) -> h5zwasm::Result<()> {
    plugin::register(hdf5::Io::linked_to(address)?)
}

/// For a program that has the filter linked in: starts the process's runtime with these settings,
/// and returns it with the class for `H5Zregister`.
#[doc(hidden)]
pub fn embed(settings: &h5zwasm::Settings) -> (&'static h5zwasm::Runtime, *const std::ffi::c_void) {
    (&state::State::get_or_start(|| settings.clone()).runtime, plugin::H5PLget_plugin_info())
}

/// For such a program too: the class for `H5Zregister` that runs the sandboxed filter for a
/// filter's id.
#[doc(hidden)]
pub fn sandboxed_filter_class(id: u16) -> h5zwasm::Result<*const std::ffi::c_void> {
    registered::class(id, None)
}
