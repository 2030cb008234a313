//! Compound types and complex numbers: each member is taken out as a column, and coded by itself.
//!
//! The host describes the members in the option `host:members`. The stream repeats that list, since
//! a decoder gets no options.

use h5zwasm_field::bytes::{Reader, damaged, put_string, sound};
use h5zwasm_predict::with_word;
use h5zwasm_sdk::{Block, Element, Layout, Result};

/// Added to the code of a member's type.
const BIG_ENDIAN: usize = 16;

/// Some bytes of each element.
struct Column {
    offset: usize,
    /// The bytes that it has of one element.
    width: usize,
    big_endian: bool,
    layout: Layout,
}

/// Reads a list of members, which ends when they fill an element.
fn columns(reader: &mut Reader, records: &Layout) -> Result<Vec<Column>> {
    let (mut columns, mut offset, size) = (Vec::new(), 0, records.element.size());
    while offset < size {
        let (code, mut count) = (reader.number()?, reader.number()?);
        let element = match (code & !BIG_ENDIAN).checked_sub(1) {
            None => Element::Opaque(std::mem::replace(&mut count, 1)),
            Some(at) => *Element::NUMBERS.get(at).ok_or_else(damaged)?,
        };
        let width = element.size().saturating_mul(count);
        sound((1..=size - offset).contains(&width) && code != BIG_ENDIAN)?;
        let layout = Layout { element, shape: [&records.shape[..], &[count]].concat() };
        columns.push(Column { offset, width, big_endian: code > BIG_ENDIAN, layout });
        offset += width;
    }
    Ok(columns)
}

impl Column {
    fn swap_bytes(&self, block: &mut Block) {
        if self.big_endian {
            block
                .bytes_mut()
                .chunks_exact_mut(self.layout.element.size())
                .for_each(<[u8]>::reverse);
        }
    }
}

/// Copies `width` bytes from each step of one slice to each step of another.
fn copy(to: &mut [u8], to_step: usize, from: &[u8], from_step: usize, width: usize) {
    // With a constant width, a copy is one load and one store.
    let pairs = to.chunks_mut(to_step).zip(from.chunks(from_step));
    with_word!(width, W => {
        pairs.for_each(|(to, from)| to[..size_of::<W>()].copy_from_slice(&from[..size_of::<W>()]));
    }, else pairs.for_each(|(to, from)| to[..width].copy_from_slice(&from[..width])));
}

pub fn encode(
    block: &Block,
    members: &[u8],
    code: impl Fn(Block) -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let (mut stream, size) = (members.to_vec(), block.layout().element.size());
    for column in columns(&mut Reader(members), block.layout())? {
        let mut values = Block::zeroed(&column.layout);
        copy(values.bytes_mut(), column.width, &block.bytes()[column.offset..], size, column.width);
        column.swap_bytes(&mut values);
        put_string(&mut stream, &code(values)?);
    }
    Ok(stream)
}

pub fn decode(
    output: &Layout,
    stream: &[u8],
    decode: impl Fn(&Layout, &[u8]) -> Result<Block>,
) -> Result<Block> {
    let (mut reader, mut block, size) =
        (Reader(stream), Block::zeroed(output), output.element.size());
    for column in columns(&mut reader, output)? {
        let mut values = decode(&column.layout, reader.string()?)?;
        column.swap_bytes(&mut values);
        copy(
            &mut block.bytes_mut()[column.offset..],
            size,
            values.bytes(),
            column.width,
            column.width,
        );
    }
    reader.finish().map(|()| block)
}
