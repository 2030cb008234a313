//! Files that carry their decoders. `docs/format.md` specifies how.

mod reading;
mod store;
mod writing;

use std::ffi::c_void;

use h5zwasm::Result;
pub use h5zwasm_format::embedded::{GROUP, Identity};

use crate::hdf5::{File, Io};
pub use reading::is_allowed;
pub(crate) use reading::{codec_in, decode_for_caller};
use store::Store;
pub use writing::Embedded;

/// An open file of the caller's own HDF5.
pub struct Carrier(Io, File);

impl Carrier {
    /// Borrows the file `id`, which must stay open. `hdf5` is as for
    /// [`crate::direct::Dataset::new`].
    ///
    /// # Safety
    ///
    /// Whenever this value is used, calling that HDF5 must be safe.
    #[expect(unsafe_code, reason = "Rust can't see who else calls HDF5")]
    pub unsafe fn new(hdf5: *const c_void, id: i64) -> Result<Self> {
        let io = Io::linked_to(hdf5)?;
        Ok(Self(io, io.quietly(|| File::borrow(io, id))?))
    }

    /// The compressors that it carries, by name.
    pub fn list(&self) -> Result<Vec<Identity>> {
        self.0.quietly(|| Ok(Store::of(&self.1)?.entries))
    }

    /// The bytes of one, checked against its hash.
    pub fn read(&self, identity: &Identity) -> Result<Vec<u8>> {
        self.0.quietly(|| Store::of(&self.1)?.read(identity))
    }

    /// Makes it carry each compressor that its datasets name, and returns those. With `replace`, an
    /// installed build takes the place of another.
    pub fn embed(&self, replace: bool) -> Result<Vec<Embedded>> {
        self.0.quietly(|| writing::embed(&self.1, replace))
    }
}
