//! Packets: compressed arrays outside HDF5. A header holds the `cd_values` and a note, and one
//! frame follows it.

use crate::cd_values::{bytes_of, words_of};
use crate::wire::{Reader, crc32c, put_string, wrong_checksum};
use crate::{Error, Result};

const MAGIC: &[u8] = b"H5ZW";

/// The parts of a packet whose header is sound.
pub struct Packet<'a> {
    /// The `cd_values` that name the pipeline and describe the array.
    pub words: Vec<u32>,
    /// Text of the writer's choice. Python keeps the array's dtype and shape here.
    pub note: &'a [u8],
    /// The frame, which has not been checked.
    pub frame: &'a [u8],
}

impl<'a> Packet<'a> {
    /// The bytes that go before the frame.
    pub fn header(words: &[u32], note: &[u8]) -> Vec<u8> {
        let mut header = MAGIC.to_vec();
        put_string(&mut header, &bytes_of(words));
        put_string(&mut header, note);
        header.extend(crc32c(&[&header]).to_le_bytes());
        header
    }

    /// Splits untrusted bytes.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let body = bytes
            .strip_prefix(MAGIC)
            .ok_or_else(|| Error::corrupt("these bytes don't come from h5zwasm's encode"))?;
        let mut reader = Reader::new(body);
        let (words, note) = (words_of(reader.string()?), reader.string()?);
        let header = &bytes[..bytes.len() - reader.rest().len()];
        if reader.word()? != crc32c(&[header]) {
            return Err(wrong_checksum("the header"));
        }
        Ok(Self { words, note, frame: reader.rest() })
    }
}
