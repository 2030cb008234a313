//! A decoder for szip chunks, whose coding is the adaptive Rice coding of CCSDS 121.0.

/// Bits of the first `cd_value`.
const BIG_ENDIAN: u32 = 16;
const PREDICTED: u32 = 32;
/// This count of zero blocks stands for the rest of a segment.
const TO_SEGMENT_END: usize = 5;
const SEGMENT_BLOCKS: usize = 64;
/// HDF5 sets up no longer scan line.
const MAX_LINE: u32 = 4096;

/// The chunk for these `cd_values`, unless they or the stored bytes are damaged.
pub fn decode(words: &[u32], stored: &[u8]) -> Option<Vec<u8>> {
    let &[options, block @ (2..=64), pixel_bits @ (1..=32 | 64), line @ 1..=MAX_LINE] = words
    else {
        return None;
    };
    let (len, stream) = stored.split_first_chunk()?;
    let len = u32::from_le_bytes(*len) as usize;
    // Pixels of 32 and 64 bits are coded as planes of bytes.
    let (bits, planes) = if pixel_bits >= 32 { (8, pixel_bits / 8) } else { (pixel_bits, 1) };
    let size = bits.div_ceil(8).next_power_of_two() as usize;
    if block % 2 != 0 || !len.is_multiple_of(size * planes as usize) {
        return None;
    }
    let is_predicted = options & PREDICTED != 0;
    let mut reader = Reader { stream, at: 0, bits, block: block as usize, is_predicted };
    let mut out = Vec::new();
    while out.len() < len {
        let count = (line as usize).min((len - out.len()) / size);
        let samples = reader.line(count, line.div_ceil(block) as usize)?;
        out.try_reserve(count * size).ok()?;
        for sample in samples {
            match options & BIG_ENDIAN {
                0 => out.extend(&sample.to_le_bytes()[..size]),
                _ => out.extend(&sample.to_be_bytes()[4 - size..]),
            }
        }
    }
    let (planes, pixels) = (planes as usize, len / planes as usize);
    Some(match planes {
        1 => out,
        _ => (0..len).map(|at| out[at % planes * pixels + at / planes]).collect(),
    })
}

struct Reader<'a> {
    stream: &'a [u8],
    /// In bits, the highest of each byte first.
    at: usize,
    /// The bits of a sample.
    bits: u32,
    /// The samples of a block.
    block: usize,
    is_predicted: bool,
}

impl Reader<'_> {
    /// The first `count` samples of a scan line, which is padded to so many blocks.
    fn line(&mut self, count: usize, blocks: usize) -> Option<Vec<u32>> {
        let mut samples = Vec::with_capacity(blocks * self.block);
        while samples.len() < count {
            self.blocks(&mut samples, blocks)?;
        }
        samples.truncate(count);
        let greatest = u32::MAX >> (32 - self.bits);
        if samples.iter().any(|sample| *sample > greatest) {
            return None;
        }
        for at in (1..count).filter(|_| self.is_predicted) {
            samples[at] = unmap(samples[at], samples[at - 1], greatest);
        }
        Some(samples)
    }

    /// Adds one block to a line of so many, or a run of zero blocks.
    fn blocks(&mut self, samples: &mut Vec<u32>, blocks: usize) -> Option<()> {
        let id_bits = match self.bits {
            ..=8 => 3,
            9..=16 => 4,
            _ => 5,
        };
        let (id, done) = (self.take(id_bits)?, samples.len() / self.block);
        let is_paired = id == 0 && self.take(1)? == 1;
        let end = samples.len() + self.block;
        // The first sample of a line is the reference for the prediction, and is not coded.
        if self.is_predicted && samples.is_empty() {
            samples.push(self.take(self.bits)?);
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
            let run = match self.unary()? as usize + 1 {
                TO_SEGMENT_END => (blocks - done).min(SEGMENT_BLOCKS - done % SEGMENT_BLOCKS),
                run => run - usize::from(run > TO_SEGMENT_END),
            };
            samples.resize((done + run <= blocks).then(|| (done + run) * self.block)?, 0);
        } else if id == (1 << id_bits) - 1 {
            for _ in start..end {
                samples.push(self.take(self.bits)?);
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
        let rest = self.stream.get(self.at / 8..).unwrap_or_default();
        let padded = || std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded)) << (self.at % 8)
    }

    fn take(&mut self, count: u32) -> Option<u32> {
        let value = (self.peek() >> 32 << count >> 32) as u32;
        self.at += count as usize;
        (self.at <= 8 * self.stream.len()).then_some(value)
    }

    /// The count of zeros before the next one.
    fn unary(&mut self) -> Option<u32> {
        let start = self.at;
        while self.peek() >> 32 == 0 {
            self.take(32)?;
        }
        self.at += self.peek().leading_zeros() as usize + 1;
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
