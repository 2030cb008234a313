//! The codecs inside the buffers of Blosc 1 and 2.

use h5zwasm_liblz4 as lz4;
use h5zwasm_liblzf::BloscLz;
use h5zwasm_libzlib as zlib;
use h5zwasm_libzstd as zstd;
use h5zwasm_registered::damaged;
use h5zwasm_sdk::{Error, Result};

/// What compresses each part of a block.
#[derive(Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "the codecs have their usual names")]
pub enum Codec {
    BloscLz,
    Lz4,
    Lz4Hc,
    Snappy,
    Zlib,
    Zstd,
}

impl Codec {
    /// The codecs by their number in the `cd_values`.
    pub const REQUESTED: [Self; 6] =
        [Self::BloscLz, Self::Lz4, Self::Lz4Hc, Self::Snappy, Self::Zlib, Self::Zstd];
    /// The codecs by their number in a Blosc buffer's header, where LZ4HC counts as LZ4.
    pub const STORED: [Self; 5] = [Self::BloscLz, Self::Lz4, Self::Snappy, Self::Zlib, Self::Zstd];

    /// Its index in [`Self::STORED`].
    pub fn stored_number(self) -> u8 {
        self as u8 - u8::from(self as u8 >= Self::Lz4Hc as u8)
    }

    /// Whether the codec searches hard enough to gain from longer blocks.
    pub fn is_thorough(self) -> bool {
        matches!(self, Self::Lz4Hc | Self::Zlib | Self::Zstd)
    }

    /// Appends the compressed `data`. `level` is Blosc's, from 1 to 9, and is mapped to the
    /// codec's.
    pub fn compress_onto(self, data: &[u8], level: u32, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::BloscLz => BloscLz::compress_onto(data, out),
            Self::Lz4 => lz4::compress_onto(data, 1, out),
            Self::Lz4Hc => lz4::compress_onto(data, 2.max(1 << (level - 1)), out),
            Self::Snappy => {
                let start = out.len();
                out.resize(start + snap::raw::max_compress_len(data.len()), 0);
                let len = snap::raw::Encoder::new().compress(data, &mut out[start..]);
                out.truncate(start + len.map_err(Error::failed)?);
            }
            Self::Zlib => zlib::compress_onto(data, level, out),
            Self::Zstd => {
                let level = if level == 9 { 22 } else { 2 * level.cast_signed() - 1 };
                zstd::compress_onto(data, zstd::Settings::level(level), out)
                    .map_err(Error::failed)?;
            }
        }
        Ok(())
    }

    /// Appends the decompressed `stream`, which must make exactly `len` bytes.
    pub fn decompress_onto(self, stream: &[u8], len: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        let is_whole = match self {
            Self::BloscLz => BloscLz::decompress_onto(stream, len, out) == Some(true),
            Self::Lz4 | Self::Lz4Hc => lz4::decompress_onto(stream, len, out).is_some(),
            Self::Snappy => {
                out.resize(start + len, 0);
                snap::raw::Decoder::new().decompress(stream, &mut out[start..]) == Ok(len)
            }
            Self::Zlib => zlib::decompress_onto(stream, len, out).map_err(damaged)?,
            Self::Zstd => {
                zstd::decompress_onto(stream, len, out).map(|()| true).map_err(damaged)?
            }
        };
        if is_whole && out.len() - start == len {
            Ok(())
        } else {
            Err(damaged("a block can't be decoded"))
        }
    }
}
