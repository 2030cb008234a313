//! CUDA: the devices that a stage is granted, behind safe types.
//!
//! NVIDIA's driver is loaded when a device is first asked for.

mod data;
mod driver;
mod event;
mod foreign;
mod host_functions;
mod kernels;
mod memory;
mod module;
mod ptx;
mod queue;
mod selection;
mod strided;

pub(crate) use data::Data;
pub use driver::Device;
pub(crate) use event::Event;
pub use foreign::Foreign;
pub(crate) use host_functions::{granted_selection, host_functions};
pub(crate) use kernels::{Copies, checksums, find_constant};
pub(crate) use memory::{Memory, Owner};
pub(crate) use module::Module;
pub(crate) use queue::{Argument, DeviceQueue, Rows};
pub(crate) use selection::{DeviceSelection, Named};
pub use strided::Strided;
