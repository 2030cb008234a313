//! One entry of a dataset's list of filters.

use std::ffi::c_uint;
use std::fmt;

use h5zwasm::Result;
use h5zwasm_format::cd_values::check_count;

const H5Z_FLAG_OPTIONAL: c_uint = 1;

/// One of a dataset's filters. It prints as its number and name.
#[derive(Clone)]
pub struct Filter {
    pub id: u16,
    /// As the file has it.
    pub name: String,
    pub(super) flags: c_uint,
    /// Its `cd_values`, or the first of them if there are more than HDF5 will hand over.
    pub words: Vec<u32>,
    pub(super) word_count: usize,
}

impl Filter {
    pub const DEFLATE: u16 = 1;
    pub const SHUFFLE: u16 = 2;
    pub const FLETCHER32: u16 = 3;
    pub const SZIP: u16 = 4;
    pub const NBIT: u16 = 5;
    pub const SCALEOFFSET: u16 = 6;
    /// HDF5 keeps the ids below this for its own filters.
    pub const FIRST_PLUGIN_ID: u16 = 256;
    /// The bytes that fletcher32 adds to a chunk.
    pub const FLETCHER32_LEN: usize = 4;

    /// An optional filter for a new dataset.
    pub fn new(id: u16, words: impl Into<Vec<u32>>) -> Self {
        let (name, words) = (String::new(), words.into());
        Self { id, name, flags: H5Z_FLAG_OPTIONAL, word_count: words.len(), words }
    }

    /// Its `cd_values`, unless some are missing.
    pub fn all_words(&self) -> Result<&[u32]> {
        check_count(self.word_count).map(|()| &self.words[..])
    }

    /// Whether HDF5 stores a chunk without this filter if it fails on that chunk.
    pub fn is_optional(&self) -> bool {
        self.flags & H5Z_FLAG_OPTIONAL != 0
    }

    /// Its id, and the flags that make it optional.
    pub fn optional(&self) -> (u16, c_uint) {
        (self.id, self.flags | H5Z_FLAG_OPTIONAL)
    }

    /// The flags that make it mandatory.
    pub(super) fn mandatory_flags(&self) -> c_uint {
        self.flags & !H5Z_FLAG_OPTIONAL
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { "which has no name" } else { &self.name };
        write!(f, "filter {} ({name})", self.id)
    }
}
