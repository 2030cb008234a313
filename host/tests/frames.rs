//! Frames: round trips, and what damage does to them. The stock compressors come from `dist/`.

use std::alloc::{GlobalAlloc, System};
use std::cell::Cell;
use std::sync::LazyLock;

use h5zwasm::{Array, Contents, Element, Layout, Pipeline, Result, Runtime, Settings};
use h5zwasm_format::wire::crc32c;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const SPECS: &[&str] =
    &["shuffle|zstd", "bitshuffle|lz4", "lz4", "deflate", "shuffle|lz4|bitshuffle|zstd(level=-1)"];

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct Watcher;

#[global_allocator]
static ALLOCATOR: Watcher = Watcher;

#[expect(unsafe_code, reason = "an allocator is the only way to see allocations")]
// SAFETY: both functions pass their arguments on to the system's allocator.
unsafe impl GlobalAlloc for Watcher {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: std::alloc::Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(start, layout) }
    }
}

fn pipeline(spec: &str, contents: impl Into<Contents>) -> Pipeline {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Runtime::new(Settings::from_env(Some(
            concat!(env!("CARGO_MANIFEST_DIR"), "/../dist/plugin").into(),
        )))
    });
    let pipeline = RUNTIME.pipeline(spec.parse().unwrap(), contents.into());
    pipeline.check().unwrap();
    pipeline
}

fn decode(pipeline: &Pipeline, frame: &[u8]) -> Result<Vec<u8>> {
    pipeline.open(frame)?.decode()
}

/// Gives a changed frame the right checksum again, as a hostile file would.
fn reseal(frame: &mut [u8]) {
    let (body, checksum) = frame.split_last_chunk_mut().unwrap();
    *checksum = crc32c(&[body]).to_le_bytes();
}

/// A pipeline, a chunk, and its frame.
type Example = (Pipeline, Vec<u8>, Vec<u8>);

/// One for each spec. The frames have a section and an encoded block.
fn small_frames() -> &'static [Example] {
    static FRAMES: LazyLock<Vec<Example>> = LazyLock::new(|| {
        let mut array = Array::new(Layout::new(Element::U16, [10, 40]).unwrap());
        (array.big_endian, array.trailer) = (true, 4);
        let chunk: Vec<u8> = (0..402_u16).flat_map(|i| (i / 30).to_be_bytes()).collect();
        let example = |spec: &&str| {
            let pipeline = pipeline(spec, array.clone());
            let frame = pipeline.encode(&chunk).unwrap().to_vec();
            assert!(frame.len() < chunk.len() / 2, "{spec}");
            assert_eq!(decode(&pipeline, &frame).unwrap(), chunk);
            (pipeline, chunk.clone(), frame)
        };
        SPECS.iter().map(example).collect()
    });
    &FRAMES
}

#[test]
fn every_truncation_and_bit_flip_is_an_error() {
    for (pipeline, _, frame) in small_frames() {
        for len in 0..frame.len() {
            assert!(decode(pipeline, &frame[..len]).is_err());
        }
        for bit in 0..8 * frame.len() {
            let mut damaged = frame.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(decode(pipeline, &damaged).is_err());
        }
    }
}

#[test]
fn behind_a_right_checksum_they_give_an_error_or_the_right_array() {
    for (pipeline, chunk, frame) in small_frames() {
        for len in 4..frame.len() {
            let mut short = frame[..len].to_vec();
            reseal(&mut short);
            assert!(decode(pipeline, &short).is_err());
        }
        for bit in 0..8 * (frame.len() - 4) {
            let mut damaged = frame.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            reseal(&mut damaged);
            // Only the first checksum covers the trailer.
            assert!(
                decode(pipeline, &damaged).map_or(true, |back| back[..800] == chunk[..800]),
                "bit {bit}"
            );
        }
    }
}

#[test]
fn a_frame_is_never_as_long_as_its_chunk() {
    let pipeline = pipeline("lz4", Contents::BytesUpTo(300));
    let mut padded = 0;
    for len in 0..300_usize {
        for zeros in 0..60.min(len + 1) {
            let chunk: Vec<u8> =
                (0..len).map(|i| if i < zeros { 0 } else { (i * i / 7 + i) as u8 }).collect();
            let frame = pipeline.encode(&chunk).unwrap().to_vec();
            assert_ne!(frame.len(), len);
            assert_eq!(decode(&pipeline, &frame).unwrap(), chunk);
            padded += usize::from(frame[1] & 8 != 0);
        }
    }
    assert!(padded > 0, "no chunk put the rule to the test");
}

fn elements() -> impl Strategy<Value = Element> {
    let numbers = select(&[Element::U8, Element::I16, Element::F32, Element::F64][..]);
    prop_oneof![numbers, (1_usize..70).prop_map(Element::Opaque)]
}

/// Runs of noise and of short repeating patterns, which between them take every path of a codec.
fn texture(len: usize, mut seed: u64) -> Vec<u8> {
    let mut random = move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as usize
    };
    let mut data = vec![random() as u8];
    while data.len() < len {
        let (run, back) =
            (random() % (1 << (random() % 14)), 1 + random() % (1 << (random() % 18)) % data.len());
        let noisy = random() % 3 == 0;
        (0..run)
            .for_each(|_| data.push(if noisy { random() as u8 } else { data[data.len() - back] }));
    }
    data.truncate(len);
    data
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_array_comes_back(
        spec in select(SPECS),
        element in elements(),
        shape in prop::collection::vec(0_usize..48, 1..4),
        big_endian: bool,
        trailer in 0_u8..5,
        seed: u64,
    ) {
        let mut array = Array::new(Layout::new(element, shape).unwrap());
        (array.big_endian, array.trailer) = (big_endian, trailer);
        let chunk = texture(array.layout.byte_len() + usize::from(trailer), seed);
        let pipeline = pipeline(spec, array);
        let frame = pipeline.encode(&chunk).unwrap().to_vec();
        prop_assert!(frame.len() <= chunk.len() + 32 + chunk.len() / 4096);
        prop_assert!(decode(&pipeline, &frame).unwrap() == chunk);
    }

    #[test]
    fn hostile_numbers_cause_no_large_allocation(which: Index, at: Index, bytes in 1_usize..10, last in 0_u8..0x80) {
        let (pipeline, chunk, frame) = which.get(small_frames());
        let at = at.index(40.min(frame.len() - 4));
        let mut hostile = [&frame[..at], &vec![0xff; bytes - 1], &[last], &frame[at + 1..]].concat();
        reseal(&mut hostile);
        // After a failure the compressors are looked up again, which is not what is measured.
        decode(pipeline, frame).unwrap();
        LARGEST_ALLOCATION.set(0);
        let result = decode(pipeline, &hostile);
        prop_assert!(LARGEST_ALLOCATION.get() < 1 << 20);
        prop_assert!(result.map_or(true, |back| back.len() == chunk.len()));
    }
}
