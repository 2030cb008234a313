//! The exact values: those that the grid can't keep, and that are stored bit for bit.
//!
//! They are NaN, infinities, the fill value, and values that are beyond the grid's reach or would
//! miss the bound. They are run-length coded. Most runs have the same value, so the coder remembers
//! one "common" value, which a run needn't repeat.

use std::ops::Range;

use h5zwasm_sdk::Result;

use crate::bytes::{Reader, damaged, put_number};

/// Neighbouring places that have one value.
pub struct Run<'a> {
    places: Range<usize>,
    value: &'a [u8],
}

/// Stores the marked elements of `data`, and returns their runs. `marks` is empty if none is set.
pub fn write<'a>(out: &mut Vec<u8>, marks: &[bool], data: &'a [u8], size: usize) -> Vec<Run<'a>> {
    let mut runs: Vec<Run> = Vec::new();
    let marked =
        marks.iter().zip(data.chunks_exact(size)).enumerate().filter(|(_, (mark, _))| **mark);
    for (at, (_, value)) in marked {
        match runs.last_mut() {
            Some(run) if run.places.end == at && same(run.value, value) => run.places.end += 1,
            _ => runs.push(Run { places: at..at + 1, value }),
        }
    }
    put_number(out, runs.len());
    let (mut end, mut common) = (0, &[][..]);
    for (index, Run { places, value }) in runs.iter().enumerate() {
        // A value is kept for later runs if it is seen again soon, so a stray one doesn't oust it.
        let is_known = common.len() == size && same(common, value);
        let is_common =
            !is_known && runs[index + 1..].iter().take(2).any(|run| same(run.value, value));
        let kind = if is_known {
            KNOWN
        } else if is_common {
            COMMON
        } else {
            STRAY
        };
        put_number(out, places.start - end);
        put_number(out, 3 * (places.len() - 1) + kind);
        out.extend(if is_known { &[] } else { *value });
        (end, common) = (places.end, if is_common { value } else { common });
    }
    runs
}

/// The kind of a run that has the common value.
const KNOWN: usize = 0;
/// The kind of a run that brings a new common value.
const COMMON: usize = 1;
/// The kind of a run that brings a value for itself alone.
const STRAY: usize = 2;

/// Whether two elements are equal, without the call of `memcmp` that `==` makes.
fn same(a: &[u8], b: &[u8]) -> bool {
    a.iter().zip(b).all(|(a, b)| a == b)
}

pub fn read<'a>(reader: &mut Reader<'a>, count: usize, size: usize) -> Result<Vec<Run<'a>>> {
    let (mut runs, mut end, mut common) = (Vec::new(), 0_usize, None);
    for _ in 0..reader.number()? {
        let (start, code) = (end.saturating_add(reader.number()?), reader.number()?);
        end = Some(start.saturating_add(code / 3 + 1))
            .filter(|end| *end <= count)
            .ok_or_else(damaged)?;
        let value = match code % 3 {
            KNOWN => common.ok_or_else(damaged)?,
            COMMON => *common.insert(reader.take(size)?),
            _ => reader.take(size)?,
        };
        runs.push(Run { places: start..end, value });
    }
    Ok(runs)
}

/// For each place, whether it lies in a run. Empty if there are no runs.
pub fn marks(runs: &[Run], count: usize) -> Vec<bool> {
    let mut marks = vec![false; if runs.is_empty() { 0 } else { count }];
    runs.iter().for_each(|run| marks[run.places.clone()].fill(true));
    marks
}

/// Gives each exact place the index before it, which disturbs its neighbours least.
pub fn hold(runs: &[Run], indices: &mut [u32]) {
    for Run { places, .. } in runs {
        let before = places.start.checked_sub(1).map_or(0, |at| indices[at]);
        indices[places.clone()].fill(before);
    }
}

/// Writes the exact values over the decoded elements.
pub fn apply(runs: &[Run], data: &mut [u8], size: usize) {
    for Run { places, value } in runs {
        let bytes = data[places.start * size..places.end * size].iter_mut();
        bytes.zip(value.iter().cycle()).for_each(|(byte, value)| *byte = *value);
    }
}
