//! A collective compressor that checks what its ranks tell each other, and misbehaves to order.

use std::hint::black_box;

use h5zwasm_sdk::{
    Block, Child, Choice, Compressor, Element, Error, Group, Info, Layout, Options, Result, Stage,
};

/// It fails on blocks that start with this byte.
const POISON: u8 = 0xbd;

#[derive(Choice, Clone, Copy, PartialEq)]
enum Fault {
    Trap,
    Loop,
    Refuse,
    /// It returns while the others go on.
    Leave,
    /// It broadcasts while the others gather.
    Mismatch,
    /// It calls its child with other options than the rest of its worker group.
    OtherChild,
    /// The stream tells the number of ranks.
    Tell,
    /// The stream has `decode` encode with the child.
    Borrow,
}

#[derive(Options)]
struct Settings {
    #[option(default = "lz4")]
    child: Child,
    fault: Option<Fault>,
    /// The rank that has the fault [default: the last]
    on: Option<usize>,
    /// Whether to log its place
    #[option(default = false)]
    say: bool,
}

struct Ranks;

impl Compressor for Ranks {
    type Options = Settings;

    fn describe() -> Info {
        Info::new("ranks", "1", "Talks to other ranks for nothing").elements(Element::NUMBERS)
    }

    fn plan(options: &Settings, input: &Layout) -> Result<Stage> {
        options.child.plan(input, Stage::default().with_trait("collective"))
    }

    fn encode(options: &Settings, block: Block) -> Result<Vec<u8>> {
        let (group, data) = (Group::here(), block.bytes());
        let Group { rank, size, worker_group, worker_groups, .. } = group;
        if options.say {
            h5zwasm_sdk::log(format_args!("{rank} of {size} in {worker_group} of {worker_groups}"));
        }
        let is_due = data[0] == POISON && rank == options.on.unwrap_or(size - 1);
        let mut child = options.child.clone();
        match options.fault.filter(|_| is_due) {
            Some(Fault::Trap) => panic!("a rank gives up"),
            Some(Fault::Loop) => loop {
                black_box(());
            },
            Some(Fault::Refuse) => return Err(Error::failed("a rank refuses")),
            Some(Fault::Leave) => return Ok(Vec::new()),
            Some(Fault::Mismatch) => _ = group.broadcast(0, &[]),
            Some(Fault::OtherChild) => child = child.with("level", 1),
            Some(Fault::Tell | Fault::Borrow) | None => {}
        }

        let part = &data[data.len() * rank / size..data.len() * (rank + 1) / size];
        let whole = group.all_gather(part)?.concat();
        let last = group.broadcast(size - 1, if rank == size - 1 { &whole } else { &[] })?;
        if last != data {
            return Err(Error::failed("the ranks' data is wrong"));
        }
        // Only the first rank has anything to add here.
        if group.all_gather(if rank == 0 { part } else { &[] })?[1..]
            .iter()
            .any(|it| !it.is_empty())
        {
            return Err(Error::failed("an empty part has arrived with data"));
        }
        let mut stream = child.encode(block.layout(), data)?;
        if group.all_gather(&stream)?.iter().any(|other| *other != stream) {
            return Err(Error::failed("the ranks' streams differ"));
        }
        stream.push(match options.fault {
            Some(Fault::Tell) => size as u8,
            Some(Fault::Borrow) => POISON,
            _ => 0,
        });
        Ok(stream)
    }

    fn decode(output: &Layout, _: u32, mut stream: Vec<u8>) -> Result<Block> {
        if Group::here().size > 1 {
            return Err(Error::failed("it has ranks while it decodes"));
        }
        let (child, last) = (Child::new("child"), stream.pop());
        let block = child.decode(output, &stream)?;
        if last == Some(POISON) {
            child.encode(output, block.bytes())?;
        }
        Ok(block)
    }
}

h5zwasm_sdk::export!(Ranks);
