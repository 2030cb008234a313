//! One adapter for each WIT interface that a guest may have. wasmtime's generated types end here.

pub mod numcodecs;
pub mod v1;
