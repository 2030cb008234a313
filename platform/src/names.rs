//! The names of shared libraries, and the usual places of HDF5's plugins.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::{CStr, OsStr};
use std::fmt::Display;

/// The one of these that belongs to this system.
const fn by_system(
    linux: &'static str,
    macos: &'static str,
    windows: &'static str,
) -> &'static str {
    if cfg!(windows) {
        windows
    } else if cfg!(target_os = "macos") {
        macos
    } else {
        linux
    }
}

/// The system, as people call it.
pub const SYSTEM: &str = by_system("Linux", "macOS", "Windows");
/// Its oldest version on which the packages run.
pub const OLDEST_SYSTEM: &str = by_system("glibc 2.28", "macOS 11", "Windows 10");
/// What stands between the folders of a search path.
pub const PATH_SEPARATOR: &str = by_system(":", ":", ";");

/// The filter's own library.
pub const FILTER: &str = by_system("libh5zwasm.so", "libh5zwasm.dylib", "h5zwasm.dll");
/// Our library that calls the application's MPI.
pub const MPI_BRIDGE: &str = "libh5zwasm_mpi.so";
/// Open MPI's library, since its version 3.
pub const OPEN_MPI: &CStr = c"libmpi.so.40";
/// The library of MPI 5's standard ABI, before and since its release.
pub const MPI_STANDARD_ABI: [&CStr; 2] = [c"libmpi_abi.so.0", c"libmpi_abi.so.1"];
/// NVIDIA's driver.
pub const CUDA_DRIVER: &str = "libcuda.so.1";
/// NVIDIA's run-time compiler, with the oldest release first.
pub const NVRTC: [&str; 3] = ["libnvrtc.so.11.2", "libnvrtc.so.12", "libnvrtc.so.13"];
/// The start of the name of the library that NVRTC loads in its turn.
pub const NVRTC_BUILTINS: &str = "libnvrtc-builtins.so.";

/// The environment variable with the folders in which the loader looks for libraries.
pub const LIBRARY_PATH_VARIABLE: &str = by_system("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PATH");
/// The folders of libraries, beneath an installation's prefix.
pub const LIBRARY_FOLDERS: [&str; 2] = ["lib", "lib64"];
/// The prefix whose libraries the loader finds by itself.
pub const SYSTEM_PREFIX: &str = "/usr";
/// The plugin folders of conda, The HDF Group, Debian and Fedora, beneath an installation's prefix.
pub const PLUGIN_FOLDERS: [&str; 4] = [
    "lib/hdf5/plugin",
    "lib/plugin",
    match cfg!(target_arch = "x86_64") {
        true => "lib/x86_64-linux-gnu/hdf5/serial/plugins",
        false => "lib/aarch64-linux-gnu/hdf5/serial/plugins",
    },
    "lib64/hdf5/plugin",
];

/// The shim for a registered filter.
pub fn shim(id: impl Display) -> String {
    format!("{DLL_PREFIX}h5zwasm-{id}{DLL_SUFFIX}")
}

/// Whether HDF5 would try to load a file of this name as a plugin.
pub fn is_plugin(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    match cfg!(windows) {
        true => name.to_ascii_lowercase().ends_with(".dll"),
        false => name.starts_with("lib") && (name.contains(".so") || name.contains(".dylib")),
    }
}
