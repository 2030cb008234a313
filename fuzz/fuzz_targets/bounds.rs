//! Any values come back as their spec promises: exactly, or within its bound.
//!
//! The promises are those of `docs/lossy.md`, and are checked without the host's own guard.
#![no_main]

use std::sync::LazyLock;

use h5zwasm::{Array, Element, Layout, Runtime, Settings};
use h5zwasm_format::number::Number;
use h5zwasm_format::with_number;
use libfuzzer_sys::arbitrary::{Result, Unstructured};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Runtime::new(Settings::from_env(None));
    let spec = "quant(abs=1)|multires(abs=1)|zfp|bitround(bits=1)|auto".parse().unwrap();
    runtime.check(&spec).expect("H5ZWASM_PATH has the guests");
    runtime
});

/// The floats come twice, since most specs take nothing else.
const ELEMENTS: [Element; 13] = {
    use Element::*;
    [F32, F64, F16, U8, I8, U16, I16, U32, I32, U64, I64, F32, F64]
};

#[derive(Clone, Copy, Debug)]
enum Promise {
    Exact,
    Abs(f64),
    Rel(f64),
    /// The looser of a part of each value and a distance.
    Pointwise(f64, f64),
    Digits(i32),
    /// A distance, and zero and this threshold are not crossed.
    Threshold(f64, i8),
    /// So many bits of the mantissa.
    Bits(i32),
    None,
}

/// A positive number that is of an everyday size, or else of any.
fn magnitude(input: &mut Unstructured) -> Result<f64> {
    let mantissa = 1.0 + f64::from(input.arbitrary::<u8>()?) / 256.0;
    let exponent: i32 = match input.int_in_range(0..=3)? {
        0 => input.int_in_range(-1074..=1023)?,
        1 => input.int_in_range(-150..=128)?,
        _ => input.int_in_range(-12..=12)?,
    };
    Ok(mantissa * f64::from(exponent).exp2())
}

fn spec(input: &mut Unstructured, size: f64) -> Result<(String, Promise)> {
    let part = f64::from(input.int_in_range(1..=99)?) / 10_f64.powi(input.int_in_range(1..=9)?);
    let near = (size * part).clamp(f64::from_bits(1), f64::MAX);
    let abs = if input.ratio(1, 4)? { magnitude(input)? } else { near };
    let (level, bits) = (input.int_in_range(0..=2)?, input.int_in_range(0..=52)?);
    let name = input.choose(&["quant", "multires", "zfp"])?;
    Ok(match input.int_in_range(0..=19)? {
        11 | 12 => (format!("{name}(pw_rel={})", part.min(0.99)), Promise::Pointwise(part, 0.0)),
        13 => (
            format!("{name}(pw_rel={}, abs={abs:e})", part.min(0.99)),
            Promise::Pointwise(part, abs),
        ),
        14 => (format!("{name}(digits={})", bits % 19 + 1), Promise::Digits(bits % 19 + 1)),
        15 | 16 => (
            format!("{name}(abs={abs:e}, threshold='0,{bits}')"),
            Promise::Threshold(abs, bits as i8),
        ),
        0 | 1 => (format!("quant(abs={abs:e}, level={level})"), Promise::Abs(abs)),
        2 => (format!("quant(rel={part:e}, level={level})"), Promise::Rel(part)),
        3 => (format!("zfp(abs={abs:e})"), Promise::Abs(abs)),
        4 => (format!("zfp(abs={abs:e}, stable=true)"), Promise::Abs(abs)),
        5 => (format!("zfp(rel={part:e})"), Promise::Rel(part)),
        6 => (format!("bitround(bits={bits})|auto(level={level})"), Promise::Bits(bits)),
        7 => {
            (format!("zfp({}={})", input.choose(&["rate", "precision"])?, bits + 1), Promise::None)
        }
        17 | 18 => {
            (format!("multires(abs={abs:e}, favour_psnr={})", level == 0), Promise::Abs(abs))
        }
        19 => (format!("multires(rel={part:e})"), Promise::Rel(part)),
        8 => ("zfp".into(), Promise::Exact),
        _ => (format!("auto(level={})", input.int_in_range(0..=3)?), Promise::Exact),
    })
}

/// A wave, since noise would be stored raw, with runs of the fill value and of any bytes over it.
fn values<T: Number>(input: &mut Unstructured, array: &Array, size: f64) -> Result<Vec<u8>> {
    let offset = magnitude(input)? * input.choose(&[0.0, 1.0, -1.0])?;
    let (period, noise) = (f64::from(input.int_in_range(1..=200)?), input.int_in_range(0..=30)?);
    let value = |at: usize| {
        let jitter = (at as f64 * 1e4).sin() / f64::from(noise).exp2();
        T::from_f64(offset + size * ((at as f64 / period).sin() + jitter))
    };
    let count = array.layout.byte_len() / T::SIZE;
    let mut values: Vec<T> = (0..count).map(value).collect();
    while input.len() > T::SIZE + 5 {
        let (start, len) = (input.choose_index(count)?, 1 << input.int_in_range(0..=7)?);
        let value = match (input.int_in_range(0..=3)?, &array.fill) {
            (0, Some(fill)) => T::read(fill),
            (1, _) => T::from_f64(*input.choose(&[f64::NAN, f64::INFINITY, f64::MIN, -0.0])?),
            _ => T::read(input.bytes(T::SIZE)?),
        };
        values[start..count.min(start + len)].fill(value);
    }
    Ok(values.into_iter().flat_map(|value| value.bytes().as_ref().to_vec()).collect())
}

/// The distance of two values. That of 64-bit integers is taken before it is rounded.
fn distance<T: Number>(element: Element, a: T, b: T) -> f64 {
    let (x, y) = (a.bytes(), b.bytes());
    match element {
        Element::U64 => u64::read(x.as_ref()).abs_diff(u64::read(y.as_ref())) as f64,
        Element::I64 => i64::read(x.as_ref()).abs_diff(i64::read(y.as_ref())) as f64,
        _ => (a.to_f64() - b.to_f64()).abs(),
    }
}

/// The first value that breaks the promise, described. All bytes are little-endian.
fn miss<T: Number + PartialOrd>(
    array: &Array,
    promise: Promise,
    data: [&[u8]; 2],
) -> Option<String> {
    let (element, fill) = (array.layout.element(), array.fill.as_deref().map(T::read));
    let [old, new] = data.map(|bytes| bytes.chunks(T::SIZE).map(T::read));
    let is_valid = |value: &T| value.to_f64().is_finite() && Some(*value) != fill;
    let counted = old.clone().filter(|value| is_valid(value) && value.to_f64() != 0.0);
    let low = counted.clone().reduce(|a, b| if a < b { a } else { b });
    let high = counted.reduce(|a, b| if a > b { a } else { b });
    let range = low.zip(high).map_or(0.0, |(low, high)| distance(element, low, high));
    let least_normal = match element {
        Element::F16 => (-14_f64).exp2(),
        Element::F32 => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    };
    let keeps = |(value, back): &(T, T)| {
        let bound = match promise {
            _ if value.bytes().as_ref() == back.bytes().as_ref() => return true,
            Promise::None => return true,
            Promise::Exact => return false,
            Promise::Abs(abs) => abs,
            Promise::Rel(rel) => rel * range,
            Promise::Pointwise(part, abs) => abs.max(part * value.to_f64().abs()),
            Promise::Digits(_) if value.to_f64() == 0.0 => return false,
            Promise::Digits(digits) => {
                let text = format!("{:.30e}", value.to_f64());
                let decade: i32 = text.split_once('e').map_or(0, |it| it.1.parse().unwrap());
                format!("5e{}", decade - digits).parse().unwrap()
            }
            Promise::Threshold(abs, mark) => {
                let side =
                    |it: &T| [0.0, mark.into()].map(|mark: f64| it.to_f64().partial_cmp(&mark));
                if side(value) != side(back) {
                    return false;
                }
                abs
            }
            Promise::Bits(bits) => value.to_f64().abs().max(least_normal) / 2_f64.powi(bits + 1),
        };
        is_valid(value) && is_valid(back) && distance(element, *value, *back) <= bound
    };
    let (value, back) = old.zip(new).find(|pair| !keeps(pair))?;
    Some(format!("{value:?} came back as {back:?}"))
}

fn run(input: &mut Unstructured) -> Result<()> {
    let (element, rank) = (*input.choose(&ELEMENTS)?, input.int_in_range(1..=4)?);
    // A few chunks are long enough to be cut into blocks.
    let longest = if input.ratio(1, 100)? { [70_000, 300, 45, 18] } else { [900, 40, 12, 6] };
    let shape = (0..rank).map(|_| input.int_in_range(1..=longest[rank - 1]));
    let mut array = Array::new(Layout::new(element, shape.collect::<Result<Vec<_>>>()?).unwrap());
    (array.big_endian, array.trailer) = (input.arbitrary()?, *input.choose(&[0, 4])?);
    let size = magnitude(input)?;
    let (spec, promise) = spec(input, size)?;
    let fill = *input.choose(&[None, Some(0.0), Some(-0.0), Some(size / 2.0), Some(-9999.0)])?;
    let old = with_number!(element, T => {
        array.fill = fill.map(|it| <T as Number>::from_f64(it).bytes().as_ref().to_vec());
        values::<T>(input, &array, size)?
    }, else unreachable!());

    let pipeline = RUNTIME.pipeline(spec.parse().unwrap(), array.clone().into());
    if pipeline.check().is_err() {
        return Ok(());
    }
    let swapped = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        bytes.chunks_mut(element.size()).filter(|_| array.big_endian).for_each(<[u8]>::reverse);
        bytes
    };
    let case = format!("\"{spec}\" on {array:?}");
    let round_trip = |chunk: &[u8]| {
        let frame = pipeline.encode(chunk).unwrap();
        assert!(frame.failure().is_none(), "{case}: {:?}", frame.failure());
        pipeline.open(&frame.to_vec()).and_then(|it| it.decode()).expect(&case)
    };
    let chunk = [swapped(&old), vec![7; array.trailer.into()]].concat();
    let back = round_trip(&chunk);
    assert_eq!(back[old.len()..], chunk[old.len()..], "{case}");
    let check = |back: &[u8]| {
        let new = swapped(&back[..old.len()]);
        let miss = with_number!(element, T => miss::<T>(&array, promise, [&old, &new]), else None);
        assert_eq!(miss, None, "{case}");
    };
    check(&back);
    if !matches!(promise, Promise::Exact) && pipeline.is_rewrite_stable().unwrap() {
        check(&round_trip(&back));
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&RUNTIME), |input: &[u8]| {
    _ = run(&mut Unstructured::new(input));
});
