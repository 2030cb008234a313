//! What Blosc2 calls a chunk: a header of 32 bytes, the place of each block, and the blocks.
//!
//! A whole block may be split into as many parts as an element has bytes. Each part has its stored
//! length in front. A length of 0 stands for zeros, a negative one for a run of one byte, and the
//! full length for bytes that are not compressed. All numbers are little-endian.

use h5zwasm_blosc::Codec;
use h5zwasm_registered::{cut_short, damaged, prefixed, room, unless_longer};
use h5zwasm_sdk::{Error, Result};

use crate::transform::{self, Transform};

const HEADER_LEN: usize = 32;
/// The versions of the buffer's format and of the codec's that are written.
const VERSIONS: [u8; 2] = [5, 1];

// The flags, in the third byte. Its top three bits name the codec.
/// Both of Blosc 1's shuffles at once stand for the long header.
const EXTENDED: u8 = 5;
const VERBATIM: u8 = 2;
const UNSPLIT: u8 = 16;

// The kinds of buffers that have no blocks, in the last byte of the header or in a frame's index.
const ZEROS: u8 = 1;
const NANS: u8 = 2;
const REPEATED: u8 = 3;
const UNSET: u8 = 4;

/// The fewest bytes that Blosc2 compresses, and the shortest part that it splits a block into.
const MIN_PART_LEN: usize = 32;
/// The widest element, in bytes, whose blocks it splits.
const MAX_PARTS: usize = 16;

#[derive(Clone, Copy)]
pub struct Settings {
    pub codec: Codec,
    pub level: u32,
    pub transform: u8,
    /// The bytes of an element, up to 255.
    pub size: usize,
}

impl Settings {
    fn splits(self) -> bool {
        let is_light = !self.codec.is_thorough() || self.codec == Codec::Zstd && self.level <= 5;
        is_light && self.transform == transform::SHUFFLE && self.size <= MAX_PARTS
    }

    /// These lengths are the native library's, so that the ratios are alike.
    pub fn usual_block_len(self) -> usize {
        let (level, is_thorough) = (self.level as usize, u8::from(self.codec.is_thorough()));
        match self.splits() {
            true => {
                ([32, 32, 32, 32, 64, 64, 64, 128, 256, 512][level] * self.size).min(4096) << 10
            }
            false => {
                [8, 16, 32, 64, 128, 128, 256, 256, 256, 256 << is_thorough][level]
                    << (10 + is_thorough)
            }
        }
    }

    /// The transforms, and the codec's number, as both a buffer and a frame have them.
    pub fn pipeline(self) -> [u8; 16] {
        let mut bytes = [0; 16];
        bytes[5..7].copy_from_slice(&[self.transform, self.codec as u8]);
        bytes
    }
}

/// The length of a buffer's data, of its blocks, and of the buffer itself.
pub fn lengths(buffer: &[u8]) -> Result<[usize; 3]> {
    let words = buffer.get(4..).unwrap_or_default().as_chunks().0.first_chunk();
    Ok(words.ok_or_else(cut_short)?.map(usize::from_le_bytes))
}

pub fn compress(settings: Settings, block_len: usize, data: &[u8]) -> Result<Vec<u8>> {
    let Settings { codec, level, size, .. } = settings;
    let block_len = (block_len.min(data.len()) / size).max(1) * size;
    let is_split = settings.splits() && block_len / size >= MIN_PART_LEN;
    let is_worth_it = level > 0 && data.len() >= MIN_PART_LEN.max(block_len);
    let blocks = is_worth_it.then(|| blocks(settings, block_len, is_split, data)).transpose()?;
    let (mut buffer, flags) = match blocks.filter(|it| it.len() < HEADER_LEN + data.len()) {
        Some(buffer) => (buffer, codec.stored_number() << 5 | if is_split { 0 } else { UNSPLIT }),
        None => ([&[0; HEADER_LEN][..], data].concat(), VERBATIM),
    };
    let lengths = [data.len(), block_len.min(data.len()), buffer.len()].map(usize::to_le_bytes);
    let head = [VERSIONS[0], VERSIONS[1], flags | EXTENDED, size as u8];
    buffer[..HEADER_LEN]
        .copy_from_slice(&[&head, lengths.as_flattened(), &settings.pipeline()].concat());
    Ok(buffer)
}

/// A buffer whose header is still to be written.
fn blocks(settings: Settings, block_len: usize, is_split: bool, data: &[u8]) -> Result<Vec<u8>> {
    let transform = Transform::new(settings.transform, 0, settings.size)?;
    let (mut buffer, mut transformed) = (room(data.len() as u64 * 65 / 64)?.0, Vec::new());
    buffer.resize(HEADER_LEN + 4 * data.len().div_ceil(block_len), 0);
    for (index, mut block) in data.chunks(block_len).enumerate() {
        let place = buffer.len().to_le_bytes();
        buffer[HEADER_LEN + 4 * index..][..4].copy_from_slice(&place);
        if let Some(transform) = transform {
            transformed.clear();
            transform.apply(block, (index > 0).then_some(&data[..block_len]), &mut transformed);
            block = &transformed;
        }
        let parts = if is_split && block.len() == block_len { settings.size } else { 1 };
        for part in block.chunks(block.len() / parts) {
            if part[1..] == part[..part.len() - 1] {
                buffer.extend((-i32::from(part[0])).to_le_bytes());
                buffer.extend((part[0] != 0).then_some(1));
                continue;
            }
            prefixed(&mut buffer, usize::to_le_bytes, |out| {
                unless_longer(part, out, |out| {
                    settings.codec.compress_onto(part, settings.level, out)
                })
            })?;
        }
    }
    Ok(buffer)
}

/// The data of a buffer that has no blocks. `value` is the element that it repeats, if it has one.
pub fn special(kind: u8, size: usize, len: usize, value: &[u8]) -> Result<Vec<u8>> {
    let (single, double) = (f32::NAN.to_le_bytes(), f64::NAN.to_le_bytes());
    let element: &[u8] = match (kind, size) {
        (ZEROS | UNSET, _) => &[0],
        (NANS, 4) => &single,
        (NANS, 8) => &double,
        (REPEATED, _) if !value.is_empty() => value,
        _ => return Err(damaged("it is of an unknown kind")),
    };
    let mut data = room(len as u64)?.0;
    data.extend(element.iter().take(len));
    while data.len() < len {
        data.extend_from_within(..data.len().min(len - data.len()));
    }
    Ok(data)
}

/// The data of the buffer that `stream` starts with.
pub fn decompress(stream: &[u8]) -> Result<Vec<u8>> {
    let [len, block_len, stored_len] = lengths(stream)?;
    let buffer = stream.get(..stored_len).ok_or_else(cut_short)?;
    let (header, body) = buffer.split_first_chunk::<HEADER_LEN>().ok_or_else(cut_short)?;
    let [version, _, flags, size, .., more_flags, last_flags] = *header;
    let size = usize::from(size);
    if version < 3 || flags & EXTENDED != EXTENDED || size == 0 || block_len == 0 {
        return Err(damaged("its header is not one of Blosc2"));
    }
    match last_flags >> 4 & 7 {
        0 => {}
        kind => return special(kind, size, len, body),
    }
    if flags & VERBATIM != 0 {
        return if body.len() == len { Ok(body.into()) } else { Err(cut_short()) };
    }
    let codec = Codec::STORED.get(usize::from(flags >> 5)).filter(|it| **it != Codec::Snappy);
    let Some(&codec) = codec.filter(|_| more_flags == 0 && last_flags == 0) else {
        return Err(Error::unsupported(
            "the chunk is damaged, or needs a dictionary, blocks of several lengths or a codec \
             that only the native filter has",
        ));
    };
    let transforms = header[16..22].iter().zip(&header[24..30]).rev();
    let transforms =
        transforms.filter_map(|(id, meta)| Transform::new(*id, *meta, size).transpose());
    let transforms = transforms.collect::<Result<Vec<_>>>()?;

    let (mut data, mut places) = (room(len as u64)?.0, body.as_chunks().0.iter());
    let (mut block, mut next, mut first) = (Vec::new(), Vec::new(), None);
    while data.len() < len {
        let stored = places.next().and_then(|place| buffer.get(usize::from_le_bytes(*place)..));
        let (stored, wanted) = (stored.ok_or_else(cut_short)?, block_len.min(len - data.len()));
        let parts = if flags & UNSPLIT == 0 && wanted == block_len { size } else { 1 };
        let Some((last, earlier)) = transforms.split_last() else {
            read_parts(codec, stored, wanted, parts, &mut data)?;
            continue;
        };
        block.clear();
        block.try_reserve(wanted + 1024).map_err(damaged)?;
        read_parts(codec, stored, wanted, parts, &mut block)?;
        for transform in earlier {
            next.clear();
            transform.undo(&block, first.as_deref(), &mut next);
            (block, next) = (next, block);
        }
        last.undo(&block, first.as_deref(), &mut data);
        if first.is_none() && data.len() < len && transforms.iter().any(|it| it.needs_first_block())
        {
            first = Some(data.clone());
        }
    }
    Ok(data)
}

/// Appends the `len` bytes of the block that `stream` starts with, still transformed.
fn read_parts(
    codec: Codec,
    mut stream: &[u8],
    len: usize,
    parts: usize,
    out: &mut Vec<u8>,
) -> Result<()> {
    if !len.is_multiple_of(parts) {
        return Err(damaged("a block has no whole elements"));
    }
    for _ in 0..parts {
        let (stored_len, rest) = stream.split_first_chunk().ok_or_else(cut_short)?;
        stream = rest;
        let mut take = |len| stream.split_off(..len).ok_or_else(cut_short);
        match i32::from_le_bytes(*stored_len) {
            0 => out.resize(out.len() + len / parts, 0),
            run @ -255..0 if take(1)? == [1] => out.resize(out.len() + len / parts, -run as u8),
            ..0 => return Err(damaged("a block has an unknown kind of run")),
            stored if stored as usize == len / parts => out.extend_from_slice(take(len / parts)?),
            stored => codec.decompress_onto(take(stored as usize)?, len / parts, out)?,
        }
    }
    Ok(())
}
