//! Frames decode with no sandbox, given a mock of their compressors.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use h5zwasm_format::frame::{
    Block, Coding, Cut, Decoder, Frame, Step, checksum_of_blocks, patches,
};
use h5zwasm_format::wire::crc32c;
use h5zwasm_format::{Array, Contents, Element, Error, ErrorKind, Layout, Result};

/// Its first stage adds its format number to each byte, and its second one reverses the bytes.
#[derive(Default)]
struct MockDecoder {
    was_reset: AtomicBool,
}

impl Decoder for MockDecoder {
    fn decode_stage<T>(
        &self,
        index: usize,
        step: &Step,
        stream: &[u8],
        mut take: impl FnMut(&[u8]) -> T,
    ) -> Result<T> {
        let added = u8::try_from(step.format).map_err(|_| Error::corrupt("no such format"))?;
        let decoded: Vec<u8> = match index {
            0 => stream.iter().map(|byte| byte - added).collect(),
            _ => stream.iter().rev().copied().collect(),
        };
        Ok(take(&decoded))
    }

    fn reset(&self) {
        self.was_reset.store(true, Relaxed);
    }
}

/// Three rows of big-endian u16, and a trailer.
const CHUNK: [u8; 14] = [0, 1, 0, 2, 7, 7, 7, 7, 0, 3, 9, 8, 0xaa, 0xbb];

/// Decodes a frame of `CHUNK` that has a raw, a constant and an encoded block. Its stream has added
/// 10.
fn decode(format: u32, decoder: &MockDecoder) -> Result<Vec<u8>> {
    let mut array = Array::new(Layout::new(Element::U16, [3, 2]).unwrap());
    (array.big_endian, array.trailer) = (true, 2);
    let step = |format| Step { format, input: Layout::new(Element::U16, [1, 2]).unwrap() };
    let exact = Block::plain;
    let encoded = Block {
        codebook: None,
        coding: Coding::Encoded(vec![step(format), step(0)]),
        stored: &[50, 50, 10, 13][..],
        patches: patches::write(&[3, 0, 8, 9], 2, vec![1]).into(),
    };
    let frame = Frame {
        layout: array.layout.clone(),
        cut: Cut::Slabs { axis: 0, pieces: 3 },
        blocks: vec![exact(Coding::Raw, &CHUNK[..4]), exact(Coding::Constant, &[7, 7]), encoded],
        trailer: &CHUNK[12..],
        grid: None,
        decoded_checksum: Some(checksum_of_blocks(CHUNK[..12].chunks(4).map(|it| crc32c(&[it])))),
    };
    let pieces = frame.into_pieces();
    let mut stored = vec![0; pieces.byte_len()];
    pieces.copy_to(&mut stored);

    let (spec, contents) = ("add|reverse".parse()?, Contents::from(array));
    let mut out = [MaybeUninit::new(0); CHUNK.len()];
    Frame::read(&stored, &spec, &contents)?.decode_into(&spec, &contents, decoder, &mut out)?;
    #[expect(unsafe_code, reason = "the decoder writes to memory that need not be initialised")]
    // SAFETY: it was initialised from the start.
    Ok(out.map(|byte| unsafe { byte.assume_init() }).into())
}

#[test]
fn each_kind_of_block_comes_back() {
    let decoder = MockDecoder::default();
    assert_eq!(decode(10, &decoder).unwrap(), CHUNK);
    assert!(!decoder.was_reset.into_inner());
}

#[test]
fn wrong_values_are_refused_and_the_decoder_is_reset() {
    let decoder = MockDecoder::default();
    assert_eq!(decode(9, &decoder).unwrap_err().kind(), ErrorKind::Corrupt);
    assert!(decoder.was_reset.into_inner());
}

#[test]
fn a_failure_names_its_stage() {
    let error = decode(256, &MockDecoder::default()).unwrap_err();
    assert_eq!(error.to_string(), "`add` failed to decode: no such format");
}
