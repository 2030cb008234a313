//! Running trials on all MPI ranks and their threads.
//!
//! A round's candidates are dealt out to the ranks, which then exchange only the outcomes. Each
//! rank keeps its best streams, and only the winner's is sent at the end.

use bytemuck::{Zeroable, bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};
use h5zwasm_sdk::{Block, Error, Group, Layout, Metrics, Result, Worker};

use crate::goal::{Candidate, Goal, Outcome};
use crate::quality::{self, Limits, Measure, Reference};
use crate::record;
use crate::variant::{FALLBACK, Variant, with_setting};

/// One chunk's trials, as one rank sees them.
pub struct Trials<'a> {
    group: Group,
    goal: Goal,
    variants: &'a [Variant],
    /// Whether any variant may win with its best setting, and not only the one with the best of all.
    keeps_each: bool,
    /// What every job gets: the limits, the layout, the sorted keys and the chunk, behind their four
    /// lengths.
    shared: Vec<u8>,
    /// The best outcomes that this rank has made, with their streams.
    kept: Vec<(Outcome, Vec<u8>)>,
    /// Why the fallback has failed here.
    failure: Option<Error>,
    /// Why a metric has failed here first.
    unmeasured: Option<Vec<u8>>,
}

impl<'a> Trials<'a> {
    pub fn new(
        block: Block,
        reference: Reference,
        variants: &'a [Variant],
        goal: Goal,
        keeps_each: bool,
    ) -> Self {
        let layout = block.layout().to_bytes();
        let parts: [&[u8]; 4] =
            [bytes_of(&reference.limits), &layout, &reference.sorted, block.bytes()];
        let shared = [bytes_of(&parts.map(<[u8]>::len)), &parts.concat()].concat();
        let (kept, failure, unmeasured) = Default::default();
        Self { group: Group::here(), goal, variants, keeps_each, shared, kept, failure, unmeasured }
    }

    /// Tries a round's candidates, and returns the outcomes in their order. All ranks must call it.
    pub fn run(&mut self, round: &[Candidate]) -> Result<Vec<Outcome>> {
        let Group { size, worker_group, worker_groups, .. } = self.group;
        let own: Vec<_> = round.iter().skip(worker_group).step_by(worker_groups).collect();
        let mut outcomes = Vec::new();
        // All of a batch's streams are in memory at once, so a batch has about 128 MiB of input,
        // and at least four jobs.
        for batch in own.chunks((4 + (128 << 20) / self.shared.len()).min(4096)) {
            let jobs = batch.iter().map(|Candidate { variant, value }| {
                let variant = &self.variants[*variant as usize];
                [&[variant.letter], variant.setting(*value).as_bytes()].concat()
            });
            // A job has no ranks to hand to its child.
            let results = match worker_groups == size {
                true => Trial::map(&self.shared, jobs),
                false => jobs.map(|job| Trial::run(&self.shared, &job)).collect(),
            };
            outcomes.extend(batch.iter().zip(results).map(|(it, result)| self.keep(**it, result)));
        }
        let gathered = self.group.all_gather(cast_slice(&outcomes))?;
        let all: Vec<Outcome> = pod_collect_to_vec(&gathered.concat());
        // No setting can be shown to meet a metric that fails, so the host keeps the chunk as it is.
        if let Some(failed) = all.iter().find(|it| it.is_unmeasured != 0) {
            let own = self.unmeasured.take().unwrap_or_default();
            let message = self.group.broadcast(failed.rank as usize, &own)?;
            return Err(Error::failed(String::from_utf8_lossy(&message)));
        }
        let of = |candidate| all.iter().find(|it| bytes_of(&it.candidate) == bytes_of(candidate));
        let found = round.iter().map(|candidate| of(candidate).copied());
        found.collect::<Option<_>>().ok_or(Error::failed("a rank has left out a trial"))
    }

    fn keep(&mut self, candidate: Candidate, result: Result<Vec<u8>>) -> Outcome {
        let variant = &self.variants[candidate.variant as usize];
        let (rank, is_fallback) = (self.group.rank as u64, variant.letter == FALLBACK);
        let mut stream = match result {
            Ok(stream) => stream,
            Err(error) => {
                self.failure = is_fallback.then_some(error).or(self.failure.take());
                let [size, excess, squares, seconds] = [f64::INFINITY; 4];
                return Outcome {
                    candidate,
                    size,
                    excess,
                    squares,
                    seconds,
                    rank,
                    is_unmeasured: 0,
                };
            }
        };
        let measured: Outcome =
            pod_read_unaligned(&stream.split_off(stream.len() - size_of::<Outcome>()));
        // How long a value is to spell must not decide between settings.
        let searched = variant.searched.as_ref().map_or(0, |it| it.0.len() + record::VALUE_LEN);
        let size = measured.size + (variant.fixed.len() + searched) as f64;
        let outcome = Outcome { candidate, size, rank, ..measured };
        if outcome.is_unmeasured != 0 {
            self.unmeasured.get_or_insert(stream);
            return outcome;
        }
        let is_rival = |(other, _): &(Outcome, _)| match self.keeps_each || is_fallback {
            true => other.candidate.variant == candidate.variant,
            false => self.variants[other.candidate.variant as usize].letter != FALLBACK,
        };
        let rival = self.kept.iter().position(is_rival);
        if (is_fallback || self.goal.admits(&outcome))
            && rival.is_none_or(|at| self.goal.order(&outcome, &self.kept[at].0).is_lt())
        {
            rival.map(|at| self.kept.swap_remove(at));
            self.kept.push((outcome, stream));
        }
        outcome
    }

    /// Brings the stream of the best outcome to rank 0. All ranks must call it.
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

pub struct Trial;

impl Worker for Trial {
    /// A job is a child's letter and a setting. The result is the stream, unless that misses a limit,
    /// or else a metric's message. Then comes the [`Outcome`], whose size leaves out the setting.
    fn run(shared: &[u8], job: &[u8]) -> Result<Vec<u8>> {
        let (lens, mut rest) = shared.split_at(size_of::<[usize; 4]>());
        let [limits, layout, sorted, data] =
            pod_read_unaligned::<[usize; 4]>(lens).map(|len| rest.split_off(..len).unwrap_or(&[]));
        let (limits, layout): (Limits, _) =
            (pod_read_unaligned(limits), Layout::from_bytes(layout)?);
        let (letter, setting) = (job[0], String::from_utf8_lossy(&job[1..]));

        let child = with_setting(letter, &setting);
        let (mut stream, time) = child.encode_timed(&layout, data)?;
        // The host has checked that the fallback is lossless.
        let mut measure = Measure::unmeasured(true);
        if letter != FALLBACK {
            let decoded = child.decode(&layout, &stream)?;
            measure = quality::measure(&limits, sorted, data, &decoded)?;
            if limits.has_metrics != 0 && measure.excess <= 0.0 {
                match Metrics::new("metric").measure(&layout, data, decoded.bytes()) {
                    Ok(scores) => scores.iter().for_each(|score| measure.add(score)),
                    Err(error) => {
                        let outcome = Outcome { is_unmeasured: 1, ..Outcome::zeroed() };
                        return Ok([error.to_string().as_bytes(), bytes_of(&outcome)].concat());
                    }
                }
            }
        }
        let Measure { excess, squares, quality } = measure;
        record::append(&mut stream, letter, &setting, &quality)?;
        let (size, seconds) = ((stream.len() - setting.len()) as f64, time.as_secs_f64());
        stream.truncate(if excess > 0.0 { 0 } else { stream.len() });
        stream.extend(bytes_of(&Outcome { size, excess, squares, seconds, ..Outcome::zeroed() }));
        Ok(stream)
    }
}
