//! Registered filter 32008, Bitshuffle: each block's bit planes, as they are or compressed in
//! [`Blocks`].
//!
//! Every block has a multiple of eight elements, and those that are left over follow unchanged. The
//! `cd_values` of a request are the elements in a block, the codec and its level. The stored ones
//! have Bitshuffle's version and the size of an element in front of those.

use h5zwasm_liblz4 as lz4;
use h5zwasm_libzstd as zstd;
use h5zwasm_registered::{Blocks, cut_short, damaged, padded, room, word};
use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};
use h5zwasm_transpose::bits::{append_elements, append_planes};

/// The major and minor version of Bitshuffle that the stored `cd_values` name.
const VERSION: [u32; 2] = [0, 4];
// The codecs' numbers in the `cd_values`, as the native filter defines them.
const NO_CODEC: u32 = 0;
const LZ4: u32 = 2;
const ZSTD: u32 = 3;

struct Bitshuffle;

/// How a chunk is cut, in bytes.
#[derive(Clone, Copy)]
struct Cut {
    size: usize,
    block_len: usize,
}

impl Cut {
    /// For blocks of `count` elements, or with 0 of the default length.
    fn new(cd_values: &[u32], count: usize) -> Result<Self> {
        let size = word(cd_values, 2) as usize;
        if !(1..1 << 28).contains(&size) {
            return Err(Error::bad_option("the parameters lack the size of an element"));
        }
        // The native library's default: 8 KiB, and at least 128 elements. Without a codec, nothing
        // stores the length that was used, so this must not change.
        let count = if count == 0 { (8192 / size / 8 * 8).max(128) } else { count };
        match count.checked_mul(size) {
            Some(block_len) if count.is_multiple_of(8) => Ok(Self { size, block_len }),
            _ => Err(Error::bad_option(format_args!(
                "a block can't have {count} elements; take a multiple of 8, within 4 GiB"
            ))),
        }
    }

    fn of(cd_values: &[u32]) -> Result<Self> {
        Self::new(cd_values, word(cd_values, 3) as usize)
    }

    /// How many of a chunk's bytes lie in blocks.
    fn covered(self, len: usize) -> Result<usize> {
        if !len.is_multiple_of(self.size) {
            let size = self.size;
            return Err(Error::unsupported(format_args!(
                "{len} bytes are no whole elements of {size}"
            )));
        }
        Ok(len - len % (8 * self.size))
    }

    fn uncompressed(self, data: &[u8], transpose: impl Fn(&[u8], &mut Vec<u8>)) -> Result<Vec<u8>> {
        let (blocks, rest) = data.split_at(self.covered(data.len())?);
        let mut out = Vec::with_capacity(data.len());
        blocks.chunks(self.block_len).for_each(|block| transpose(block, &mut out));
        out.extend_from_slice(rest);
        Ok(out)
    }

    fn unshuffle(self, planes: &[u8], out: &mut Vec<u8>) {
        append_elements(self.size, planes.len() / self.size, planes, out);
    }
}

impl RegisteredFilter for Bitshuffle {
    const ID: u16 = 32008;
    const NAME: &str = "bitshuffle; see https://github.com/kiyo-masui/bitshuffle";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "Bitshuffle, alone or with LZ4 or Zstandard";

    fn set_local(cd_values: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
        let request = match &cd_values[..] {
            // This could be a stored list too, but only of an old version with no options.
            request @ [_, NO_CODEC | LZ4 | ZSTD, _] => request,
            [0, _, 1..=u32::MAX, request @ ..] => request,
            [_, codec, ..] if ![NO_CODEC, LZ4, ZSTD].contains(codec) => {
                return Err(Error::bad_option(
                    "the codec must be 0 (none), 2 (LZ4) or 3 (Zstandard)",
                ));
            }
            request => request,
        };
        let stored = [&VERSION[..], &[chunk.layout.element.size() as u32], request].concat();
        Cut::of(&stored).map(|_| stored)
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let (cut, codec) = (Cut::of(cd_values)?, word(cd_values, 4));
        // Copies of datasets hold other numbers there, which the native filter takes for no codec.
        if !matches!(codec, LZ4 | ZSTD) {
            return cut.uncompressed(&data, |block, out| append_planes(cut.size, block, out));
        }
        let level = zstd::Settings::level(word(cd_values, 5).cast_signed());
        let (blocks, rest) = data.split_at(cut.covered(data.len())?);
        let (mut stream, mut planes) = (Blocks::start(data.len(), cut.block_len), Vec::new());
        for block in blocks.chunks(cut.block_len) {
            planes.clear();
            append_planes(cut.size, block, &mut planes);
            Blocks::put(&mut stream, |stream| {
                if codec == ZSTD {
                    return zstd::compress_onto(&planes, level, stream).map_err(Error::failed);
                }
                lz4::compress_onto(&planes, 1, stream);
                Ok(())
            })?;
        }
        stream.extend_from_slice(rest);
        Ok(padded(stream, data.len(), &[0]))
    }

    fn decode(cd_values: &[u32], stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        let (cut, codec) = (Cut::of(cd_values)?, word(cd_values, 4));
        if !matches!(codec, LZ4 | ZSTD) {
            return cut.uncompressed(&stream, |planes, out| cut.unshuffle(planes, out));
        }
        let mut blocks = Blocks::open(&stream)?;
        let (mut chunk, len) = room(blocks.len)?;
        let cut = Cut::new(cd_values, blocks.block_len / cut.size).map_err(damaged)?;
        let (covered, mut planes) = (cut.covered(len).map_err(damaged)?, Vec::new());
        while chunk.len() < covered {
            let (block, wanted) = (blocks.next_block()?, cut.block_len.min(covered - chunk.len()));
            planes.clear();
            match codec {
                LZ4 => lz4::decompress_onto(block, wanted, &mut planes).ok_or("a block is not LZ4"),
                _ => zstd::decompress_onto(block, wanted, &mut planes),
            }
            .map_err(damaged)?;
            if planes.len() != wanted {
                return Err(damaged("a block has the wrong length"));
            }
            cut.unshuffle(&planes, &mut chunk);
        }
        chunk.extend_from_slice(blocks.rest.get(..len - covered).ok_or_else(cut_short)?);
        Ok(chunk)
    }
}

h5zwasm_sdk::export_filter!(Bitshuffle);
