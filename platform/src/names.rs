//! The names of shared libraries, and the usual places of HDF5's plugins.

use std::ffi::{CStr, OsStr};

/// The filter's own library.
pub const FILTER: &str = "libh5zwasm.so";
/// Our library that calls the application's MPI.
pub const MPI_BRIDGE: &str = "libh5zwasm_mpi.so";
/// Open MPI's library, since its version 3.
pub const OPEN_MPI: &CStr = c"libmpi.so.40";
/// The library of MPI 5's standard ABI, before and since its release.
pub const MPI_STANDARD_ABI: [&CStr; 2] = [c"libmpi_abi.so.0", c"libmpi_abi.so.1"];
/// NVIDIA's run-time compiler, with the oldest release first.
pub const NVRTC: [&str; 3] = ["libnvrtc.so.11.2", "libnvrtc.so.12", "libnvrtc.so.13"];
/// The start of the name of the library that NVRTC loads in its turn.
pub const NVRTC_BUILTINS: &str = "libnvrtc-builtins.so.";

/// The environment variable with the folders in which the loader looks for libraries.
pub const LIBRARY_PATH_VARIABLE: &str = "LD_LIBRARY_PATH";
/// The folders of libraries, beneath an installation's prefix.
pub const LIBRARY_FOLDERS: [&str; 2] = ["lib", "lib64"];
/// The prefix whose libraries the loader finds by itself.
pub const SYSTEM_PREFIX: &str = "/usr";
/// Where HDF5 looks for plugins if neither its builder nor the user has named a folder.
pub const HDF5_PLUGIN_FOLDER: &str = "/usr/local/hdf5/lib/plugin";
/// The plugin folders of conda, The HDF Group, Debian and Fedora, beneath an installation's prefix.
pub const PLUGIN_FOLDERS: [&str; 4] = [
    "lib/hdf5/plugin",
    "lib/plugin",
    "lib/x86_64-linux-gnu/hdf5/serial/plugins",
    "lib64/hdf5/plugin",
];

/// The shim for a registered filter.
pub fn shim(id: u16) -> String {
    format!("libh5zwasm-{id}.so")
}

/// Whether HDF5 would try to load a file of this name as a plugin.
pub fn is_plugin(name: &OsStr) -> bool {
    name.to_str().is_some_and(|name| name.starts_with("lib") && name.contains(".so"))
}
