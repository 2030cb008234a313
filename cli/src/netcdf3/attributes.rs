//! The attributes of a netCDF-3 file, byte for byte.
//!
//! The parser turns text into UTF-8 and trims it, which would spoil the Latin-1 of older files. So
//! each text that it has found is looked up in the header again.

use h5zwasm::{Element, Result};
use h5zwasm_format::number::Number;
use netcdf_reader::{NcAttrValue, NcAttribute};

use super::{CHAR, damaged};

const NC_CHAR: u32 = 2;

pub struct Attribute {
    pub name: String,
    pub element: Element,
    /// Little-endian.
    pub bytes: Vec<u8>,
}

/// Goes once through a header.
pub struct Scanner<'a> {
    header: &'a [u8],
    /// Where the last text has ended.
    pub position: usize,
    /// The bytes of a count in this kind of netCDF-3.
    count_len: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(header: &'a [u8], count_len: usize) -> Self {
        Self { header, position: 0, count_len }
    }

    /// The next attributes, which the parser has read as these.
    pub fn take(&mut self, parsed: &[NcAttribute]) -> Result<Vec<Attribute>> {
        parsed.iter().map(|it| self.attribute(it)).collect()
    }

    fn attribute(&mut self, NcAttribute { name, value }: &NcAttribute) -> Result<Attribute> {
        let lost = || damaged(format_args!("at the attribute {name:?}"));
        let (element, bytes) = match value {
            NcAttrValue::Chars(text) => (CHAR, self.text(name, text).ok_or_else(lost)?.into()),
            NcAttrValue::Bytes(it) => (Element::I8, bytes_of(it)),
            NcAttrValue::Shorts(it) => (Element::I16, bytes_of(it)),
            NcAttrValue::Ints(it) => (Element::I32, bytes_of(it)),
            NcAttrValue::Int64s(it) => (Element::I64, bytes_of(it)),
            NcAttrValue::UBytes(it) => (Element::U8, bytes_of(it)),
            NcAttrValue::UShorts(it) => (Element::U16, bytes_of(it)),
            NcAttrValue::UInts(it) => (Element::U32, bytes_of(it)),
            NcAttrValue::UInt64s(it) => (Element::U64, bytes_of(it)),
            NcAttrValue::Floats(it) => (Element::F32, bytes_of(it)),
            NcAttrValue::Doubles(it) => (Element::F64, bytes_of(it)),
            _ => return Err(lost()),
        };
        Ok(Attribute { name: name.clone(), element, bytes })
    }

    /// An attribute is its name's length, its padded name, its type, its length and its values.
    fn text(&mut self, name: &str, parsed: &str) -> Option<&'a [u8]> {
        let Self { header, count_len, .. } = *self;
        let name_len = &(name.len() as u64).to_be_bytes()[8 - count_len..];
        let text_at = |at: usize| {
            let rest = header[at..].strip_prefix(name_len)?.strip_prefix(name.as_bytes())?;
            let rest = rest.get(name.len().next_multiple_of(4) - name.len()..)?;
            let (len, rest) =
                rest.strip_prefix(&NC_CHAR.to_be_bytes())?.split_at_checked(count_len)?;
            let text = rest.get(..len.iter().fold(0, |len, byte| len << 8 | usize::from(*byte)))?;
            let is_same = String::from_utf8_lossy(text).trim_end_matches('\0') == parsed;
            is_same.then_some((text, header.len() - rest.len()))
        };
        let (text, start) = (self.position..header.len()).step_by(4).find_map(text_at)?;
        self.position = start + text.len().next_multiple_of(4);
        Some(text)
    }
}

fn bytes_of<T: Number>(numbers: &[T]) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.iter().for_each(|number| bytes.extend(number.bytes().as_ref()));
    bytes
}
