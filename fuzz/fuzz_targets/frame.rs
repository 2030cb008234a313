//! Any frame with a right checksum is refused, or decodes to the length of a chunk.
//!
//! An input is a byte that picks a pipeline, and then a frame without its checksum. Random bytes
//! seldom get past the block table, so the mutator keeps bringing in real frames.
#![no_main]

use std::collections::BTreeSet;
use std::sync::LazyLock;

use h5zwasm::{Array, Contents, Element, Layout, Pipeline, Result, Runtime, Settings};
use h5zwasm_format::number::Number;
use h5zwasm_format::wire::{Reader, crc32c};
use h5zwasm_format::with_number;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

const FILL: f64 = 111.0;
/// One mutation in so many starts afresh from a real frame.
const SEED_PERIOD: u32 = 16;

const SPECS: [(&str, Element, &[usize]); 33] = {
    use Element::*;
    [
        ("bitshuffle|lz4", U16, &[3, 8, 15]),
        ("shuffle|zstd", Opaque(3), &[300]),
        ("delta|deflate", I32, &[20, 20]),
        ("pco", F64, &[300]),
        ("auto(level=0)", U8, &[20, 30]),
        ("auto(level=1)", F32, &[20, 20]),
        ("auto", I16, &[40, 40]),
        ("auto", F64, &[4, 16, 16]),
        ("auto(level=3)", F32, &[32, 32]),
        ("best(a=[lz4], b=[shuffle|zstd])", U32, &[300]),
        ("quant(abs=0.5, level=0)", F32, &[20, 20]),
        ("quant(abs=0.01)", F64, &[6, 10, 12]),
        ("quant(abs=0.1, level=2)", F32, &[40, 40]),
        ("quant(rel=0.01)", F16, &[600]),
        ("quant(abs=2)", I64, &[20, 20]),
        ("quant(abs=1)|zstd", U8, &[30, 30]),
        ("quant(pw_rel=0.01)", F32, &[20, 20]),
        ("quant(digits=1, abs=2)", I16, &[20, 20]),
        ("quant(abs=0.5, threshold='0,50')", F16, &[600]),
        ("zfp(pw_rel=0.1, abs=0.1)", F64, &[20, 20]),
        ("multires(abs=0.1)", F32, &[6, 10, 20]),
        ("multires(abs=2, favour_psnr=true)", F64, &[30, 30]),
        ("multires(abs=1)", I64, &[600]),
        ("zfp", I32, &[16, 16]),
        ("zfp(abs=0.5)", F32, &[6, 8, 9]),
        ("zfp(abs=0.5, stable=true)", F32, &[20, 20]),
        ("zfp(abs=0.01, stable=true)", F64, &[300]),
        ("zfp(rel=0.01)", F64, &[4, 4, 4, 5]),
        ("zfp(rate=8)", F32, &[16, 16]),
        ("zfp(precision=12)", F64, &[16, 16]),
        ("bitround(bits=3)|auto", F32, &[20, 20]),
        ("opt(psnr=40)", F32, &[20, 20]),
        // This one is cut into blocks, of which all but the first are constant.
        ("zfp(abs=4, stable=true)|lz4", F64, &[132, 1000]),
    ]
};

struct Case {
    pipeline: Pipeline,
    /// The real frames, without their checksums.
    seeds: Vec<Vec<u8>>,
}

static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
    let runtime = Runtime::new(Settings::from_env(None));
    let mut cases = vec![Case::new(&runtime, "bitshuffle|lz4", Contents::BytesUpTo(1000))];
    for (spec, element, shape) in SPECS {
        let plain = Array::new(Layout::new(element, shape).unwrap());
        let mut odd = plain.clone();
        (odd.big_endian, odd.trailer) = (element.is_number(), 4);
        odd.fill = element.is_number().then(|| element_of(element, FILL));
        cases.extend([plain, odd].map(|array| Case::new(&runtime, spec, array.into())));
    }
    let seeds = cases.iter().flat_map(|case| &case.seeds);
    let parts: BTreeSet<_> = seeds.flat_map(|seed| optional_parts(seed).unwrap()).collect();
    assert_eq!(
        Vec::from_iter(parts),
        ["checksum", "codebooks", "cut", "grid", "patches", "trailer"]
    );
    cases
});

impl Case {
    fn new(runtime: &Runtime, spec: &str, contents: Contents) -> Self {
        let spec = runtime.complete(&spec.parse().unwrap()).expect("H5ZWASM_PATH has the guests");
        let pipeline = runtime.pipeline(spec, contents);
        pipeline.check().unwrap();
        // Each kind of values leads to other streams, and to other masks of patches.
        let kinds: [fn(f64, usize) -> f64; 7] = [
            |wave, _| wave,
            |wave, at| if at % 3 == 0 { FILL } else { wave },
            |wave, at| [f64::NAN, FILL, f64::INFINITY].get(at / 9).copied().unwrap_or(wave),
            |wave, at| if at % 61 == 0 { 1e30 * wave } else { wave },
            |wave, _| (wave * 10.0).round() / 10.0,
            |_, at| [1.5, 70.25, 3.0][at * at % 7 % 3],
            |_, _| 5.0,
        ];
        let seed = |kind| {
            let mut frame = pipeline.encode(&chunk(pipeline.contents(), kind)).unwrap().to_vec();
            frame.truncate(frame.len() - 4);
            frame
        };
        Self { seeds: kinds.map(seed).into(), pipeline }
    }
}

fn element_of(element: Element, value: f64) -> Vec<u8> {
    with_number!(element, T => <T as Number>::from_f64(value).bytes().as_ref().to_vec(),
        else vec![value as u8; element.size()])
}

fn chunk(contents: &Contents, kind: fn(f64, usize) -> f64) -> Vec<u8> {
    let Contents::Array(array) = contents else {
        return (0..700).map(|at| kind((at / 50) as f64, at) as u8).collect();
    };
    let (element, mut chunk) = (array.layout.element(), Vec::new());
    for at in 0..array.layout.byte_len() / element.size() {
        let value = if at < 2000 { kind(50.0 + 40.0 * (at as f64 / 30.0).sin(), at) } else { 0.0 };
        let mut bytes = element_of(element, value);
        if array.big_endian {
            bytes.reverse();
        }
        chunk.extend(bytes);
    }
    chunk.resize(contents.max_len(), 7);
    chunk
}

/// Which of the optional parts of `docs/format.md` a frame has.
fn optional_parts(frame: &[u8]) -> Result<Vec<&'static str>> {
    let (flags, mut reader, mut parts) = (frame[1], Reader::new(&frame[2..]), Vec::new());
    reader.number()?;
    if flags & 1 != 0 {
        parts.push(reader.number().and(reader.number()).map(|_| "cut")?);
    }
    if flags & 2 != 0 {
        parts.push(reader.word().map(|_| "checksum")?);
    }
    for _ in 0..if flags & 4 != 0 { reader.number()? } else { 0 } {
        parts.push(["trailer", "patches", "grid", "codebooks", "boxes"][reader.number()? - 1]);
        reader.string()?;
    }
    Ok(parts)
}

fuzz_mutator!(|data: &mut [u8], len: usize, room: usize, random: u32| {
    let pick = (random / SEED_PERIOD) as usize;
    let (index, case) = (pick % CASES.len(), &CASES[pick % CASES.len()]);
    let seed = [&[index as u8], &case.seeds[pick / CASES.len() % case.seeds.len()][..]].concat();
    if !random.is_multiple_of(SEED_PERIOD) || seed.len() > room {
        return fuzzer_mutate(data, len, room);
    }
    data[..seed.len()].copy_from_slice(&seed);
    // The guests give no coverage, so the corpus keeps few of their streams. Damage this one now.
    fuzzer_mutate(data, seed.len(), seed.len())
});

fuzz_target!(init: LazyLock::force(&CASES), |input: &[u8]| {
    let Some((index, body)) = input.split_first() else { return };
    let pipeline = &CASES[usize::from(*index) % CASES.len()].pipeline;
    let frame = [body, &crc32c(&[body]).to_le_bytes()].concat();
    if let Ok(chunk) = pipeline.open(&frame).and_then(|opened| opened.decode()) {
        assert!(pipeline.contents().layout_for(chunk.len()).is_some());
    }
});
