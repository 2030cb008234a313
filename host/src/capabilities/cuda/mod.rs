//! CUDA: the devices that a stage is granted, behind safe types.
//!
//! NVIDIA's driver is loaded when a device is first asked for.

mod api;
mod data;
mod device;
mod event;
mod foreign;
mod host_functions;
mod kernels;
mod memory;
mod module;
mod ptx;
mod queue;
mod selection;
mod store;
mod strided;
mod waiting;

pub(crate) use data::Data;
pub use device::Device;
pub(crate) use event::Event;
pub use foreign::{Download, Foreign, Upload};
pub(crate) use host_functions::{granted_selection, host_functions};
pub(crate) use kernels::{Copies, checksums, find_constant};
pub(crate) use memory::{Memory, Owner};
pub(crate) use module::Module;
pub(crate) use queue::{Argument, DeviceQueue, Rows};
pub(crate) use selection::{DeviceSelection, Named};
pub use strided::Strided;
pub use waiting::Leaving;
