//! The end of the stream, behind the winner's frame: its setting, its quality and its letter.
//!
//! Format 1 has only the letter. `docs/streams.md` describes both.

use h5zwasm_sdk::{Error, Result};

/// The most bytes that the searched option takes in a setting, beside its name.
pub const VALUE_LEN: usize = 25;

pub fn append(stream: &mut Vec<u8>, letter: u8, setting: &str, quality: &[f64]) -> Result<()> {
    let len =
        u16::try_from(setting.len()).map_err(|_| Error::bad_option("its setting is too long"))?;
    stream.extend(setting.as_bytes());
    stream.extend(quality.iter().flat_map(|number| number.to_le_bytes()));
    stream.extend(len.to_le_bytes());
    // A spec lists at most 16 metrics.
    stream.extend([quality.len() as u8, letter]);
    Ok(())
}

/// The winner's letter and its frame.
pub fn winner(format: u32, stream: &[u8]) -> Option<(u8, &[u8])> {
    let (letter, rest) = stream.split_last()?;
    if format < 2 {
        return Some((*letter, rest));
    }
    let (rest, &[low, high, count]) = rest.split_last_chunk()?;
    let len = usize::from(u16::from_le_bytes([low, high])) + 8 * usize::from(count);
    Some((*letter, &rest[..rest.len().checked_sub(len)?]))
}
