//! The members of a compound type, as far as a compressor can make use of them.
//!
//! A list of members only says how the bytes of an element are best taken apart. So a wrong one
//! costs space, and never a value.

use crate::wire::{Reader, put_number};
use crate::{Element, Error, Result};

/// Added to the code of a member's type.
const BIG_ENDIAN: usize = 16;

/// Neighbouring bytes of an element. The members of a list follow each other with no gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    /// One number, or an array of them.
    Numbers {
        /// Their type.
        element: Element,
        /// Their byte order.
        big_endian: bool,
        /// How many there are.
        count: usize,
    },
    /// So many bytes of text, of padding, or of anything else.
    Bytes(usize),
}

impl Member {
    /// Its bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Numbers { element, count, .. } => element.size().saturating_mul(count),
            Self::Bytes(len) => len,
        }
    }
}

/// The stored form of a list, which is also the value of the option `host:members`.
pub fn to_bytes(members: &[Member]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for member in members {
        let (code, count) = match *member {
            Member::Bytes(len) => (0, len),
            Member::Numbers { element, big_endian, count } => {
                let code =
                    Element::NUMBERS.iter().position(|it| *it == element).expect("it is a number");
                (1 + code + BIG_ENDIAN * usize::from(big_endian), count)
            }
        };
        put_number(&mut bytes, code);
        put_number(&mut bytes, count);
    }
    bytes
}

/// Reads a list for elements of `size` bytes.
pub(crate) fn read(reader: &mut Reader, mut size: usize) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    while size > 0 {
        let (code, count) = (reader.number()?, reader.number()?);
        let number = (code & !BIG_ENDIAN).checked_sub(1).and_then(|at| Element::NUMBERS.get(at));
        let member = match (code, number) {
            (0, _) => Some(Member::Bytes(count)),
            (_, number) => number.map(|&element| Member::Numbers {
                element,
                big_endian: code >= BIG_ENDIAN,
                count,
            }),
        };
        let member = member.filter(|member| (1..=size).contains(&member.size()));
        members.push(member.ok_or_else(|| Error::corrupt("the members don't fit the type"))?);
        size -= members[members.len() - 1].size();
    }
    Ok(members)
}
