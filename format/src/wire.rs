//! The building blocks of every stored format: varints, byte strings, layouts and CRC-32C.

pub use crate::checksum::crc32c;
use crate::{Element, Error, Layout, Result};

/// The bytes of a stored checksum.
pub const CHECKSUM_LEN: usize = 4;

/// The error for stored bytes that don't fit their checksum. `subject` says what they are.
pub(crate) fn wrong_checksum(subject: &str) -> Error {
    Error::corrupt(format_args!("{subject} is damaged: its checksum is wrong"))
}

/// Appends an unsigned LEB128 number.
pub fn put_number(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends the length and then the bytes.
pub fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len());
    out.extend_from_slice(bytes);
}

const OPAQUE_CODE: usize = 0;
const OPAQUE_BYTE_CODE: usize = Element::NUMBERS.len() + 1;

/// Appends a layout. If its shape is `usual`, which the reader must know too, that takes no room.
pub fn put_layout(out: &mut Vec<u8>, layout: &Layout, usual: Option<&[usize]>) {
    let element = layout.element();
    let code = match Element::NUMBERS.iter().position(|number| *number == element) {
        Some(index) => index + 1,
        None if element.size() == 1 => OPAQUE_BYTE_CODE,
        None => OPAQUE_CODE,
    };
    let shape = if usual == Some(layout.shape()) { &[] } else { layout.shape() };
    put_number(out, shape.len() << 4 | code);
    if code == OPAQUE_CODE {
        put_number(out, element.size());
    }
    shape.iter().for_each(|&extent| put_number(out, extent));
}

/// Reads untrusted bytes. No method panics, or allocates more than the input justifies.
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Starts at the first byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// What is still unread.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    /// The next `len` bytes.
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(|| Error::corrupt("the data ends too early"))
    }

    /// The next byte.
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// Four bytes, little-endian.
    pub fn word(&mut self) -> Result<u32> {
        let bytes = self.take(4)?;
        Ok(u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]))
    }

    /// An unsigned LEB128 number below 2^63, if a `usize` holds it.
    pub fn number(&mut self) -> Result<usize> {
        let mut number = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number
                    .try_into()
                    .map_err(|_| Error::corrupt("a number is too large for 32 bits"));
            }
        }
        Err(Error::corrupt("a number is too long"))
    }

    /// What [`put_string`] wrote.
    pub fn string(&mut self) -> Result<&'a [u8]> {
        let len = self.number()?;
        self.take(len)
    }

    /// What [`put_layout`] wrote.
    pub fn layout(&mut self, usual: Option<&[usize]>) -> Result<Layout> {
        let head = self.number()?;
        let element = match head & 15 {
            OPAQUE_CODE => Element::Opaque(self.number()?),
            OPAQUE_BYTE_CODE => Element::Opaque(1),
            code => *Element::NUMBERS.get(code - 1).ok_or_else(|| {
                Error::corrupt(format_args!("the element code {code} is unknown"))
            })?,
        };
        let shape = match (head >> 4, usual) {
            (0, Some(usual)) => usual.to_vec(),
            (rank @ 1..=Layout::MAX_RANK, _) => {
                (0..rank).map(|_| self.number()).collect::<Result<_>>()?
            }
            (rank, _) => return Err(Error::corrupt(format_args!("a layout has rank {rank}"))),
        };
        Layout::new(element, shape).map_err(Error::corrupt)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_back_and_overlong_ones_are_refused() {
        for number in [0, 127, 128, 1 << 32, usize::MAX >> 1] {
            let mut bytes = Vec::new();
            put_number(&mut bytes, number);
            assert_eq!(Reader::new(&bytes).number(), Ok(number));
        }
        assert!(Reader::new(&[0xff; 10]).number().is_err());
    }
}
