//! Checking parts of a frame by themselves, once all of it has been found sound.
//!
//! A frame has one checksum. On the way to that, its value is noted at even steps, so that a later
//! read needs only the steps that hold the head and its own blocks.

use std::ops::Range;

use super::Frame;
use crate::checksum::crc32c_after;
use crate::wire::{CHECKSUM_LEN, wrong_checksum};
use crate::{Error, Result};

const STEP: usize = 16 << 10;

/// The values that a frame's checksum takes on its way.
pub struct RunningChecksum {
    /// One before each step, and the last one.
    values: Vec<u32>,
    /// The bytes that it covers.
    len: usize,
}

impl RunningChecksum {
    /// It fails as [`checked_body`](super::checked_body) does.
    pub fn of(frame: &[u8]) -> Result<Self> {
        let (body, stored) = frame.split_last_chunk().ok_or_else(damaged)?;
        let mut values = vec![0];
        body.chunks(STEP)
            .for_each(|step| values.push(crc32c_after(values[values.len() - 1], step)));
        let is_right = values.last() == Some(&u32::from_le_bytes(*stored));
        is_right.then_some(Self { values, len: body.len() }).ok_or_else(damaged)
    }
}

/// Where a sound frame's blocks lie, and what their bytes must add up to.
pub struct Outline {
    checksum: RunningChecksum,
    /// The end of the head, and then of each block.
    ends: Vec<usize>,
}

impl Outline {
    /// Both must come from the same bytes.
    pub fn new(frame: &Frame, checksum: RunningChecksum) -> Self {
        let mut ends = vec![checksum.len];
        frame.blocks.iter().rev().for_each(|it| ends.push(ends[ends.len() - 1] - it.stored.len()));
        ends.reverse();
        Self { checksum, ends }
    }

    /// The length of the frame.
    pub fn frame_len(&self) -> usize {
        self.checksum.len + CHECKSUM_LEN
    }

    /// About the memory that it takes.
    pub fn byte_len(&self) -> usize {
        size_of_val(&self.ends[..]) + size_of_val(&self.checksum.values[..])
    }

    /// Puts the head and some blocks, whose indices ascend, into their places in `frame`, and checks
    /// them. `fetch` fills bytes from an offset in the stored frame.
    pub fn fetch(
        &self,
        blocks: impl Iterator<Item = usize>,
        frame: &mut [u8],
        mut fetch: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let steps = |bytes: Range<usize>| bytes.start / STEP..bytes.end.div_ceil(STEP);
        let (RunningChecksum { values, len }, mut runs) = (&self.checksum, Vec::new());
        runs.push(steps(0..self.ends[0]));
        for next in blocks.map(|index| steps(self.ends[index]..self.ends[index + 1])) {
            match runs.last_mut().filter(|run| next.start <= run.end) {
                Some(run) => run.end = next.end,
                None => runs.push(next),
            }
        }
        runs.into_iter().try_for_each(|Range { start, end }| {
            let bytes = &mut frame[start * STEP..(end * STEP).min(*len)];
            fetch(start * STEP, bytes)?;
            (crc32c_after(values[start], bytes) == values[end]).then_some(()).ok_or_else(damaged)
        })
    }
}

fn damaged() -> Error {
    wrong_checksum("the chunk")
}
