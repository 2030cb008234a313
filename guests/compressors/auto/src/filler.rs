//! Detection of a filler: a frequent value that has nothing to do with its neighbours.
//!
//! An example is the marker for land in an ocean field. Each step to or from it would be a huge
//! prediction error, so it is run-length coded apart and the predictor skips its places. It is
//! found from the data, and needn't be the dataset's declared fill value.

use std::ops::Range;

use h5zwasm_field::bytes::{Reader, damaged, put_number, sound};
use h5zwasm_field::holes::runs;
use h5zwasm_field::numbers;
use h5zwasm_predict::{Word, spread};
use h5zwasm_sdk::Result;

/// How many places, and how many ends of runs, are sampled. More would find rarer fillers, and take
/// longer. The decoder doesn't depend on it.
const SAMPLES: usize = 512;
/// How many more bits a step from the filler must take, on average, than other steps do. A tuning
/// choice: a lower one also takes out values that the predictor would have coded cheaply.
const MIN_JUMP: u32 = 3;

/// The filler's value and its runs. A block without a filler has no runs.
pub struct Filler<W> {
    pub value: W,
    pub runs: Vec<Range<usize>>,
}

impl<W: Word> Filler<W> {
    fn none() -> Self {
        Self { value: W::zeroed(), runs: Vec::new() }
    }

    /// Takes the commonest value of a sample as the filler, if it occurs three times there and
    /// stands out by [`MIN_JUMP`]. `lane` is how far back a word's neighbour is.
    pub fn find(words: &[W], lane: usize) -> Self {
        let places = || spread(SAMPLES.min(words.len() - lane), words.len() - lane);
        let mut sample: Vec<u64> = places().map(|at| words[at].into()).collect();
        sample.sort_unstable();
        let commonest = sample.chunk_by(|a, b| a == b).max_by_key(|same| same.len());
        let Some(&[value, _, _, ..]) = commonest else { return Self::none() };

        let bits = |a: W, b: u64| u64::BITS - a.minus(W::wrap(b)).zigzag().into().leading_zeros();
        let pairs = places().map(|at| (words[at], words[at + lane].into()));
        let steps =
            pairs.filter(|&(a, b)| a.into() != value && b != value).map(|(a, b)| bits(a, b));
        let edges = runs(words, W::wrap(value)).take(SAMPLES).filter_map(|run| words.get(run.end));
        if mean(edges.map(|word| bits(*word, value))) < mean(steps) + MIN_JUMP {
            return Self::none();
        }
        Self { value: W::wrap(value), runs: runs(words, W::wrap(value)).collect() }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put_number(out, self.runs.len());
        if !self.runs.is_empty() {
            out.extend_from_slice(bytemuck::bytes_of(&self.value));
            let ends = [0].into_iter().chain(self.runs.iter().map(|run| run.end));
            let gaps = self.runs.iter().zip(ends).map(|(run, end)| run.start - end);
            let lengths = gaps.chain(self.runs.iter().map(|run| run.len() - 1));
            numbers::encode(out, lengths.map(|it| (it as u32).unzigzag()).collect());
        }
    }

    pub fn read(reader: &mut Reader, count: usize) -> Result<Self> {
        let len = match reader.number()? {
            0 => return Ok(Self::none()),
            len => Some(len).filter(|len| *len <= count).ok_or_else(damaged)?,
        };
        let value = bytemuck::pod_read_unaligned(reader.take(size_of::<W>())?);
        let mut numbers = numbers::Decoder::new(reader, 2 * len)?;
        let (gaps, lengths) = numbers.take(2 * len).split_at(len);
        let (mut runs, mut end) = (Vec::with_capacity(len), 0_usize);
        for (gap, length) in gaps.iter().zip(lengths) {
            let start = end.saturating_add(gap.zigzag() as usize);
            end = start.saturating_add(length.zigzag() as usize).saturating_add(1);
            sound(end <= count)?;
            runs.push(start..end);
        }
        numbers.finish().map(|()| Self { value, runs })
    }
}

fn mean(numbers: impl Iterator<Item = u32>) -> u32 {
    let (sum, count) = numbers.fold((0, 0), |(sum, count), number| (sum + number, count + 1));
    (sum + count / 2) / count.max(1)
}
