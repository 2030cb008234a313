//! What netCDF, CF, NeXus and other layouts say about a dataset, and so which spec it may get.
//!
//! `repack`, `tune`, `verify`, `to_netcdf` and `set_filter` all ask this crate, so that they agree.
//! It has pure functions of names, attributes and samples, and knows nothing of HDF5 or Python.
//! `docs/conventions.md` is its manual. The crate is private to the project.

mod bounds;
mod change;
mod claims;
mod encoding;
mod fit;
mod promise;
mod provenance;
mod roles;
mod sample;
mod spelling;
mod stated;
mod variable;
mod wording;

use h5zwasm_format::{Result, Spec};

pub use change::{Change, Encoding};
pub use claims::states_precision;
pub use fit::{Decision, Fitted, decide};
pub use promise::{Limit, Promise};
pub use provenance::{Container, Pass, Provenance, history_line, is_extended_history};
pub use roles::{Listed, Reason, is_listing, last_name};
pub use sample::{Piece, pieces_of};
pub use spelling::{rounded, rounded_down};
pub use variable::{Attributes, Variable, default_fill, has_meaning};
pub use wording::describe_metric;

/// The installed compressors, as they answer for one dataset's chunks.
pub trait Compressors {
    /// Whether the spec can change values. It fails with `ErrorKind::Invalid` if it doesn't take
    /// them.
    fn is_lossy(&self, spec: &Spec) -> Result<bool>;
    /// Whether a compressor has an option of this name itself, which then isn't the host's.
    fn declares(&self, compressor: &str, option: &str) -> bool;
}
