//! A sandboxed filter with a made-up id, which misbehaves to order.
//!
//! Its stream is the data with every bit flipped, and then a mark. The first parameter picks a
//! fault, and with a second one the mark is left out, so that chunks keep their length.

use std::hint::black_box;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use h5zwasm_sdk::{Chunk, Error, RegisteredFilter, Result};

/// Faults 1 to 7 strike only the chunks that start with this byte.
const POISON: u8 = 0xbd;
const MARK: u8 = 0x5a;

struct Faulty;

fn flipped(data: &[u8]) -> Vec<u8> {
    data.iter().map(|byte| !byte).collect()
}

fn spin() -> ! {
    loop {
        black_box(());
    }
}

fn fault(cd_values: &[u32], first: Option<u8>) -> u32 {
    match cd_values.first() {
        Some(&fault) if fault > 7 || first == Some(POISON) => fault,
        _ => 0,
    }
}

impl RegisteredFilter for Faulty {
    const ID: u16 = 40000;
    const NAME: &str = "faulty";
    const VERSION: &str = "1.0.0";
    const SUMMARY: &str = "Misbehaves to order";

    fn set_local(mut cd_values: Vec<u32>, _: &Chunk) -> Result<Vec<u32>> {
        match fault(&cd_values, None) {
            20 => return Err(Error::bad_option("it was told to refuse")),
            21 => cd_values.push(0),
            22 => cd_values.resize(300, 0),
            23 => spin(),
            _ => {}
        }
        Ok(cd_values)
    }

    fn chunk_size(cd_values: &[u32]) -> Option<u64> {
        (fault(cd_values, None) == 24).then_some(3)
    }

    fn encode(cd_values: &[u32], data: Vec<u8>) -> Result<Vec<u8>> {
        static CALLS: AtomicU8 = AtomicU8::new(0);
        let mut stream = flipped(&data);
        stream.extend((cd_values.len() != 2).then_some(MARK));
        match fault(cd_values, data.first().copied()) {
            1 => panic!("it was told to panic"),
            2 => spin(),
            3 => stream[1] ^= 1,
            4 => stream.clear(),
            5 => stream.resize(64 << 20, 0),
            6 => return Err(Error::failed("it was told to fail")),
            7 => loop {
                black_box(vec![1_u8; 64 << 20]).leak();
            },
            25 => stream[data.len()] = CALLS.fetch_add(1, Relaxed),
            26 => _ = black_box(data).leak(),
            _ => {}
        }
        Ok(stream)
    }

    /// Faults 11 to 15 strike the streams that lack their mark.
    fn decode(cd_values: &[u32], mut stream: Vec<u8>, _: Option<usize>) -> Result<Vec<u8>> {
        let is_damaged = cd_values.len() != 2 && stream.pop() != Some(MARK);
        match fault(cd_values, None) {
            11 if is_damaged => panic!("it was told to panic"),
            12 if is_damaged => spin(),
            13 if is_damaged => stream.truncate(1),
            14 if is_damaged => stream.clear(),
            15 if is_damaged => stream.resize(8 << 20, 0),
            _ => {}
        }
        Ok(flipped(&stream))
    }
}

h5zwasm_sdk::export_filter!(Faulty);
