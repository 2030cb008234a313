//! A run-length coder that misbehaves to order, for tests.
//!
//! A fault strikes only blocks that start with `POISON`, so that a dataset can have healthy chunks
//! too. The stream's first byte names the fault that `decode` should commit.

use std::cell::RefCell;
use std::hint::black_box;

use h5zwasm_sdk::{
    Block, Choice, Compressor, Element, Error, Info, Layout, Options, Result, Stage,
};

const POISON: u8 = 0xbd;

macro_rules! faults {
    ($($name:ident),*) => {
        #[derive(Choice, Clone, Copy, PartialEq)]
        enum Fault { $($name),* }
        const FAULTS: &[Fault] = &[$(Fault::$name),*];
    };
}
faults!(
    None, Trap, Divide, Stray, Loop, Memory, Stack, Wrong, Short, Huge, Refuse, Wear, Remember,
    Floats, Panic
);

#[derive(Choice, PartialEq)]
enum Place {
    Plan,
    Encode,
    Decode,
}

#[derive(Options)]
struct Settings {
    /// What goes wrong
    #[option(default = Fault::None)]
    fault: Fault,
    /// Where
    #[option(default = Place::Encode)]
    r#in: Place,
    /// One to declare
    #[option(default = "")]
    r#trait: String,
    /// Refuse, and say what was offered
    #[option(default = false)]
    tell: bool,
    /// Promise an output of one byte
    #[option(default = false)]
    promise: bool,
    /// Has no effect
    #[option(default = 1.0, min = 0.5, max = 2.0)]
    gain: f64,
    #[option(host = "fill")]
    fill: Option<Vec<u8>>,
}

thread_local! {
    static REMEMBERED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

struct Faulty;

impl Compressor for Faulty {
    type Options = Settings;

    fn describe() -> Info {
        Info::new("faulty", "0", "Misbehaves \x1b[31mto order")
            .elements(&[Element::F32, Element::I16])
            .max_rank(3)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        if options.tell {
            let Settings { fill, gain, .. } = options;
            return Err(Error::unsupported(format_args!("{input:?}, fill {fill:?}, gain {gain}")));
        }
        if options.r#in == Place::Plan {
            commit(options.fault, Vec::new())?;
        }
        let stage = Stage::default().with_trait(&options.r#trait);
        Ok(if options.promise { stage.output(Layout::bytes([1])) } else { stage })
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        let mut data = block.into_bytes();
        let fault = if data[0] == POISON { options.fault } else { Fault::None };
        if fault == Fault::Remember {
            REMEMBERED.set(data.clone());
        }
        let mut stream = vec![0];
        if options.r#in == Place::Decode {
            stream[0] = fault as u8;
        } else {
            data = commit(fault, data)?;
            if fault == Fault::Huge {
                return Ok(data);
            }
        }
        for run in data.chunk_by(|a, b| a == b) {
            stream.push(run[0]);
            stream.extend((run.len() as u32).to_le_bytes());
        }
        Ok(stream)
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        let mut data = Vec::with_capacity(output.byte_len());
        for &[byte, a, b, c, d] in stream[1..].as_chunks().0 {
            data.resize(data.len() + u32::from_le_bytes([a, b, c, d]) as usize, byte);
        }
        let data = commit(FAULTS[usize::from(stream[0])], data)?;
        // A layout of its own, so that a wrong length gets past the SDK and reaches the host.
        Block::from_bytes(&Layout::bytes([data.len()]), data)
    }
}

fn commit(fault: Fault, mut data: Vec<u8>) -> Result<Vec<u8>> {
    match fault {
        Fault::Trap => std::process::abort(),
        Fault::Divide => {
            let zero = black_box(0_u32);
            // SAFETY: none. Without this Rust checks the divisor, and the CPU never sees it.
            unsafe { std::hint::assert_unchecked(zero != 0) };
            black_box(black_box(7) / zero);
        }
        // SAFETY: none. This should reach the guard pages.
        Fault::Stray => _ = unsafe { (black_box(0xffff_0000_usize) as *const u8).read_volatile() },
        Fault::Loop => while black_box(true) {},
        Fault::Memory => loop {
            black_box(Vec::<u8>::with_capacity(32 << 20)).leak();
        },
        Fault::Stack => _ = recurse(0),
        Fault::Wrong => data[1] ^= 1,
        Fault::Short => _ = data.pop(),
        Fault::Huge => data = vec![0; 200 << 20],
        Fault::Refuse => return Err(Error::failed("no thanks\x1b[2J")),
        Fault::Wear => {
            // The second call on an instance finds it spoilt.
            assert!(REMEMBERED.replace(vec![1]).is_empty());
        }
        Fault::Remember => data = REMEMBERED.with_borrow(Vec::clone),
        Fault::Floats => {
            for float in data.as_chunks_mut().0 {
                *float = (f32::from_le_bytes(*float) * black_box(1.0)).to_le_bytes();
            }
        }
        Fault::Panic => panic!("{} bytes are too many", data.len()),
        Fault::None => {}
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
