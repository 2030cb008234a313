//! Sandboxed versions of filters that have an id of their own in HDF5's registry.

use crate::{Layout, Result};

/// A dataset's chunks, as a filter learns of them at creation.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// The type of the elements, and the shape.
    pub layout: Layout,
    /// Whether numbers will arrive big-endian.
    pub big_endian: bool,
    /// The bytes of one item if the element is an array, and otherwise of the element.
    pub base_size: usize,
}

/// One filter's own `cd_values` and chunk format, byte for byte. Name the type in
/// [`export_filter!`](crate::export_filter).
pub trait RegisteredFilter {
    /// The id in the registry. The component's file is `filter-ID.wasm`.
    const ID: u16;
    /// HDF5 stores this in each dataset, so use the native filter's.
    const NAME: &str;
    /// The version of this implementation.
    const VERSION: &str;
    /// A line for `h5zwasm list`.
    const SUMMARY: &str;
    /// Whether some `cd_values` make `decode` return other values.
    const LOSSY: bool = false;

    /// The `cd_values` to store for a new dataset. It may be given its own earlier result.
    fn set_local(cd_values: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
        let _ = chunk;
        Ok(cd_values)
    }

    /// The bytes of a chunk, if the stored `cd_values` tell.
    fn chunk_size(cd_values: &[u32]) -> Option<u64> {
        let _ = cd_values;
        None
    }

    /// Returns a valid stream even for data that doesn't shrink, and if the format allows, one of
    /// another length than `data`.
    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>>;

    /// No checksum has vouched for `stream`. `size` is the likely length of the result.
    fn decode(cd_values: &[u32], stream: Vec<u8>, size: Option<usize>) -> Result<Vec<u8>>;
}

/// Makes a [`RegisteredFilter`] the one that this crate's component exports.
#[macro_export]
macro_rules! export_filter {
    ($filter:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::glue::Adapter<$filter>;
            $crate::wit::filter_bindings::export_registered!(
                Exported with_types_in $crate::wit::filter_bindings
            );
        };
        // Without this, a native build would call the filter dead code.
        const _: u16 = <$filter as $crate::RegisteredFilter>::ID;
    };
}
