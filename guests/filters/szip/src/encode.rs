//! From samples to scan lines, with the shortest code for each block.

use h5zwasm_sdk::{Error, Result};

use crate::{Params, SEGMENT_BLOCKS, TO_SEGMENT_END};

/// Returns `stream` with the lines of `data` behind it.
pub fn lines(params: Params, data: &[u8], stream: Vec<u8>) -> Result<Vec<u8>> {
    let (mut writer, mut samples) = (Writer { stream, pending: 0, count: 0, params }, Vec::new());
    for line in data.chunks(params.line * params.size()) {
        let (pairs, words) =
            (line.as_chunks().0.iter().copied(), line.as_chunks().0.iter().copied());
        samples.clear();
        match (params.size(), params.is_big_endian) {
            (1, _) => samples.extend(line.iter().copied().map(u32::from)),
            (2, false) => samples.extend(pairs.map(u16::from_le_bytes).map(u32::from)),
            (2, true) => samples.extend(pairs.map(u16::from_be_bytes).map(u32::from)),
            (_, false) => samples.extend(words.map(u32::from_le_bytes)),
            (_, true) => samples.extend(words.map(u32::from_be_bytes)),
        }
        if samples.iter().fold(0, |all, sample| all | sample) > params.greatest() {
            return Err(Error::unsupported("a value has more bits than its type's precision"));
        }
        let reference = params.is_predicted.then_some(samples[0]);
        if params.is_predicted {
            for at in (1..samples.len()).rev() {
                samples[at] = mapped(samples[at], samples[at - 1], params.greatest());
            }
            samples[0] = 0;
        }
        samples.resize(params.blocks() * params.block, 0);
        writer.line(&samples, reference);
    }
    let Writer { mut stream, pending, count, .. } = writer;
    stream.extend(&((pending << (32 - count)) as u32).to_be_bytes()[..count.div_ceil(8) as usize]);
    Ok(stream)
}

/// The code for a sample's difference from `last`. Signs alternate as long as both fit.
fn mapped(sample: u32, last: u32, greatest: u32) -> u32 {
    match (sample.abs_diff(last), last.min(greatest - last)) {
        (distance, room) if distance <= room => 2 * distance - u32::from(sample < last),
        (distance, room) => room + distance,
    }
}

/// The one code for a pair of small numbers.
fn paired(&[first, second]: &[u32; 2]) -> u64 {
    let sum = u64::from(first) + u64::from(second);
    sum * (sum + 1) / 2 + u64::from(second)
}

struct Writer {
    stream: Vec<u8>,
    /// Its low `count` bits come next. There are fewer than 32.
    pending: u64,
    count: u32,
    params: Params,
}

impl Writer {
    /// With a `reference`, the first of `codes` is a zero that stands for nothing.
    fn line(&mut self, codes: &[u32], mut reference: Option<u32>) {
        for segment in codes.chunks(SEGMENT_BLOCKS * self.params.block) {
            let mut blocks = segment.chunks(self.params.block).peekable();
            let is_zero = |block: &&[u32]| block.iter().all(|code| *code == 0);
            while let Some(block) = blocks.next() {
                if !is_zero(&block) {
                    self.block(block, reference.take());
                    continue;
                }
                let run = 1 + std::iter::from_fn(|| blocks.next_if(is_zero)).count();
                self.head(0, self.params.id_bits() + 1, reference.take());
                self.unary(match run {
                    ..TO_SEGMENT_END => run - 1,
                    _ if blocks.peek().is_none() => TO_SEGMENT_END - 1,
                    _ => run,
                } as u64);
            }
        }
    }

    fn block(&mut self, block: &[u32], reference: Option<u32>) {
        let (bits, id_bits) = (self.params.bits, self.params.id_bits());
        let (codes, verbatim) = (&block[usize::from(reference.is_some())..], (1 << id_bits) - 1);
        let (count, pairs) = (codes.len() as u64, block.as_chunks().0);
        let high_parts = |low: u32| codes.iter().map(|code| u64::from(code >> low)).sum::<u64>();
        // The best split lies next to the logarithm of the mean.
        let (sum, most) = (high_parts(0), verbatim - 2);
        let guess = (sum / count).checked_ilog2().unwrap_or(0).min(most);
        let splits = guess.saturating_sub(1)..=most.min(guess + 1);
        let lens = splits.map(|low| (high_parts(low) + count * u64::from(low + 1), low));
        let (len, low) = lens.min().expect("the range has the guess");
        let paired_len = || 1 + pairs.iter().map(|pair| paired(pair) + 1).sum::<u64>();

        if sum <= 2 * count && paired_len() < len.min(count * u64::from(bits)) {
            self.head(1, id_bits + 1, reference);
            pairs.iter().for_each(|pair| self.unary(paired(pair)));
        } else if len < count * u64::from(bits) {
            self.head(low + 1, id_bits, reference);
            codes.iter().for_each(|code| self.unary((code >> low).into()));
            codes.iter().for_each(|code| self.put(code & ((1 << low) - 1), low));
        } else {
            self.head(verbatim, id_bits, reference);
            codes.iter().for_each(|code| self.put(*code, bits));
        }
    }

    fn head(&mut self, id: u32, id_bits: u32, reference: Option<u32>) {
        self.put(id, id_bits);
        reference.into_iter().for_each(|sample| self.put(sample, self.params.bits));
    }

    /// So many zeros, and then a one.
    fn unary(&mut self, zeros: u64) {
        (0..zeros / 32).for_each(|_| self.put(0, 32));
        self.put(1, (zeros % 32) as u32 + 1);
    }

    /// Adds up to 32 bits, the highest first.
    fn put(&mut self, value: u32, bits: u32) {
        self.pending = self.pending << bits | u64::from(value);
        self.count += bits;
        if self.count >= 32 {
            self.count -= 32;
            self.stream.extend(((self.pending >> self.count) as u32).to_be_bytes());
        }
    }
}
