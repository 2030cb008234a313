//! A filter of HDF5's registry, in its sandboxed version.

use std::sync::{Arc, OnceLock};

use h5zwasm::{Error, Registered, Result};

use super::{ChunkCodec, Coded, Take};
use crate::unknown_dataset::UnknownDataset;

pub struct RegisteredCodec {
    filter: Arc<Registered>,
    words: Vec<u32>,
    described_len: OnceLock<Option<usize>>,
}

impl RegisteredCodec {
    pub fn new(filter: Arc<Registered>, words: &[u32]) -> Self {
        Self { filter, words: words.into(), described_len: OnceLock::new() }
    }

    /// The bytes of a chunk, if the `cd_values` tell. The guest is asked once.
    fn described_len(&self) -> Result<Option<usize>> {
        if let Some(len) = self.described_len.get() {
            return Ok(*len);
        }
        self.filter.chunk_size(&self.words).inspect(|len| _ = self.described_len.set(*len))
    }
}

impl ChunkCodec for RegisteredCodec {
    fn id(&self) -> u16 {
        self.filter.id()
    }

    fn encode(&self, chunk: &[u8], take: Take) -> Result<()> {
        self.filter.encode(&self.words, chunk, |stream| take(Coded::Bytes(stream)))?
    }

    fn decode(&self, stored: &[u8], len: Option<usize>, take: Take) -> Result<()> {
        let len = if len.is_some() { len } else { self.described_len()? };
        self.filter.decode(&self.words, stored, len, |chunk| take(Coded::Bytes(chunk)))?
    }

    fn is_lossy(&self) -> Result<bool> {
        self.filter.is_lossy()
    }

    fn readable_len(&self, decoded: &Coded, dataset: UnknownDataset) -> Result<usize> {
        // HDF5 would take a length of zero for a failure, and know no cause.
        if decoded.byte_len() == 0 {
            let error = Error::corrupt("the chunk is damaged: it decodes to nothing");
            return Err(error.within(format_args!("`filter-{}`", self.id())));
        }
        Ok(dataset.readable_len(self.id()).max(self.described_len()?.unwrap_or(0)))
    }
}
