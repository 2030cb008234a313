//! From scan lines back to samples.

use crate::{Params, SEGMENT_BLOCKS, TO_SEGMENT_END};

/// Appends samples until `out` has `len` bytes, unless the stream is damaged.
pub fn lines(params: Params, stream: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    let (mut reader, mut samples) = (Reader { stream, at: 0, params }, Vec::new());
    while out.len() < len {
        reader.line(params.line.min((len - out.len()) / params.size()), &mut samples)?;
        let samples = samples.iter().copied();
        match (params.size(), params.is_big_endian) {
            (1, _) => out.extend(samples.map(|it| it as u8)),
            (2, false) => out.extend(samples.flat_map(|it| (it as u16).to_le_bytes())),
            (2, true) => out.extend(samples.flat_map(|it| (it as u16).to_be_bytes())),
            (_, false) => out.extend(samples.flat_map(u32::to_le_bytes)),
            (_, true) => out.extend(samples.flat_map(u32::to_be_bytes)),
        }
    }
    Some(())
}

struct Reader<'a> {
    stream: &'a [u8],
    /// In bits, the highest of each byte first.
    at: u64,
    params: Params,
}

impl Reader<'_> {
    /// Makes `samples` the first `count` of the next line.
    fn line(&mut self, count: usize, samples: &mut Vec<u32>) -> Option<()> {
        samples.clear();
        while samples.len() < count {
            self.blocks(samples)?;
        }
        samples.truncate(count);
        let greatest = self.params.greatest();
        if samples.iter().fold(0, |all, sample| all | sample) > greatest {
            return None;
        }
        for at in (1..count).filter(|_| self.params.is_predicted) {
            samples[at] = unmap(samples[at], samples[at - 1], greatest);
        }
        Some(())
    }

    /// Adds one block to a line, or a run of zero blocks.
    fn blocks(&mut self, samples: &mut Vec<u32>) -> Option<()> {
        let Params { bits, block, is_predicted, .. } = self.params;
        let (id_bits, blocks) = (self.params.id_bits(), self.params.blocks());
        let (id, done) = (self.take(id_bits)?, samples.len() / block);
        let is_paired = id == 0 && self.take(1)? == 1;
        let end = samples.len() + block;
        // The first sample of a line is the reference for the prediction, and is not coded.
        if is_predicted && samples.is_empty() {
            samples.push(self.take(bits)?);
        }
        let start = samples.len();
        if is_paired {
            while samples.len() < end {
                let code = u64::from(self.unary()?);
                let sum = ((8 * code + 1).isqrt() - 1) / 2;
                let second = code - sum * (sum + 1) / 2;
                samples.extend(samples.len().is_multiple_of(2).then_some((sum - second) as u32));
                samples.push(second as u32);
            }
        } else if id == 0 {
            let run = match (self.unary()? as usize).min(blocks + 1) + 1 {
                TO_SEGMENT_END => (blocks - done).min(SEGMENT_BLOCKS - done % SEGMENT_BLOCKS),
                run => run - usize::from(run > TO_SEGMENT_END),
            };
            samples.resize((done + run <= blocks).then(|| (done + run) * block)?, 0);
        } else if id == (1 << id_bits) - 1 {
            for _ in start..end {
                samples.push(self.take(bits)?);
            }
        } else {
            for _ in start..end {
                samples.push(self.unary()?.checked_mul(1 << (id - 1))?);
            }
            for sample in &mut samples[start..] {
                *sample |= self.take(id - 1)?;
            }
        }
        Some(())
    }

    /// The next 57 bits or more, at the top. Those beyond the end are zero.
    fn peek(&self) -> u64 {
        let rest = self.stream.get((self.at / 8) as usize..).unwrap_or_default();
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) << (self.at % 8)
    }

    fn take(&mut self, count: u32) -> Option<u32> {
        let value = (self.peek() >> 32 << count >> 32) as u32;
        self.at += u64::from(count);
        (self.at <= 8 * self.stream.len() as u64).then_some(value)
    }

    /// The count of zeros before the next one.
    fn unary(&mut self) -> Option<u32> {
        let start = self.at;
        while self.peek() >> 32 == 0 {
            self.take(32)?;
        }
        self.at += u64::from(self.peek().leading_zeros()) + 1;
        (self.at - 1 - start).try_into().ok()
    }
}

/// The sample whose difference from `last` has this code. Signs alternate as long as both fit.
fn unmap(code: u32, last: u32, greatest: u32) -> u32 {
    match last.min(greatest - last) {
        room if code <= 2 * room && code.is_multiple_of(2) => last + code / 2,
        room if code <= 2 * room => last - code.div_ceil(2),
        room if room == last => code,
        _ => greatest - code,
    }
}
