//! Blosc2's contiguous frame: a header with named metalayers, the buffers, their index and a trailer.
//!
//! The header and the trailer are MessagePack, in which each number has a tag and is big-endian. The
//! library always writes the same tags, so the fields have fixed places.

use h5zwasm_registered::{cut_short, damaged};
use h5zwasm_sdk::{Error, Result};

use crate::MAX_RANK;
use crate::boxes::Boxes;
use crate::buffer::{self, Settings};

const MAGIC: &[u8] = b"\x9e\xa8b2frame\0";
/// Where the metalayers start.
const METALAYERS: usize = 0x57;
/// The metalayer that describes an array, and its earlier name.
const ARRAY_NAMES: [&[u8]; 2] = [b"b2nd", b"caterva"];
/// A trailer with no metalayers and no fingerprint, up to the 17 zeros that end it.
const TRAILER: &[u8] = b"\x94\x01\x93\xcd\0\x06\xde\0\0\xdc\0\0\xce\0\0\0\x23\xd8";

// The tags of MessagePack.
const INT32: u8 = 0xd2;
const INT64: u8 = 0xd3;
const UINT64: u8 = 0xcf;
const BYTES32: u8 = 0xc6;
const TEXT32: u8 = 0xdb;
/// The low bits of these two are the length.
const SHORT_ARRAY: u8 = 0x90;
const SHORT_TEXT: u8 = 0xa0;

fn put(out: &mut Vec<u8>, tag: u8, number: usize) {
    let len = if matches!(tag, INT64 | UINT64) { 8 } else { 4 };
    out.push(tag);
    out.extend(&(number as u64).to_be_bytes()[8 - len..]);
}

/// The number with its tag that `bytes` starts with, which moves on.
fn take(bytes: &mut &[u8]) -> Result<usize> {
    let len = match bytes.split_off_first() {
        Some(&(INT64 | UINT64)) => 8,
        Some(&(INT32 | BYTES32)) => 4,
        _ => return Err(damaged("its frame has no number where one belongs")),
    };
    let number = bytes.split_off(..len).ok_or_else(cut_short)?;
    number.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)).try_into().map_err(damaged)
}

/// The frame around one buffer. It has another length than the chunk's, as HDF5 needs.
pub fn write(
    settings: Settings,
    boxes: Option<&Boxes>,
    buffer: &[u8],
    chunk_len: usize,
) -> Vec<u8> {
    let mut layers = b"\x93\xcd\0\x07\xde\0\0\xdc\0\0".to_vec();
    if let Some(boxes) = boxes {
        let array = array_metalayer(boxes);
        layers = b"\x93\xcd\0\x11\xde\0\x01\xa4b2nd\xd2\0\0\0\x6b\xdc\0\x01".into();
        put(&mut layers, BYTES32, array.len());
        layers.extend(array);
    }
    let plain = Settings { level: 0, size: 8, ..settings };
    let mut index = buffer::compress(plain, 8, &[0; 8]).expect("no codec runs");
    let [len, block_len, stored_len] = buffer::lengths(buffer).expect("it is whole");
    let header_len = METALAYERS + layers.len();
    let mut frame_len = header_len + stored_len + index.len() + TRAILER.len() + 17;
    if frame_len == chunk_len {
        // Nothing looks between the index and the trailer.
        index.push(0);
        frame_len += 1;
    }

    let mut frame = Vec::with_capacity(frame_len);
    frame.extend(MAGIC);
    put(&mut frame, INT32, header_len);
    put(&mut frame, UINT64, frame_len);
    // Format 2 with offsets of 64 bits, in one piece, the codec, and the library's rule for splitting.
    frame.extend([SHORT_TEXT | 4, 0x12, 0, (settings.level as u8) << 4 | settings.codec as u8, 3]);
    [len, stored_len].into_iter().for_each(|number| put(&mut frame, INT64, number));
    [settings.size, block_len, len].into_iter().for_each(|number| put(&mut frame, INT32, number));
    // The threads to write and to read with, no metalayers in the trailer, and six transforms.
    frame.extend(b"\xd1\0\0\xd1\0\x01\xc2\xd8\x06");
    for part in [&settings.pipeline(), &*layers, buffer, &index, TRAILER, &[0; 17]] {
        frame.extend_from_slice(part);
    }
    frame
}

fn array_metalayer(Boxes { shape, sides, size }: &Boxes) -> Vec<u8> {
    let mut layer = vec![SHORT_ARRAY | 7, 0, shape.len() as u8];
    // The whole array, the part of it in each buffer, and a box.
    for (tag, extents) in [(INT64, shape), (INT32, shape), (INT32, sides)] {
        layer.push(SHORT_ARRAY + extents.len() as u8);
        extents.iter().for_each(|extent| put(&mut layer, tag, *extent));
    }
    let numpy_type = format!("|V{size}");
    layer.push(0);
    put(&mut layer, TEXT32, numpy_type.len());
    layer.extend(numpy_type.bytes());
    layer
}

/// The data of a frame.
pub fn read(frame: &[u8]) -> Result<Vec<u8>> {
    if !frame.starts_with(MAGIC) {
        return Err(Error::corrupt("the chunk is damaged, or not in the format of Blosc2"));
    }
    let field = |at: usize| take(&mut frame.get(at..).unwrap_or_default());
    let (header_len, frame_len, len, stored_len, size) =
        (field(0x0a)?, field(0x0f)?, field(0x1d)?, field(0x26)?, field(0x2f)?);
    let parts = frame.get(..frame_len).and_then(|frame| frame.split_at_checked(header_len));
    let (header, body) = parts.ok_or_else(cut_short)?;
    let index = buffer::decompress(body.get(stored_len..).ok_or_else(cut_short)?)?;
    let data = match <[u8; 8]>::try_from(&index[..]).map_err(|_| several_buffers())? {
        [.., kind @ 0x80..=0xff] => buffer::special(kind & 7, size, len, &[])?,
        offset => {
            let stored =
                usize::try_from(u64::from_le_bytes(offset)).ok().and_then(|it| body.get(it..));
            buffer::decompress(stored.ok_or_else(cut_short)?)?
        }
    };
    if data.len() != len {
        return Err(damaged("it has another length than its frame says"));
    }
    match array_in(header)? {
        Some(layer) => boxes_of(layer, len)?.scatter(data),
        None => Ok(data),
    }
}

fn several_buffers() -> Error {
    Error::unsupported(
        "the chunk is damaged, or its frame has several parts, which only the native filter reads",
    )
}

/// The contents of the metalayer that describes an array, if there is one.
fn array_in(header: &[u8]) -> Result<Option<&[u8]>> {
    let layers = header.get(METALAYERS..).and_then(<[u8]>::split_first_chunk);
    let (&[_, _, _, _, _, high, low], mut entries) = layers.ok_or_else(cut_short)?;
    for _ in 0..u16::from_be_bytes([high, low]) {
        let len = entries.split_off_first().ok_or_else(cut_short)? & !SHORT_TEXT;
        let name = entries.split_off(..usize::from(len)).ok_or_else(cut_short)?;
        let mut layer = header.get(take(&mut entries)?..).ok_or_else(cut_short)?;
        if ARRAY_NAMES.contains(&name) {
            let len = take(&mut layer)?;
            return layer.get(..len).map(Some).ok_or_else(cut_short);
        }
    }
    Ok(None)
}

/// `len` is the bytes of all boxes.
fn boxes_of(layer: &[u8], len: usize) -> Result<Boxes> {
    let [_, _, rank, rest @ ..] = layer else { return Err(cut_short()) };
    let (rank, mut rest) = (usize::from(*rank), rest);
    let mut extents = || {
        rest.split_off_first().ok_or_else(cut_short)?;
        (0..rank).map(|_| take(&mut rest)).collect::<Result<Vec<_>>>()
    };
    let (shape, in_buffer, sides) = (extents()?, extents()?, extents()?);
    if shape != in_buffer {
        return Err(several_buffers());
    }
    // The frame has 1 for an element of over 255 bytes, so the size comes from the count.
    let count = shape.iter().zip(&sides).try_fold(1_usize, |count, (extent, side)| {
        count.checked_mul(extent.checked_next_multiple_of(*side)?)
    });
    match count.and_then(|count| len.checked_div(count)) {
        Some(size @ 1..) if (1..=MAX_RANK).contains(&rank) => Ok(Boxes { shape, sides, size }),
        _ => Err(damaged("its shape is impossible")),
    }
}
