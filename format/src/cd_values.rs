//! The filter's parameters, which HDF5 keeps with each dataset as `cd_values`: a list of 32-bit
//! words.

use crate::wire::{Reader, put_layout, put_number, put_string};
use crate::{Array, Contents, Error, Result, Spec, members};

/// "H5Z" in the high bytes of the first word. The low byte is the version.
const MAGIC: u32 = 0x4835_5a00;
const VERSION: u32 = 1;

const NO_CONTENTS: u8 = 0;
const ARRAY: u8 = 1;
const BYTES: u8 = 2;

const BIG_ENDIAN: u8 = 1;
const FILL: u8 = 2;
const TRAILER: u8 = 4;
const MEMBERS: u8 = 8;
const COMPLEX: u8 = 16;

/// What a dataset stores about its use of the filter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Params {
    /// The pipeline.
    pub spec: Spec,
    /// What a chunk holds. The filter adds this when the dataset is created.
    pub contents: Option<Contents>,
}

impl Params {
    /// HDF5 can't hand more words to a filter's set-up.
    pub const MAX_WORDS: usize = 256;

    /// The parameters that a user passes.
    pub fn new(spec: Spec) -> Self {
        Self { spec, contents: None }
    }

    /// Reads untrusted `cd_values`. None at all stand for the default pipeline.
    pub fn from_words(words: &[u32]) -> Result<Self> {
        let Some((&first, rest)) = words.split_first() else {
            return Ok(Self::new(Spec::default()));
        };
        check_count(words.len())?;
        if first & !0xff != MAGIC {
            let message = format_args!(
                "the filter's parameters start with {first}, so they are not h5zwasm's. Make them \
                 with `h5zwasm cd-values SPEC`, or in Python with h5zwasm.filter(spec). NCO garbles \
                 them when it copies a variable, so give it --cmp=none or another compressor"
            );
            return Err(Error::invalid(message));
        }
        if first != MAGIC | VERSION {
            return Err(Error::corrupt(format_args!(
                "the filter's parameters have version {}, and this h5zwasm reads version {VERSION}; upgrade h5zwasm",
                first & 0xff
            )));
        }
        parse(Reader::new(&bytes_of(rest)))
            .map_err(|error| error.within("the filter's parameters are damaged"))
    }

    /// The `cd_values`.
    pub fn to_words(&self) -> Result<Vec<u32>> {
        let mut bytes = Vec::from((MAGIC | VERSION).to_le_bytes());
        put_string(&mut bytes, self.spec.to_string().as_bytes());
        match &self.contents {
            Some(Contents::Array(array)) => put_array(&mut bytes, array),
            Some(other) => {
                bytes.push(BYTES);
                put_number(&mut bytes, other.max_len());
            }
            None => {}
        }
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        check_count(bytes.len() / 4)?;
        Ok(words_of(&bytes))
    }
}

pub(crate) fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The words of little-endian bytes.
pub fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// Refuses more words than HDF5 allows.
pub fn check_count(words: usize) -> Result<()> {
    if words <= Params::MAX_WORDS {
        return Ok(());
    }
    let message = format_args!(
        "the filter's parameters take {words} words, and HDF5 allows 256; use a shorter spec"
    );
    Err(Error::invalid(message))
}

fn put_array(bytes: &mut Vec<u8>, array: &Array) {
    let flag = |flag: u8, set: bool| if set { flag } else { 0 };
    let flags = flag(BIG_ENDIAN, array.big_endian)
        | flag(FILL, array.fill.is_some())
        | flag(TRAILER, array.trailer > 0)
        | flag(MEMBERS, !array.members.is_empty())
        | flag(COMPLEX, array.is_complex);
    bytes.extend([ARRAY, flags]);
    put_layout(bytes, &array.layout, None);
    bytes.extend(array.fill.iter().flatten());
    if array.trailer > 0 {
        bytes.push(array.trailer);
    }
    bytes.extend(members::to_bytes(&array.members));
}

fn parse(mut reader: Reader) -> Result<Params> {
    let spec = str::from_utf8(reader.string()?)
        .map_err(|_| Error::corrupt("the spec is not UTF-8"))?
        .parse()?;
    let contents = match reader.byte().unwrap_or(NO_CONTENTS) {
        NO_CONTENTS => None,
        ARRAY => Some(parse_array(&mut reader)?.into()),
        BYTES => Some(Contents::BytesUpTo(Contents::BytesUpTo(reader.number()?).max_len())),
        kind => {
            return Err(Error::corrupt(format_args!("the kind of contents, {kind}, is unknown")));
        }
    };
    if reader.rest().iter().any(|&byte| byte != 0) {
        return Err(Error::corrupt("there are too many"));
    }
    Ok(Params { spec, contents })
}

fn parse_array(reader: &mut Reader) -> Result<Array> {
    let flags = reader.byte()?;
    let mut array = Array::new(reader.layout(None)?);
    let element = array.layout.element();
    let allowed = match array.layout.shape() {
        _ if !element.is_number() => TRAILER | MEMBERS,
        [_, .., 2] if element.is_float() => BIG_ENDIAN | FILL | TRAILER | COMPLEX,
        _ => BIG_ENDIAN | FILL | TRAILER,
    };
    if flags & !allowed != 0 {
        return Err(Error::corrupt(format_args!("the flags {flags:#04x} are unknown")));
    }
    array.big_endian = flags & BIG_ENDIAN != 0;
    if flags & FILL != 0 {
        array.fill = Some(reader.take(element.size())?.into());
    }
    if flags & TRAILER != 0 {
        array.trailer = reader.byte()?;
    }
    if flags & MEMBERS != 0 {
        array.members = members::read(reader, element.size())?;
    }
    Ok(Array { is_complex: flags & COMPLEX != 0, ..array })
}
