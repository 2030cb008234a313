//! The stream that the host makes of the output of a numcodecs-wasm codec.

use crate::wire::{Reader, put_layout, put_string};
use crate::{Error, Layout, Result};

/// The number of this stream's format. It is far from those that compressors choose, so that
/// neither kind takes the other's streams for its own.
pub const FORMAT: u32 = 1_000_001;

/// A codec's output, with all that it needs to decode that.
pub struct Stream<'a> {
    /// The id that the codec gives itself.
    pub codec: &'a str,
    /// Its configuration, as JSON.
    pub config: &'a str,
    /// The type and shape of the array that it has returned.
    pub layout: Layout,
    /// That array, little-endian.
    pub data: &'a [u8],
}

impl<'a> Stream<'a> {
    /// The stored form.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_string(&mut bytes, self.codec.as_bytes());
        put_string(&mut bytes, self.config.as_bytes());
        put_layout(&mut bytes, &self.layout, None);
        bytes.extend_from_slice(self.data);
        bytes
    }

    /// Reads the stored form.
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader::new(bytes);
        let mut text = || str::from_utf8(reader.string()?).map_err(Error::corrupt);
        let (codec, config) = (text()?, text()?);
        let (layout, data) = (reader.layout(None)?, reader.rest());
        if data.len() != layout.byte_len() {
            return Err(Error::corrupt("the stream has another length than its array"));
        }
        Ok(Self { codec, config, layout, data })
    }
}
