//! Registered filter 32001, Blosc 1: each chunk is one Blosc buffer.
//!
//! Blosc cuts a chunk into blocks, shuffles each by bytes or bits, and gives it to one of several
//! codecs. After the header comes the place of each block, and each part of a block has its stored
//! length in front. All are little-endian, of four bytes. A part at its full length is not
//! compressed.
//!
//! The parameters are two versions, the bytes of an element and of a chunk, the level, the shuffle
//! and the codec.

mod header;

use h5zwasm_blosc::Codec;
use h5zwasm_registered::{cut_short, damaged, prefixed, room, unless_longer, word};
use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};

use header::{BIT_SHUFFLE, BYTE_SHUFFLE, FORMAT, Header, MIN_PART_LEN, UNSPLIT, VERBATIM};

/// The revision of the native HDF5 filter, which is the first of the stored `cd_values`.
const FILTER_VERSION: u32 = 2;

struct Blosc;

/// The header for a chunk of `len` bytes, and the level.
fn plan(cd_values: &[u32], len: usize) -> Result<(Header, u32)> {
    let level = *cd_values.get(4).unwrap_or(&5);
    if level > 9 {
        return Err(Error::bad_option("the level must be from 0 to 9"));
    }
    let shuffle = [0, BYTE_SHUFFLE, BIT_SHUFFLE].get(*cd_values.get(5).unwrap_or(&1) as usize);
    let flags =
        *shuffle.ok_or(Error::bad_option("the shuffle must be 0 (none), 1 (bytes) or 2 (bits)"))?;
    let codec = Codec::REQUESTED.get(word(cd_values, 6) as usize);
    let codec = *codec.ok_or(Error::bad_option("the codec must be from 0 to 5"))?;
    let size = usize::from(u8::try_from(word(cd_values, 2)).unwrap_or(1).max(1));

    // These lengths are the native library's, so that the ratios are alike.
    let kib = [8, 16, 32, 64, 128, 128, 256, 256, 256, 256 << u8::from(codec.is_thorough())];
    let block_len = (kib[level as usize] << 10) << u8::from(codec.is_thorough());
    let mut header = Header { flags, codec, size, len, block_len };
    if codec != Codec::Zstd && header.parts(block_len) == size {
        header.block_len = (block_len.min(256 << 10) * size).clamp(64 << 10, 1 << 20);
    }
    header.block_len = (header.block_len.min(len) / size * size).max(1);
    if codec == Codec::Zstd || header.parts(header.block_len) == 1 {
        header.flags |= UNSPLIT;
    }
    Ok((header, level))
}

/// A Blosc buffer of compressed blocks, whose header is still to be written.
fn compress(header: Header, level: u32, data: &[u8]) -> Result<Vec<u8>> {
    let blocks = data.chunks(header.block_len);
    let (mut stream, mut shuffled) = (room(data.len() as u64 * 65 / 64)?.0, Vec::new());
    stream.resize(Header::LEN + 4 * blocks.len(), 0);
    for (index, mut block) in blocks.enumerate() {
        let place = stream.len().to_le_bytes();
        stream[Header::LEN + 4 * index..][..4].copy_from_slice(&place);
        if header.shuffles(block.len()) {
            shuffled.clear();
            header.shuffle(block, &mut shuffled);
            block = &shuffled;
        }
        for part in block.chunks(block.len() / header.parts(block.len())) {
            prefixed(&mut stream, usize::to_le_bytes, |stream| {
                unless_longer(part, stream, |stream| {
                    header.codec.compress_onto(part, level, stream)
                })
            })?;
        }
    }
    Ok(stream)
}

/// Appends the `len` bytes of the block that `stream` starts with, still shuffled.
fn read_block(header: Header, mut stream: &[u8], len: usize, out: &mut Vec<u8>) -> Result<()> {
    let parts = header.parts(len);
    if !len.is_multiple_of(parts) {
        return Err(damaged("a block has no whole elements"));
    }
    for _ in 0..parts {
        let (stored_len, rest) = stream.split_first_chunk().ok_or_else(cut_short)?;
        let part;
        (part, stream) =
            rest.split_at_checked(usize::from_le_bytes(*stored_len)).ok_or_else(cut_short)?;
        if part.len() == len / parts {
            out.extend_from_slice(part);
        } else {
            header.codec.decompress_onto(part, len / parts, out)?;
        }
    }
    Ok(())
}

impl RegisteredFilter for Blosc {
    const ID: u16 = 32001;
    const NAME: &str = "blosc";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "Blosc 1, with BloscLZ, LZ4, LZ4HC, Snappy, zlib or Zstandard";

    fn set_local(mut cd_values: Vec<u32>, chunk: &Chunk) -> Result<Vec<u32>> {
        let (size, len) = (u8::try_from(chunk.base_size).unwrap_or(1), chunk.layout.byte_len());
        let known = [FILTER_VERSION, FORMAT.into(), size.into(), len as u32];
        cd_values.splice(..cd_values.len().min(known.len()), known);
        plan(&cd_values, len).map(|_| cd_values)
    }

    fn chunk_size(cd_values: &[u32]) -> Option<u64> {
        Some(word(cd_values, 3).into()).filter(|size| *size > 0)
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let (mut header, level) = plan(cd_values, data.len())?;
        let is_worth_it = level > 0 && data.len() >= MIN_PART_LEN;
        let compressed = is_worth_it.then(|| compress(header, level, &data)).transpose()?;
        let mut stream =
            compressed.filter(|stream| stream.len() < data.len()).unwrap_or_else(|| {
                header.flags |= VERBATIM;
                [&[0; Header::LEN][..], &data].concat()
            });
        header.write(&mut stream);
        Ok(stream)
    }

    fn decode(_: &[u32], mut stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        let header = Header::read(&stream)?;
        if header.flags & VERBATIM != 0 {
            if stream.len() - Header::LEN != header.len {
                return Err(damaged("it has another length than its header says"));
            }
            stream.drain(..Header::LEN);
            return Ok(stream);
        }
        let ((mut chunk, len), mut shuffled) = (room(header.len as u64)?, Vec::new());
        let mut places = stream[Header::LEN..].as_chunks().0.iter();
        while chunk.len() < len {
            let block = places.next().and_then(|place| stream.get(usize::from_le_bytes(*place)..));
            let (block, wanted) =
                (block.ok_or_else(cut_short)?, header.block_len.min(len - chunk.len()));
            if header.shuffles(wanted) {
                shuffled.clear();
                shuffled.reserve(wanted + 1024);
                read_block(header, block, wanted, &mut shuffled)?;
                header.unshuffle(&shuffled, &mut chunk);
            } else {
                read_block(header, block, wanted, &mut chunk)?;
            }
        }
        Ok(chunk)
    }
}

h5zwasm_sdk::export_filter!(Blosc);
