//! The chunks that a sandboxed filter is tried on, and one round trip.

use std::fmt;
use std::str::FromStr;

use h5zwasm::probe::SandboxedFilter;
use h5zwasm::{Element, Error, ErrorKind, Layout, Result};
use h5zwasm_hdf5::Params;

use crate::data::Sample;
use crate::output::problem;
use crate::validate::round_trip::difference;
use crate::validate::values::Values;

const ELEMENTS: [Element; 8] = {
    use Element::*;
    [U8, I16, U32, I64, F32, F64, Opaque(3), Opaque(259)]
};
#[rustfmt::skip]
const SHAPES: &[&[usize]] = &[
    &[1], &[2], &[7], &[30], &[64], &[257], &[4099], &[1, 13], &[16, 16], &[37, 54], &[3, 5, 7],
    &[2, 3, 2, 5], &[2, 1, 3, 1, 2],
];
/// It has more elements than 16 bits can count.
const LARGE: &[usize] = &[3, 211, 105];

/// A filter's parameters, as a program asks for them.
#[derive(Clone, Default)]
pub struct CdValues(Vec<u32>);

impl FromStr for CdValues {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let list = text.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
        let word = |word: &str| {
            let signed = || word.parse().map(i32::cast_unsigned);
            word.parse()
                .or_else(|_| signed())
                .map_err(|_| format!("`{word}` is no whole number of 32 bits"))
        };
        let words = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|it| !it.is_empty());
        words.map(word).collect::<Result<_, _>>().map(Self)
    }
}

pub struct Case {
    request: Vec<u32>,
    layout: Layout,
    values: Values,
    pub data: Vec<u8>,
}

/// What a sandboxed filter has made of a case.
#[derive(PartialEq)]
pub struct Written {
    pub words: Vec<u32>,
    pub stream: Vec<u8>,
    pub back: Vec<u8>,
}

impl Case {
    /// The same cases on every run, with the small ones of each request first.
    pub fn all(requests: &[CdValues], samples: &[Sample]) -> Vec<Self> {
        let mut chunks = Vec::new();
        for (shape, element) in
            SHAPES.iter().chain([&LARGE]).flat_map(|it| ELEMENTS.map(|element| (*it, element)))
        {
            let layout = Layout::new(element, shape).expect("the shapes are small");
            let kinds = match shape {
                LARGE if !element.is_number() => &[],
                LARGE => &[Values::Noisy, Values::Random][..],
                _ => Values::all_for(element),
            };
            chunks
                .extend(kinds.iter().map(|values| (layout.clone(), *values, values.fill(&layout))));
        }
        let own = samples.iter().flat_map(|sample| sample.chunks.iter().cloned());
        chunks.extend(own.map(|(layout, data)| (layout, Values::User, data)));
        let with = |request: &CdValues, (layout, values, data)| Self {
            request: request.0.clone(),
            layout,
            values,
            data,
        };
        requests
            .iter()
            .flat_map(|request| chunks.iter().cloned().map(|chunk| with(request, chunk)))
            .collect()
    }

    /// Creates a dataset, writes a chunk and reads it. The inner error is the sandboxed filter's
    /// refusal.
    pub fn run(&self, sandboxed: &SandboxedFilter) -> Result<Result<Written>> {
        let set_local = |words| sandboxed.set_local(words, &self.layout, false, None);
        let words = match set_local(&self.request) {
            Ok(words) => words,
            Err(error) if is_mishap(&error) => return Err(error.within("set-local")),
            Err(refusal) => return Ok(Err(refusal)),
        };
        if words.len() > Params::MAX_WORDS {
            return Err(problem(format_args!(
                "set-local returns {} values, too many for HDF5",
                words.len()
            )));
        }
        if set_local(&words).as_ref() != Ok(&words) {
            return Err(problem(
                "set-local changes its own result, so copies of a dataset go wrong",
            ));
        }
        let len = self.data.len();
        if let Some(size) = sandboxed.chunk_size(&words)?.filter(|size| *size != len as u64) {
            return Err(problem(format_args!("chunk-size says {size} for a chunk of {len} bytes")));
        }
        let stream = match sandboxed.encode(&words, &self.data, <[u8]>::to_vec) {
            // A lossy format may have no way to store such values as NaN.
            Err(refusal) if sandboxed.is_lossy && !is_mishap(&refusal) => return Ok(Err(refusal)),
            result => result.map_err(|it| it.within("encode"))?,
        };
        let decode = |size| {
            sandboxed
                .decode(&words, &stream, size, <[u8]>::to_vec)
                .map_err(|it| it.within("decode"))
        };
        let back = decode(Some(len))?;
        if !sandboxed.is_lossy || back.len() != len {
            self.compare(&self.data, &back)?;
        }
        for hint in [None, Some(len / 2)] {
            let again = decode(hint).and_then(|again| self.compare(&back, &again));
            again.map_err(|error| error.within("with no size or a wrong one"))?;
        }
        Ok(Ok(Written { words, stream, back }))
    }

    pub fn compare(&self, expected: &[u8], found: &[u8]) -> Result<()> {
        if found.len() != expected.len() {
            return Err(problem(format_args!(
                "decode returns {} bytes instead of {}",
                found.len(),
                expected.len()
            )));
        }
        difference(self.layout.element(), expected, found).map_or(Ok(()), |it| Err(problem(it)))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cd_values {:?} on {} with {}", self.request, self.layout, self.values.name())
    }
}

/// Whether an error is a trap or a missed deadline, and no refusal.
fn is_mishap(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Failed | ErrorKind::Timeout)
}
