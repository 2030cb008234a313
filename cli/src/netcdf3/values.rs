//! The values of a variable. They are read, not mapped, so that memory stays level and a file
//! that shrinks meanwhile gives an error.

use std::io::{BufReader, Read, Seek, SeekFrom};
use std::rc::Rc;
use std::{fs, io, iter};

use h5zwasm::Element;

use crate::tiling::Hyperslab;

/// Runs of values that start closer than this are read together with what lies between them.
const NEAR_BYTES: u64 = 4 << 10;
const BUFFER_BYTES: u64 = 64 << 10;

/// Where a variable's values lie.
pub struct Place {
    pub(super) file: Rc<fs::File>,
    pub element: Element,
    pub shape: Vec<u64>,
    pub(super) start: u64,
    /// From one record to the next, if its first axis is unlimited.
    pub(super) record_stride: Option<u64>,
}

impl Place {
    /// The bytes of one record, or of all values if it has no records.
    pub(super) fn run_len(&self) -> u64 {
        let fixed = &self.shape[usize::from(self.record_stride.is_some())..];
        Hyperslab::whole(fixed).len().saturating_mul(self.element.size() as u64)
    }

    /// Where its last value ends. It must have one.
    pub(super) fn end(&self) -> u64 {
        let last = self.record_stride.map_or(0, |it| it.saturating_mul(self.shape[0] - 1));
        self.start.saturating_add(last).saturating_add(self.run_len())
    }

    /// The bytes from one index to the next along each axis.
    fn strides(&self) -> Vec<u64> {
        let mut strides = vec![self.element.size() as u64; self.shape.len()];
        for axis in (1..strides.len()).rev() {
            strides[axis - 1] = strides[axis] * self.shape[axis];
        }
        iter::zip(&mut strides, self.record_stride).for_each(|(first, stride)| *first = stride);
        strides
    }

    /// Fills `out` with a hyperslab, little-endian.
    pub fn read(&self, hyperslab: &Hyperslab, out: &mut [u8]) -> io::Result<()> {
        if out.is_empty() {
            return Ok(());
        }
        let (strides, Hyperslab { start, count }) = (self.strides(), hyperslab);
        // The axes from `outer` on make one run in the file.
        let (mut outer, mut run) = (count.len(), self.element.size() as u64);
        while outer > 0 && strides[outer - 1] == run {
            outer -= 1;
            run *= count[outer];
        }
        let step = outer.checked_sub(1).map_or(u64::MAX, |axis| strides[axis]);
        let room = if step < NEAR_BYTES { BUFFER_BYTES.min(step * count[outer - 1]) } else { 0 };
        let mut file = BufReader::with_capacity(room as usize, &*self.file);
        let first = self.start + iter::zip(start, &strides).map(|(at, one)| at * one).sum::<u64>();
        let mut position = file.seek(SeekFrom::Start(first))?;
        for (index, part) in out.chunks_exact_mut(run as usize).enumerate() {
            let (mut next, mut rest) = (first, index as u64);
            for axis in (0..outer).rev() {
                next += rest % count[axis] * strides[axis];
                rest /= count[axis];
            }
            file.seek_relative((next - position) as i64)?;
            file.read_exact(part)?;
            position = next + run;
        }
        match self.element.size() {
            2 => swap(out, |it| u16::from_be_bytes(it).to_le_bytes()),
            4 => swap(out, |it| u32::from_be_bytes(it).to_le_bytes()),
            8 => swap(out, |it| u64::from_be_bytes(it).to_le_bytes()),
            _ => {}
        }
        Ok(())
    }
}

fn swap<const SIZE: usize>(bytes: &mut [u8], swapped: impl Fn([u8; SIZE]) -> [u8; SIZE]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|value| *value = swapped(*value));
}
