//! Running trials on all MPI ranks and their threads.
//!
//! A round's candidates are dealt out to the ranks, which then exchange only the outcomes. Each
//! rank keeps its best streams, and only the winner's is sent at the end.

use bytemuck::{bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};
use h5zwasm_sdk::{Block, Child, Error, Group, Layout, Result, Worker};

use crate::goal::{Candidate, Goal, Outcome};
use crate::quality::{self, Limits, Reference};

/// The letter that names the child `fallback` in a stream.
pub const FALLBACK: u8 = b'z';

/// The option by which a child is told that the mean error counts, and not the greatest.
pub const FAVOUR_PSNR: &str = "favour_psnr";

pub fn child(letter: u8) -> Child {
    Child::new(&if letter == FALLBACK { "fallback".into() } else { char::from(letter).to_string() })
}

/// A child with one option set to a value.
pub fn with(child: &Child, option: &str, value: f64) -> Child {
    // An integer option takes no exponent, and a spec no hundreds of digits.
    let is_whole = value.fract() == 0.0 && value.abs() < 1e19;
    child.clone().with(option, if is_whole { format!("{value}") } else { format!("{value:e}") })
}

/// One chunk's trials, as one rank sees them.
pub struct Trials {
    group: Group,
    goal: Goal,
    /// What every job gets: the limits, the option's name, the letters of the children that are to
    /// favour PSNR, the layout, the sorted keys and the chunk, behind their six lengths.
    shared: Vec<u8>,
    /// For each child, the best outcome that this rank has made, with its stream.
    kept: Vec<(Outcome, Vec<u8>)>,
    /// Why the fallback has failed here.
    failure: Option<Error>,
}

impl Trials {
    pub fn new(
        block: Block,
        reference: Reference,
        option: &str,
        favoured: &[u8],
        goal: Goal,
    ) -> Self {
        let layout = block.layout().to_bytes();
        let parts: [&[u8]; 6] = [
            bytes_of(&reference.limits),
            option.as_bytes(),
            favoured,
            &layout,
            &reference.sorted,
            block.bytes(),
        ];
        let shared = [bytes_of(&parts.map(<[u8]>::len)), &parts.concat()].concat();
        Self { group: Group::here(), goal, shared, kept: Vec::new(), failure: None }
    }

    /// Tries a round's candidates, and returns the outcomes in their order. All ranks must call it.
    pub fn run(&mut self, round: &[Candidate]) -> Result<Vec<Outcome>> {
        let Group { size, worker_group, worker_groups, .. } = self.group;
        let own: Vec<_> = round.iter().skip(worker_group).step_by(worker_groups).collect();
        let mut outcomes = Vec::new();
        // All of a batch's streams are in memory at once, so a batch has about 128 MiB of input,
        // and at least four jobs.
        for batch in own.chunks(4 + (128 << 20) / self.shared.len()) {
            let jobs = batch.iter().map(|candidate| bytes_of(*candidate));
            // A job has no ranks to hand to its child.
            let results = match worker_groups == size {
                true => Self::map(&self.shared, jobs),
                false => jobs.map(|job| <Self as Worker>::run(&self.shared, job)).collect(),
            };
            outcomes.extend(batch.iter().zip(results).map(|(it, result)| self.keep(**it, result)));
        }
        let gathered = self.group.all_gather(cast_slice(&outcomes))?;
        let all: Vec<Outcome> = pod_collect_to_vec(&gathered.concat());
        let of = |candidate| all.iter().find(|it| bytes_of(&it.candidate) == bytes_of(candidate));
        let found = round.iter().map(|candidate| of(candidate).copied());
        found.collect::<Option<_>>().ok_or(Error::failed("a rank has left out a trial"))
    }

    fn keep(&mut self, candidate: Candidate, result: Result<Vec<u8>>) -> Outcome {
        let (rank, is_fallback) = (self.group.rank as u64, candidate.letter == FALLBACK.into());
        let mut stream = match result {
            Ok(stream) => stream,
            Err(error) => {
                self.failure = is_fallback.then_some(error).or(self.failure.take());
                let [size, excess, squares, seconds] = [f64::INFINITY; 4];
                return Outcome { candidate, size, excess, squares, seconds, rank };
            }
        };
        let record = stream.split_off(stream.len() - size_of::<Outcome>());
        let outcome = Outcome { rank, ..pod_read_unaligned(&record) };
        let rival = self.kept.iter().position(|it| it.0.candidate.letter == candidate.letter);
        if (is_fallback || self.goal.admits(&outcome))
            && rival.is_none_or(|at| self.goal.order(&outcome, &self.kept[at].0).is_lt())
        {
            rival.map(|at| self.kept.swap_remove(at));
            self.kept.push((outcome, stream));
        }
        outcome
    }

    /// Brings the stream of a child's best outcome to rank 0. All ranks must call it.
    pub fn stream_of(mut self, winner: &Outcome) -> Result<Vec<u8>> {
        let is_winner = |it: &Outcome| bytes_of(&it.candidate) == bytes_of(&winner.candidate);
        let own = self.kept.into_iter().find(|it| is_winner(&it.0)).map(|it| it.1);
        if own.is_none() && winner.rank == self.group.rank as u64 {
            return Err(self.failure.take().unwrap_or(Error::failed("the best stream is lost")));
        }
        match (own.unwrap_or_default(), winner.rank as usize) {
            (own, 0) => Ok(own),
            (own, root) => self.group.broadcast(root, &own),
        }
    }
}

impl Worker for Trials {
    /// Runs one trial. Returns the stream, unless it misses a limit, followed by the [`Outcome`].
    fn run(shared: &[u8], job: &[u8]) -> Result<Vec<u8>> {
        let (lens, mut rest) = shared.split_at(size_of::<[usize; 6]>());
        let [limits, option, favoured, layout, sorted, data] =
            pod_read_unaligned::<[usize; 6]>(lens).map(|len| rest.split_off(..len).unwrap_or(&[]));
        let (limits, layout): (Limits, _) =
            (pod_read_unaligned(limits), Layout::from_bytes(layout)?);
        let candidate @ Candidate { letter, value } = pod_read_unaligned(job);

        let mut child = child(letter as u8);
        if !value.is_nan() {
            child = with(&child, &String::from_utf8_lossy(option), value);
        }
        if favoured.contains(&(letter as u8)) {
            child = child.with(FAVOUR_PSNR, "true");
        }
        let (mut stream, time) = child.encode_timed(&layout, data)?;
        let (size, seconds) = (stream.len() as f64, time.as_secs_f64());
        // The host has checked that the fallback is lossless.
        let quality::Measure { excess, squares } = match letter as u8 {
            FALLBACK => quality::Measure { excess: f64::NEG_INFINITY, squares: 0.0 },
            _ => quality::measure(&limits, sorted, data, &child.decode(&layout, &stream)?)?,
        };
        stream.push(letter as u8);
        stream.truncate(if excess > 0.0 { 0 } else { stream.len() });
        stream.extend(bytes_of(&Outcome { candidate, size, excess, squares, seconds, rank: 0 }));
        Ok(stream)
    }
}
