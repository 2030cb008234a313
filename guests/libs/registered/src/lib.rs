//! What the sandboxed filters share: errors, guarded allocation, and a container of blocks.
//!
//! A sandboxed filter is our WebAssembly implementation of a registered filter, one that has an id
//! from HDF5's registry. It reads and writes the native filter's format. See `docs/registered.md`.

mod rounding;

use std::fmt::Display;

use h5zwasm_sdk::{Error, Result};

/// The most bytes that a chunk may decode to. With [`SPARE`], it stays below the 2 GiB that Rust
/// allows one allocation in 32-bit WebAssembly.
const MAX_LEN: u64 = 0x7f00_0000;
/// The most that any of the decoders reserves beyond its output, so that none has to move the
/// buffer. Zstandard's takes the most, 257 KiB.
const SPARE: usize = 260 << 10;

/// The error for a chunk that no encoder has written.
pub fn damaged(cause: impl Display) -> Error {
    Error::corrupt(format_args!("the chunk is damaged: {cause}"))
}

/// The error for a chunk that ends too soon.
pub fn cut_short() -> Error {
    damaged("it is cut short")
}

/// The parameter at `index` of the `cd_values`, or 0 if there are fewer.
pub fn word(cd_values: &[u32], index: usize) -> u32 {
    cd_values.get(index).copied().unwrap_or(0)
}

/// An empty buffer with room for `len` bytes, and that length as a `usize`. A damaged chunk may
/// claim any length, so one that is too large is an error and no trap.
pub fn room(len: u64) -> Result<(Vec<u8>, usize)> {
    let mut buffer = Vec::new();
    if len > MAX_LEN || buffer.try_reserve_exact(len as usize + SPARE).is_err() {
        return Err(Error::corrupt(format_args!(
            "the chunk is damaged, or too large for the sandbox: it claims {len} bytes"
        )));
    }
    Ok((buffer, len as usize))
}

/// Decodes a stream that doesn't state its length, with ever larger buffers. `attempt` gets a
/// limit, and tells whether that was enough.
pub fn with_growing_room(
    guess: usize,
    mut attempt: impl FnMut(usize, &mut Vec<u8>) -> Result<bool>,
) -> Result<Vec<u8>> {
    let mut wanted = guess.max(64) as u64;
    loop {
        let (mut chunk, len) = room(wanted)?;
        if attempt(len, &mut chunk)? {
            return Ok(chunk);
        }
        wanted = if wanted < MAX_LEN { MAX_LEN.min(4 * wanted) } else { wanted + 1 };
    }
}

/// The container of the lz4 and bitshuffle filters. All its numbers are big-endian: the chunk's
/// length in 8 bytes, that of a block in 4, and before each block its stored length in 4.
pub struct Blocks<'a> {
    /// The length of the decoded chunk, in bytes.
    pub len: u64,
    /// The decoded length of a whole block, in bytes.
    pub block_len: usize,
    /// What has not been read yet.
    pub rest: &'a [u8],
}

impl<'a> Blocks<'a> {
    /// Reads the header.
    pub fn open(stream: &'a [u8]) -> Result<Self> {
        let (len, rest) = stream.split_first_chunk().ok_or_else(cut_short)?;
        let (block_len, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
        Ok(Self {
            len: u64::from_be_bytes(*len),
            block_len: usize::from_be_bytes(*block_len),
            rest,
        })
    }

    /// The stored bytes of the next block.
    pub fn next_block(&mut self) -> Result<&'a [u8]> {
        let (len, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        let block;
        (block, self.rest) =
            rest.split_at_checked(usize::from_be_bytes(*len)).ok_or_else(cut_short)?;
        Ok(block)
    }

    /// A stream that has only its header so far.
    pub fn start(len: usize, block_len: usize) -> Vec<u8> {
        let mut stream = Vec::with_capacity(len + len / 64 + SPARE);
        stream.extend((len as u64).to_be_bytes());
        stream.extend(block_len.to_be_bytes());
        stream
    }

    /// Appends the block that `write` appends.
    pub fn put(stream: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        prefixed(stream, usize::to_be_bytes, write)
    }
}

/// Appends what `write` appends, behind four bytes that hold its length.
pub fn prefixed(
    stream: &mut Vec<u8>,
    prefix: impl FnOnce(usize) -> [u8; 4],
    write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    stream.extend([0; 4]);
    let start = stream.len();
    write(stream)?;
    let prefix = prefix(stream.len() - start);
    stream[start - 4..start].copy_from_slice(&prefix);
    Ok(())
}

/// Appends what `compress` appends if that is shorter than `data`, and otherwise `data`.
pub fn unless_longer(
    data: &[u8],
    stream: &mut Vec<u8>,
    compress: impl FnOnce(&mut Vec<u8>) -> Result<()>,
) -> Result<()> {
    let start = stream.len();
    compress(stream)?;
    if stream.len() - start >= data.len() {
        stream.truncate(start);
        stream.extend_from_slice(data);
    }
    Ok(())
}

/// Keeps a stream from having the length of its chunk, with bytes that its readers pass over.
///
/// HDF5 can keep the old record of skipped filters when a chunk replaces one of the same length. So
/// a filtered chunk should never be as long as an unfiltered one.
pub fn padded(mut stream: Vec<u8>, chunk_len: usize, padding: &[u8]) -> Vec<u8> {
    if stream.len() == chunk_len {
        stream.extend_from_slice(padding);
    }
    stream
}
