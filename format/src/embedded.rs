//! Embedded compressors: where a data file keeps them, and under which names.

use std::ffi::CStr;
use std::fmt;

use sha2::{Digest, Sha256};

use crate::spec::is_name;
use crate::{Error, Result};

/// The name of the group that holds them, in the root group.
pub const GROUP: &CStr = c"_h5zwasm";

const MAX_BYTES: u64 = 16 << 20;

/// One build of a compressor. It prints as the name of the dataset that holds it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Identity {
    /// The name in specs, which can't lead out of a folder.
    pub name: String,
    /// The result of [`hash_of`] for its `.wasm` file.
    pub hash: String,
}

impl Identity {
    /// The compressor that a dataset of this name holds, if it is such a name.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, hash) = text.split_once('.')?;
        let is_hash = hash.len() == 64 && hash.bytes().all(|it| b"0123456789abcdef".contains(&it));
        (is_name(name) && is_hash).then(|| Self { name: name.into(), hash: hash.into() })
    }

    /// Refuses bytes that don't have this build's hash.
    pub fn check(&self, wasm: &[u8]) -> Result<()> {
        if hash_of(wasm) == self.hash {
            return Ok(());
        }
        Err(Error::corrupt("it is damaged: its SHA-256 is wrong"))
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.name, self.hash)
    }
}

/// The SHA-256 of a `.wasm` file, as `sha256sum` prints it.
pub fn hash_of(wasm: &[u8]) -> String {
    format!("{:x}", Sha256::digest(wasm))
}

/// Refuses a compressor of `len` bytes if that is too large for a file to carry.
pub fn check_size(len: u64) -> Result<()> {
    if len <= MAX_BYTES {
        return Ok(());
    }
    Err(Error::unavailable(format_args!(
        "it has {len} bytes, and an embedded compressor may have {} MiB",
        MAX_BYTES >> 20
    )))
}
