//! The runtime's compressors, as the crate of conventions asks about them.

use h5zwasm::{Array, Result, Runtime, Spec};
use h5zwasm_conventions::Compressors;

/// The installed compressors, with the chunks of one dataset.
pub struct CompressorsFor<'a> {
    /// Where they are looked for.
    pub runtime: &'a Runtime,
    /// One chunk.
    pub array: Array,
}

impl Compressors for CompressorsFor<'_> {
    fn is_lossy(&self, spec: &Spec) -> Result<bool> {
        let spec = self.runtime.complete(spec)?;
        let contents = self.runtime.contents_for(&spec, self.array.clone().into());
        self.runtime.pipeline(spec, contents).is_lossy()
    }

    fn declares(&self, compressor: &str, option: &str) -> bool {
        self.runtime.declares(compressor, option)
    }
}
