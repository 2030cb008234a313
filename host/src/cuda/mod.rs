//! CUDA devices, behind safe types. NVIDIA's driver is loaded when a device is first asked for.

mod data;
mod driver;
mod event;
mod foreign;
mod kernels;
mod memory;
mod module;
mod ptx;
mod queue;
mod strided;
mod wish;

pub(crate) use data::Data;
pub use driver::Device;
pub(crate) use event::Event;
pub use foreign::Foreign;
pub(crate) use kernels::{Copies, checksums, find_constant};
pub(crate) use memory::{Memory, Owner};
pub(crate) use module::Module;
pub(crate) use queue::{Argument, Geometry, Queue, Rows};
pub use strided::Strided;
pub(crate) use wish::{Named, Wish};
