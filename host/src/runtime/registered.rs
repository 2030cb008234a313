//! A filter of HDF5's registry, served by its sandboxed version.

use std::sync::{Arc, Mutex};

use h5zwasm_format::{Error, ErrorKind, Layout, Result};

use crate::base::{Direction, lock};
use crate::runtime::Runtime;
use crate::sandbox::SandboxedFilter;

/// One filter id. Its sandboxed filter is loaded when it is needed, and looked for again after a
/// failure.
pub struct Registered {
    runtime: Runtime,
    id: u16,
    /// It has deadlines even if it is trusted, as no checksum vouches for its input.
    reader: Mutex<Option<Arc<SandboxedFilter>>>,
    writer: Mutex<Option<Arc<SandboxedFilter>>>,
}

impl Registered {
    /// Loads nothing yet.
    pub fn new(runtime: &Runtime, id: u16) -> Self {
        Self { runtime: runtime.clone(), id, reader: Mutex::default(), writer: Mutex::default() }
    }

    /// The ids for which there is a file, in order.
    pub fn installed(runtime: &Runtime) -> Vec<u16> {
        let names = runtime.environment.catalog.names();
        let mut ids: Vec<u16> =
            names.iter().filter_map(|name| SandboxedFilter::id_of(name)).collect();
        ids.sort_unstable();
        ids
    }

    /// The filter's id.
    pub fn id(&self) -> u16 {
        self.id
    }

    /// Whether there is a file for this id.
    pub fn is_installed(&self) -> bool {
        self.runtime.environment.catalog.find(&SandboxedFilter::name_of(self.id)).is_ok()
    }

    /// The name that HDF5 stores in a dataset.
    pub fn name(&self) -> Result<String> {
        self.with(Direction::Decode, |reader| Ok(reader.filter_name.clone()))
    }

    /// Whether some `cd_values` make it lossy.
    pub fn is_lossy(&self) -> Result<bool> {
        self.with(Direction::Decode, |reader| Ok(reader.is_lossy))
    }

    /// The `cd_values` to store for a new dataset. `base_size` is that of an array element's items.
    pub fn set_local(
        &self,
        words: &[u32],
        chunk: &Layout,
        big_endian: bool,
        base_size: Option<usize>,
    ) -> Result<Vec<u32>> {
        self.with(Direction::Encode, |writer| writer.set_local(words, chunk, big_endian, base_size))
    }

    /// The bytes of a chunk, if the `cd_values` tell and a guest could hold as many.
    pub fn chunk_size(&self, words: &[u32]) -> Result<Option<usize>> {
        let size = self.with(Direction::Decode, |reader| reader.chunk_size(words))?;
        Ok(size.and_then(|size| u32::try_from(size).ok()).map(|size| size as usize))
    }

    /// Shows `take` the stored form of `data`. What an untrusted sandboxed filter writes is read
    /// back first.
    pub fn encode<T>(
        &self,
        words: &[u32],
        data: &[u8],
        mut take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        self.with(Direction::Encode, |writer| {
            writer.encode(words, data, |stream| {
                let is_right =
                    |back: &[u8]| back.len() == data.len() && (writer.is_lossy || back == data);
                if writer.has_deadlines()
                    && !writer.decode(words, stream, Some(data.len()), is_right)?
                {
                    return Err(Error::failed("its output decodes to other data"));
                }
                Ok(take(stream))
            })?
        })
    }

    /// Shows `take` the decoded bytes. `size` is their likely length.
    pub fn decode<T>(
        &self,
        words: &[u32],
        stream: &[u8],
        size: Option<usize>,
        take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        self.with(Direction::Decode, |reader| reader.decode(words, stream, size, take))
    }

    fn with<T>(
        &self,
        direction: Direction,
        work: impl FnOnce(&SandboxedFilter) -> Result<T>,
    ) -> Result<T> {
        let reading = direction == Direction::Decode;
        let slot = if reading { &self.reader } else { &self.writer };
        let known = lock(slot).clone();
        let sandboxed = match known {
            Some(sandboxed) => sandboxed,
            None => {
                let loaded =
                    self.runtime.environment.loader().sandboxed_filter(self.id, reading)?;
                Arc::clone(lock(slot).insert(loaded))
            }
        };
        work(&sandboxed).map_err(|error| {
            if error.kind() != ErrorKind::Memory {
                *lock(slot) = None;
            }
            error.within(format_args!("`{}`", sandboxed.info.name))
        })
    }
}
