//! Keeping a file whole when its disk fills, or its writer is killed.

pub mod checkpoint;
pub mod room;
