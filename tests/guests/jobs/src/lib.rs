//! A compressor that spreads nested jobs over the host's threads, and then asks its child.

use std::hint::black_box;

use h5zwasm_sdk::{
    Block, Child, Choice, Compressor, Element, Error, Info, Layout, Options, Result, Stage, Worker,
};

#[derive(Choice, Clone, Copy)]
enum Leaf {
    Sum,
    Panic,
    Loop,
    Recurse,
}

#[derive(Options)]
struct Settings {
    child: Child,
    /// Jobs on each level
    #[option(default = 3)]
    count: u16,
    #[option(default = 2)]
    depth: u8,
    #[option(default = Leaf::Sum)]
    leaf: Leaf,
    /// Overrides the child's `level`
    level: Option<i32>,
}

impl Settings {
    fn child(&self) -> Child {
        self.level.iter().fold(self.child.clone(), |child, level| child.with("level", level))
    }
}

struct Jobs;

impl Compressor for Jobs {
    type Options = Settings;

    fn describe() -> Info {
        Info::new("jobs", "1", "Runs jobs for nothing").elements(Element::NUMBERS)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        options.child().plan(input, Stage::default())
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        let [low, high] = options.count.to_le_bytes();
        let found = Self::run(block.bytes(), &[options.depth, options.leaf as u8, low, high])?;
        let leaves = usize::from(options.count).pow(options.depth.into());
        if found != vec![sum(block.bytes()); leaves] {
            return Err(Error::failed("the jobs' results are wrong"));
        }
        options.child().encode(block.layout(), block.bytes())
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        Child::new("child").decode(output, &stream)
    }
}

impl Worker for Jobs {
    fn run(data: &[u8], job: &[u8]) -> Result<Vec<u8>> {
        match *job {
            [0, 0, ..] => Ok(vec![sum(data)]),
            [0, 1, ..] => panic!("a job gives up"),
            [0, 2, ..] => loop {
                black_box(());
            },
            [0, ..] => Ok(vec![recurse(0)]),
            [depth, leaf, low, high] => {
                let jobs =
                    (0..u16::from_le_bytes([low, high])).map(|_| [depth - 1, leaf, low, high]);
                Ok(Self::map(data, jobs).into_iter().collect::<Result<Vec<_>>>()?.concat())
            }
            _ => Err(Error::failed("this is no job")),
        }
    }
}

fn sum(data: &[u8]) -> u8 {
    data.iter().fold(0, |sum, byte| sum.wrapping_add(*byte))
}

/// Uses the real stack, and none of the one in the guest's own memory.
fn recurse(depth: u8) -> u8 {
    static mut NEXT: fn(u8) -> u8 = recurse;
    // SAFETY: nothing writes to it. The volatile read keeps the recursion from becoming a loop.
    unsafe { (&raw const NEXT).read_volatile()(depth).wrapping_mul(3) }
}

h5zwasm_sdk::export!(Jobs, worker = Jobs);
