//! Registered filter 32004, LZ4: LZ4 blocks in [`Blocks`].
//!
//! A block that is stored at its full length is not compressed. The parameter is the length of a
//! block.

use h5zwasm_liblz4::{compress_onto, decompress_onto};
use h5zwasm_registered::{Blocks, damaged, room, unless_longer, word};
use h5zwasm_sdk::{RegisteredFilter, Result};

/// The native filter's default length of a block, 1 GiB, with which nearly any chunk is one block.
const DEFAULT_BLOCK_LEN: usize = 1 << 30;

struct Lz4;

fn stream_for(data: &[u8], block_len: usize, compressed: bool) -> Result<Vec<u8>> {
    let mut stream = Blocks::start(data.len(), block_len);
    for block in data.chunks(block_len) {
        Blocks::put(&mut stream, |stream| {
            unless_longer(block, stream, |stream| {
                match compressed {
                    true => compress_onto(block, 1, stream),
                    false => stream.extend_from_slice(block),
                }
                Ok(())
            })
        })?;
    }
    Ok(stream)
}

impl RegisteredFilter for Lz4 {
    const ID: u16 = 32004;
    const NAME: &str = "HDF5 lz4 filter; see \
        https://github.com/HDFGroup/hdf5_plugins/blob/master/docs/RegisteredFilterPlugins.md";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const SUMMARY: &str = "LZ4";

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        let asked = Some(word(cd_values, 0) as usize).filter(|len| *len > 0);
        let block_len = asked.unwrap_or(DEFAULT_BLOCK_LEN).min(data.len()).max(1);
        match stream_for(&data, block_len, true)? {
            // A stream must not have its chunk's length: see `h5zwasm_registered::padded`.
            stream if stream.len() == data.len() => stream_for(&data, block_len, false),
            stream => Ok(stream),
        }
    }

    fn decode(_: &[u32], stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        let mut blocks = Blocks::open(&stream)?;
        let (mut chunk, len) = room(blocks.len)?;
        while chunk.len() < len {
            let (block, wanted) = (blocks.next_block()?, blocks.block_len.min(len - chunk.len()));
            if block.len() == wanted {
                chunk.extend_from_slice(block);
            } else {
                decompress_onto(block, wanted, &mut chunk)
                    .ok_or_else(|| damaged("a block is not LZ4"))?;
            }
        }
        Ok(chunk)
    }
}

h5zwasm_sdk::export_filter!(Lz4);
