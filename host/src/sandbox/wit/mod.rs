//! One adapter for each version of the WIT interface. wasmtime's generated types end here.

pub mod v1;
