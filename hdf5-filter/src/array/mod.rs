//! Regions of a dataset, and arrays in memory. This knows nothing of HDF5.

pub mod memory;
pub mod region;
pub mod region_index;
