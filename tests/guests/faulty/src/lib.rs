//! A run-length coder that misbehaves to order, for tests.
//!
//! A fault strikes only blocks that start with `POISON`, so that a dataset can have healthy chunks
//! too. The stream's first byte names the fault that `decode` should commit.

use std::cell::RefCell;
use std::hint::black_box;

use h5zwasm_sdk::{Compressor, Element, Error, Info, Layout, OptionInfo, Options, Result, Stage};

const POISON: u8 = 0xbd;

const FAULTS: &[&str] = &[
    "none", "trap", "divide", "stray", "loop", "memory", "stack", "wrong", "short", "huge",
    "refuse", "wear", "remember", "floats",
];

thread_local! {
    static REMEMBERED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct Faulty;

impl Compressor for Faulty {
    fn describe() -> Info {
        Info::new("faulty", "0", "Misbehaves \x1b[31mto order")
            .elements(&[Element::F32, Element::I16])
            .max_rank(3)
            .option(OptionInfo::choice("fault", "What goes wrong", FAULTS, "none"))
            .option(OptionInfo::choice("in", "Where", &["plan", "encode", "decode"], "encode"))
            .option(OptionInfo::choice("trait", "One to declare", &[], ""))
            .option(OptionInfo::flag("tell", "Refuse, and say what was offered", false))
            .option(OptionInfo::flag("promise", "Promise an output of one byte", false))
            .option(OptionInfo::real("gain", "Has no effect", 0.5..=2.0, 1.0))
    }

    fn plan(options: &Options, input: &Layout) -> Result<Stage> {
        if options.flag("tell")? {
            let (fill, gain) = (options.get("host:fill"), options.real("gain")?);
            return Err(Error::unsupported(format_args!("{input:?}, fill {fill:?}, gain {gain}")));
        }
        if options.text("in")? == "plan" {
            commit(options.text("fault")?, Vec::new())?;
        }
        let stage = Stage::default().with_trait(options.text("trait")?);
        Ok(if options.flag("promise")? { stage.output(Layout::bytes([1])) } else { stage })
    }

    fn encode(options: &Options, _: &Layout, mut data: Vec<u8>) -> Result<Vec<u8>> {
        let fault = if data[0] == POISON { options.text("fault")? } else { "none" };
        if fault == "remember" {
            REMEMBERED.set(data.clone());
        }
        let mut stream = vec![0];
        if options.text("in")? == "decode" {
            stream[0] = FAULTS.iter().position(|known| *known == fault).unwrap_or(0) as u8;
        } else {
            data = commit(fault, data)?;
            if fault == "huge" {
                return Ok(data);
            }
        }
        for run in data.chunk_by(|a, b| a == b) {
            stream.push(run[0]);
            stream.extend((run.len() as u32).to_le_bytes());
        }
        Ok(stream)
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Vec<u8>> {
        let mut data = Vec::with_capacity(output.byte_len());
        for &[byte, a, b, c, d] in stream[1..].as_chunks().0 {
            data.resize(data.len() + u32::from_le_bytes([a, b, c, d]) as usize, byte);
        }
        commit(FAULTS[usize::from(stream[0])], data)
    }
}

fn commit(fault: &str, mut data: Vec<u8>) -> Result<Vec<u8>> {
    match fault {
        "trap" => std::process::abort(),
        "divide" => {
            let zero = black_box(0_u32);
            // SAFETY: none. Without this Rust checks the divisor, and the CPU never sees it.
            unsafe { std::hint::assert_unchecked(zero != 0) };
            black_box(black_box(7) / zero);
        }
        // SAFETY: none. This should reach the guard pages.
        "stray" => _ = unsafe { (black_box(0xffff_0000_usize) as *const u8).read_volatile() },
        "loop" => while black_box(true) {},
        "memory" => loop {
            black_box(Vec::<u8>::with_capacity(32 << 20)).leak();
        },
        "stack" => _ = recurse(0),
        "wrong" => data[1] ^= 1,
        "short" => _ = data.pop(),
        "huge" => data = vec![0; 200 << 20],
        "refuse" => return Err(Error::failed("no thanks\x1b[2J")),
        "wear" => {
            // The second call on an instance finds it spoilt.
            assert!(REMEMBERED.replace(vec![1]).is_empty());
        }
        "remember" => data = REMEMBERED.with_borrow(Vec::clone),
        "floats" => {
            for float in data.as_chunks_mut().0 {
                *float = (f32::from_le_bytes(*float) * black_box(1.0)).to_le_bytes();
            }
        }
        _ => {}
    }
    Ok(data)
}

/// Uses the real stack, and none of the one in the guest's own memory.
fn recurse(depth: u32) -> u32 {
    static mut NEXT: fn(u32) -> u32 = recurse;
    // SAFETY: nothing writes to it. The volatile read keeps the recursion from becoming a loop.
    let next = unsafe { (&raw const NEXT).read_volatile() };
    next(depth + 1).wrapping_mul(3)
}

h5zwasm_sdk::export!(Faulty);
