//! Whether `decode` comes to an end on streams that `encode` never wrote.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use h5zwasm::ErrorKind;

use super::cases::Case;
use super::report::{Check, Verdict};
use super::suite::{Suite, spread};
use super::trial::{Fault, Stop, Trial};
use super::values::Random;

const CASES: usize = 60;
const MAX_BLOCK_BYTES: usize = 16 << 10;
/// For a compressor that takes long over each stream, fewer are tried.
pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default)]
struct Tally {
    refused: usize,
    trapped: usize,
    decoded: usize,
    first_trap: Option<String>,
    takes_any_format: bool,
}

pub fn check(suite: &Suite, cases: &[&Case]) -> Verdict {
    let (tally, start) = (RefCell::new(Tally::default()), Instant::now());
    let test = |case: &Case| {
        let (probe, tally) = (suite.probe.fresh(), &mut *tally.borrow_mut());
        let trial = Trial::plan(&probe, case)?;
        let (stream, format) = (trial.encode(&probe)?, trial.planned.format);
        tally.takes_any_format |= probe
            .decode(&trial.configured, &trial.view, format.saturating_add(1000), &stream)
            .is_ok();
        for (damage, stream) in damaged(&stream).take_while(|_| start.elapsed() < PATIENCE) {
            match probe.decode(&trial.configured, &trial.view, format, &stream) {
                Ok(_) => tally.decoded += 1,
                Err(error) if error.kind() == ErrorKind::Timeout => {
                    let message = format!("decode loops on damaged input ({damage}): {error}");
                    return Err(Stop::Fault(Fault { message, slow: true, stream: Some(stream) }));
                }
                Err(error) if error.kind() == ErrorKind::Failed => {
                    tally.trapped += 1;
                    tally.first_trap.get_or_insert_with(|| error.to_string());
                }
                Err(_) => tally.refused += 1,
            }
        }
        Ok(())
    };
    let mut small = cases.to_vec();
    small.retain(|case| case.data.len() <= MAX_BLOCK_BYTES || cases.len() == 1);
    if let Err(verdict) = suite.sweep(Check::Damage, spread(&small, CASES), &test) {
        return verdict;
    }
    let Tally { refused, trapped, decoded, first_trap, takes_any_format } = tally.into_inner();
    let formats = "It decodes a stream of a later format than its own, which it should refuse.";
    Verdict::pass(format_args!(
        "all end in time: {refused} refused, {trapped} failed, {decoded} decoded"
    ))
    .noting(first_trap.map(|error| format!("A failure does no harm. The first: {error}")))
    .noting(takes_any_format.then(|| formats.into()))
}

/// Damaged copies of a stream, each with what was done to it.
pub fn damaged(stream: &[u8]) -> impl Iterator<Item = (String, Vec<u8>)> {
    let (len, mut random) = (stream.len(), Random(stream.len() as u64));
    let cuts = [0, 1, len / 2, len.saturating_sub(1)].map(|kept| kept.min(len));
    let cuts = cuts.map(|kept| (format!("cut to {kept} bytes"), stream[..kept].to_vec()));
    let whole = [
        ("written twice", stream.repeat(2)),
        ("all zeros", vec![0; len]),
        ("all ones", vec![0xff; len]),
        ("random bytes", (0..len).map(|_| random.next() as u8).collect()),
    ];
    // Lengths and counts mostly lie at either end.
    let ends = (0..len.min(16)).chain(len.saturating_sub(4).max(16)..len);
    let places = ends.chain((0..len.min(12)).map(move |_| random.next() as usize % len));
    let changes = places.flat_map(move |at| {
        let bytes = [0, 0xff, stream[at] ^ 0x80, stream[at].wrapping_add(1)];
        bytes.into_iter().filter(move |byte| *byte != stream[at]).map(move |byte| {
            let mut changed = stream.to_vec();
            changed[at] = byte;
            (format!("byte {at} set to {byte:#04x}"), changed)
        })
    });
    cuts.into_iter().chain(whole.map(|(name, stream)| (name.into(), stream))).chain(changes)
}
