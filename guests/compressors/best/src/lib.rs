//! `best`: tries its children on each block, in parallel, and keeps the smallest result.
//!
//! A child is a whole pipeline that is nested in the spec. Each codes the block in full, and one
//! that fails is passed over. In contrast, `auto` estimates from samples among methods of its own,
//! and `opt` searches over a child's settings.
//!
//! The stream is the child's frame, and then the letter of that child. See `docs/streams.md`.

use h5zwasm_sdk::{
    Block, Child, Compressor, Element, Error, Info, Layout, Options, Result, Stage, Worker,
};

#[derive(Options)]
struct Candidates {
    /// One to try
    a: Child,
    /// Another
    b: Child,
    /// Another
    c: Option<Child>,
    /// Another
    d: Option<Child>,
    /// Another
    e: Option<Child>,
    /// Another
    f: Option<Child>,
}

impl Candidates {
    fn all(&self) -> impl Iterator<Item = &Child> {
        let Self { a, b, c, d, e, f } = self;
        [a, b].into_iter().chain([c, d, e, f].into_iter().flatten())
    }
}

struct Best;

impl Compressor for Best {
    type Options = Candidates;

    fn describe() -> Info {
        let summary = "Tries its children on each block, and keeps the smallest";
        Info::new("best", env!("CARGO_PKG_VERSION"), summary).elements(Element::NUMBERS)
    }

    fn plan(options: &Candidates, input: &Layout) -> Result<Stage> {
        options.all().try_fold(Stage::default(), |stage, child| child.plan(input, stage))
    }

    fn encode(options: &Candidates, block: Block) -> Result<Vec<u8>> {
        let job = |child: &Child| [child.name().as_bytes(), &block.layout().to_bytes()].concat();
        let (streams, failures): (Vec<_>, Vec<_>) =
            Self::map(block.bytes(), options.all().map(job)).into_iter().partition(Result::is_ok);
        // Of equals the first wins, so the choice doesn't depend on who finished when.
        let smallest = streams.into_iter().min_by_key(|stream| stream.as_ref().map_or(0, Vec::len));
        smallest
            .or(failures.into_iter().next())
            .unwrap_or(Err(Error::bad_option("it has no child")))
    }

    fn decode(output: &Layout, _: u32, stream: Vec<u8>) -> Result<Block> {
        let (letter, frame) = stream.split_last().ok_or(Error::corrupt("the stream is empty"))?;
        child(*letter).decode(output, frame)
    }
}

impl Worker for Best {
    /// Runs one child on a block. A job is the child's letter, and then the block's layout.
    fn run(data: &[u8], job: &[u8]) -> Result<Vec<u8>> {
        let (letter, layout) = job.split_first().ok_or(Error::failed("the job is empty"))?;
        let mut stream = child(*letter).encode(&Layout::from_bytes(layout)?, data)?;
        stream.push(*letter);
        Ok(stream)
    }
}

fn child(letter: u8) -> Child {
    Child::new(&char::from(letter).to_string())
}

h5zwasm_sdk::export!(Best, worker = Best);
