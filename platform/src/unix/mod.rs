//! Linux and macOS.

pub(crate) mod files;
pub(crate) mod fork;
pub mod library;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
pub(crate) mod paths;
pub mod process;
pub(crate) mod traps;

#[cfg(target_os = "linux")]
use linux as kernel;
#[cfg(target_os = "macos")]
use macos as kernel;
