//! Uses and misuses CUDA devices to order, and logs what comes of it. It compresses nothing.

use std::cell::Cell;

use h5zwasm_sdk::cuda::{Argument, Buffer, Geometry, Module, Queue, count};
use h5zwasm_sdk::{Block, Choice, Compressor, Info, Layout, Options, Result, Stage, log};

#[derive(Choice, Clone, Copy, Default)]
enum Act {
    #[default]
    Count,
    Relay,
    Misuse,
    Peek,
    Trap,
    Keep,
}

#[derive(Options)]
struct Settings {
    /// What to do
    act: Act,
}

const SOURCE: &str = include_str!("kernels.cu");
const WARP: Geometry = Geometry { grid: (1, 1, 1), block: (32, 1, 1), shared_bytes: 0 };

struct Offload;

impl Compressor for Offload {
    type Options = Settings;

    fn describe() -> Info {
        Info::new("offload", "1.0.0", "Uses CUDA devices to order")
    }

    fn plan(_: &Settings, _: &Layout) -> Result<Stage> {
        assert_eq!(count(), 0);
        Ok(Stage::default())
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        match options.act {
            Act::Count => log(format_args!("{} devices", count())),
            Act::Relay => relay(block.bytes())?,
            Act::Misuse => misuse()?,
            Act::Peek => {
                let [first, queue] = [Queue::open(0)?, Queue::open(0)?];
                let buffer = first.allocate(4096)?;
                log(format_args!("it holds {:?}", queue.download(&buffer.at(4094), 2)?));
                queue.upload(&buffer.at(4094), &[7, 7])?;
            }
            Act::Trap => {
                let queue = Queue::open(0)?;
                let (buffer, _event) = (queue.allocate(8 << 20)?, queue.mark()?);
                queue.upload(&buffer.at(0), block.bytes())?;
                panic!("on purpose");
            }
            Act::Keep => {
                thread_local!(static KEPT: Cell<Option<Buffer>> = const { Cell::new(None) });
                let old = KEPT.replace(Some(Queue::open(0)?.allocate(16)?));
                log(format_args!("it has kept {:?}", old.map(|buffer| buffer.size())));
            }
        }
        Ok(block.into_bytes())
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        Block::from_bytes(output, stream)
    }
}

fn arguments(buffer: &Buffer, offset: u64, count: u32) -> Vec<Argument<'_>> {
    let count = Argument::Scalar(count.to_le_bytes().into());
    vec![Argument::Memory(buffer.at(offset)), count, Argument::Scalar(vec![1])]
}

/// Takes three bytes of every eight from the first device to the last, and adds one to each.
fn relay(data: &[u8]) -> Result<()> {
    let (first, last, rows) = (Queue::open(0)?, Queue::open(count() - 1)?, data.len() as u64 / 8);
    let (whole, sparse) = (first.allocate(8 * rows)?, last.allocate(5 * rows)?);
    first.upload(&whole.at(0), data)?;
    last.wait_for(&first.mark()?)?;
    last.copy(&sparse.at(0), 5, &whole.at(1), 8, 3, rows)?;
    let dense = last.allocate(3 * rows)?;
    last.copy(&dense.at(0), 3, &sparse.at(0), 5, 3, rows)?;
    last.launch(&Module::compile(SOURCE)?, "add", WARP, &arguments(&dense, 0, 3 * rows as u32))?;
    let wanted = data.chunks(8).flat_map(|row| &row[1..4]).map(|byte| byte.wrapping_add(1));
    log(format_args!("relayed: {}", wanted.eq(last.download(&dense.at(0), 3 * rows)?)));
    Ok(())
}

fn misuse() -> Result<()> {
    let (queue, other, module) = (Queue::open(0)?, Queue::open(1)?, Module::compile(SOURCE)?);
    let (buffer, good) = (queue.allocate(100)?, |buffer| arguments(buffer, 0, 1));
    let invalid = Module::from_ptx(".entry add(.param .u64 a, .param .u32 b, .param .u8 c) {}")?;
    let results = [
        Queue::open(2).map(drop),
        queue.allocate(1 << 40).map(drop),
        (0..9).map(|_| queue.allocate(32 << 20)).collect::<Result<Vec<_>, _>>().map(drop),
        queue.upload(&buffer.at(99), &[0; 2]),
        queue.download(&buffer.at(u64::MAX), 2).map(drop),
        other.upload(&buffer.at(0), &[0]),
        queue.copy(&buffer.at(0), 10, &buffer.at(50), 10, 5, 6),
        queue.copy(&buffer.at(0), 2, &buffer.at(50), 10, 5, 2),
        queue.launch(&module, "subtract", WARP, &good(&buffer)),
        queue.launch(&module, "add", WARP, &good(&buffer)[..2]),
        queue.launch(&module, "add", WARP, &arguments(&buffer, 101, 1)),
        queue.launch(&module, "add", Geometry { block: (64, 32, 1), ..WARP }, &good(&buffer)),
        queue.launch(&invalid, "add", WARP, &good(&buffer)),
        Module::from_ptx("\x7fELF .entry a() {}").map(drop),
        Module::compile("no CUDA").map(drop),
    ];
    results
        .into_iter()
        .for_each(|result| log(result.map_or_else(|it| it.message, |()| "done".into())));
    Ok(())
}

h5zwasm_sdk::export!(Offload);
