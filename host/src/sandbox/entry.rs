//! A file of compiled code.
//!
//! It is named after all that went into it: the component, wasmtime's version and settings, and the
//! CPU's features. It ends with a checksum, which also ties it to that name.

use std::fs::File;
use std::hash::{Hash, Hasher};
use std::io::Read;
use std::path::Path;

use h5zwasm_format::wire::{CHECKSUM_LEN, crc32c};
use h5zwasm_format::{Error, Result};
use h5zwasm_platform::files::open_regular;
use h5zwasm_platform::without_fork;
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

pub const SUFFIX: &str = ".h5zwasm-code";
const MAX_BYTES: u64 = 512 << 20;

pub struct Entry {
    pub name: String,
}

impl Entry {
    /// The entry for what an engine makes of the component with this hash.
    pub fn new(engine: &Engine, hash: &str) -> Self {
        struct Feed(Sha256);
        impl Hasher for Feed {
            fn write(&mut self, bytes: &[u8]) {
                self.0.update(bytes);
            }
            fn finish(&self) -> u64 {
                self.0.clone().finalize().iter().fold(0, |word, &byte| word << 8 | u64::from(byte))
            }
        }
        let mut feed = Feed(Sha256::new());
        engine.precompile_compatibility_hash().hash(&mut feed);
        Self { name: format!("{hash}-{:016x}{SUFFIX}", feed.finish()) }
    }

    /// The bytes of its file.
    pub fn sealed(&self, code: &[u8]) -> Vec<u8> {
        [code, &self.checksum(code)].concat()
    }

    /// Its code, if a folder has that undamaged. It is copied, not mapped, so that losing the file
    /// later does no harm.
    pub fn read(&self, folder: &Path, is_safe: impl Fn(&File) -> bool) -> Option<Vec<u8>> {
        let (mut file, metadata) = open_regular(&folder.join(&self.name)).ok()?;
        if !is_safe(&file) || metadata.len() > MAX_BYTES {
            return None;
        }
        let mut code = Vec::new();
        file.read_to_end(&mut code).ok()?;
        let stored = code.split_off(code.len().checked_sub(CHECKSUM_LEN)?);
        (stored == self.checksum(&code)).then_some(code)
    }

    fn checksum(&self, code: &[u8]) -> [u8; CHECKSUM_LEN] {
        crc32c(&[self.name.as_bytes(), code]).to_le_bytes()
    }
}

/// Makes code ready to run. It fails if that is for other settings, or needs more than this CPU has.
///
/// # Safety
///
/// The bytes must be what wasmtime's compiler has made. They run with all the process's rights.
#[expect(unsafe_code, reason = "wasmtime can't check machine code")]
pub unsafe fn load(engine: &Engine, code: &[u8]) -> Result<Component> {
    // SAFETY: the caller promises this.
    let component = without_fork(|| unsafe { Component::deserialize(engine, code) });
    component.map_err(|error| Error::unavailable(super::explain(&error)))
}
