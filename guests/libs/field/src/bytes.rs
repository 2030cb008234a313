//! The byte-aligned building blocks of streams: LEB128 numbers, and strings with their length.

use h5zwasm_predict::Word;
use h5zwasm_sdk::{Error, Result};

/// The error for a stream that no encoder wrote.
pub fn damaged() -> Error {
    Error::corrupt("the stream is damaged")
}

/// Fails with [`damaged`] unless a condition holds.
pub fn sound(holds: bool) -> Result<()> {
    holds.then_some(()).ok_or_else(damaged)
}

/// Appends an unsigned LEB128 number.
pub fn put_number(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends the zigzag of a number.
pub fn put_signed(out: &mut Vec<u8>, number: i32) {
    put_number(out, (number as u32).zigzag() as usize);
}

/// Appends some bytes, behind their count.
pub fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// A cursor over a stream, which holds the bytes that are still unread.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// The next `len` bytes.
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(damaged)
    }

    /// The next `N` bytes.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| damaged())
    }

    /// The next byte.
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// Undoes [`put_number`].
    pub fn number(&mut self) -> Result<usize> {
        let mut number = 0;
        for shift in (0..32).step_by(7) {
            let byte = self.byte()?;
            number |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged())
    }

    /// Undoes [`put_signed`].
    pub fn signed(&mut self) -> Result<i32> {
        Ok((self.number()? as u32).unzigzag() as i32)
    }

    /// Makes sure that all has been read.
    pub fn finish(self) -> Result<()> {
        sound(self.0.is_empty())
    }

    /// Undoes [`put_string`].
    pub fn string(&mut self) -> Result<&'a [u8]> {
        let len = self.number()?;
        self.take(len)
    }
}
