//! A dataset's filters alone, for the command, which moves stored chunks itself.

use h5zwasm::{Buffer, Direction, PoolHandle, Result};

use super::chunks::Chunks;
use super::filters::{EncodedChunk, StoredChunk};
use super::{Dataset, Region, call};
use crate::array::memory::Input;

/// Decodes and encodes the chunks of one dataset, on any thread.
pub struct Coder(Chunks);

impl Dataset {
    /// None if only HDF5 can handle this dataset's chunks.
    #[doc(hidden)]
    pub fn coder(&self) -> Result<Option<Coder>> {
        call(self.0.io(), || Ok(Chunks::of(&self.0)?.map(Coder)))
    }
}

impl Coder {
    /// Its share of the threads.
    pub fn pool_handle(&self, direction: Direction) -> PoolHandle {
        self.0.filters.pool_handle(direction)
    }

    /// How many chunks to have under way.
    pub fn window(&self, threads: usize) -> usize {
        self.0.window(threads)
    }

    /// The whole chunk, from its stored bytes and its mask.
    pub fn decode(&self, bytes: Buffer, skipped_filters: u32) -> Result<Buffer> {
        self.0.to_buffer(&StoredChunk { bytes, skipped_filters })
    }

    /// The bytes to store for a whole chunk. What lies beyond `extents` becomes the fill value.
    pub fn encode(&self, chunk: &[u8], extents: &[u64]) -> Result<Buffer> {
        let (Chunks { filters, shape, element_size, .. }, used) = (&self.0, Region::whole(extents));
        let encoded = match used.tiles(shape).next().filter(|_| used.shape() != *shape) {
            Some(tile) => {
                let values = Input::packed(chunk, shape, *element_size).part(&used);
                self.0.encode(None, &tile, &values)
            }
            None => filters.encode(chunk),
        };
        match encoded? {
            EncodedChunk { is_plain: true, failure: Some(error), .. } => Err(error),
            encoded => Ok(encoded.bytes),
        }
    }
}
