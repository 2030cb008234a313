//! netCDF-3 files: classic, 64-bit offset and CDF-5. The crate `netcdf-reader` parses their headers.

mod attributes;
mod values;

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io::Read;
use std::rc::Rc;
use std::{fs, mem};

use h5zwasm::{Element, Error, Layout, Result};
use netcdf_reader::classic::data::compute_record_stride;
use netcdf_reader::classic::header::{ClassicHeader, parse_header};
use netcdf_reader::{NcFormat, NcType, NcVariable};

use crate::output::{self, problem};
pub use attributes::Attribute;
pub use values::Place;

/// How much is read for the first attempt at the header, and for the second. So no count in a
/// damaged one can claim more than that.
const HEADER_BYTES: [u64; 2] = [64 << 10, 16 << 20];
/// Writers may round a file's length up to a block.
const PADDING_BYTES: u64 = 64 << 10;
/// What stands for netCDF's `char`.
pub const CHAR: Element = Element::Opaque(1);

pub struct Contents {
    pub dimensions: Vec<Dimension>,
    pub attributes: Vec<Attribute>,
    pub variables: Vec<Variable>,
    /// Whole records that lie behind those that the header counts.
    pub uncounted_records: u64,
}

pub struct Dimension {
    pub name: String,
    pub len: u64,
    pub is_unlimited: bool,
}

pub struct Variable {
    pub name: String,
    /// Their places in the file's list.
    pub dimensions: Vec<usize>,
    pub attributes: Vec<Attribute>,
    pub place: Place,
}

/// The kind of netCDF-3 that a file with this start is, if any.
pub fn format_of(head: &[u8]) -> Option<NcFormat> {
    match head {
        [b'C', b'D', b'F', 1, ..] => Some(NcFormat::Classic),
        [b'C', b'D', b'F', 2, ..] => Some(NcFormat::Offset64),
        [b'C', b'D', b'F', 5, ..] => Some(NcFormat::Cdf5),
        _ => None,
    }
}

fn damaged(cause: impl Display) -> Error {
    problem(format_args!("its netCDF-3 header is damaged: {cause}"))
}

/// Fails unless the file has all the values that its header promises.
pub fn read(file: fs::File, format: NcFormat) -> Result<Contents> {
    let len = file.metadata().map_err(problem)?.len();
    let (header, bytes) = header_of(&file, len, format)?;
    let stride = compute_record_stride(&header.variables).map_err(damaged)?;
    let record_starts = header.variables.iter().filter(|it| it.is_record_var);
    let room = record_starts.map(|it| len.saturating_sub(it.data_offset)).max().unwrap_or(0);
    let present = room.checked_div(stride).unwrap_or(0);
    // A file that was written as a stream has all bits set in place of a count.
    let count_len = if format == NcFormat::Cdf5 { 8 } else { 4 };
    let is_stream = bytes[4..4 + count_len].iter().all(|byte| *byte == u8::MAX);
    let records = if is_stream { present } else { header.numrecs };

    let dimension = |it: &netcdf_reader::NcDimension| Dimension {
        name: it.name.clone(),
        len: if it.is_unlimited { records } else { it.size },
        is_unlimited: it.is_unlimited,
    };
    let dimensions: Vec<_> = header.dimensions.iter().map(dimension).collect();
    let ids: HashMap<_, _> = dimensions.iter().enumerate().map(|(id, it)| (&it.name, id)).collect();
    let (mut scanner, file) = (attributes::Scanner::new(&bytes, count_len), Rc::new(file));
    let attributes = scanner.take(&header.global_attributes)?;
    let variable = |it: &NcVariable| {
        let ids: Vec<_> = it.dimensions.iter().map(|dimension| ids[&dimension.name]).collect();
        let place = Place {
            file: Rc::clone(&file),
            element: element_of(&it.dtype),
            shape: ids.iter().map(|id| dimensions[*id].len).collect(),
            start: it.data_offset,
            record_stride: it.is_record_var.then_some(stride),
        };
        let attributes = scanner.take(&it.attributes)?;
        Ok(Variable { name: it.name.clone(), dimensions: ids, attributes, place })
    };
    let variables = header.variables.iter().map(variable).collect::<Result<_>>()?;
    let uncounted = present.saturating_sub(records);
    let uncounted_records = if uncounted * stride > PADDING_BYTES { uncounted } else { 0 };
    let contents = Contents { dimensions, attributes, variables, uncounted_records };
    contents.check_structure()?;
    contents.check_places(scanner.position as u64, len).map(|()| contents)
}

/// It comes with bytes that it lies within.
fn header_of(file: &fs::File, len: u64, format: NcFormat) -> Result<(ClassicHeader, Vec<u8>)> {
    let mut bytes = Vec::new();
    let mut attempt = |limit: u64| {
        file.take(limit - bytes.len() as u64).read_to_end(&mut bytes).map_err(problem)?;
        Ok::<_, Error>(parse_header(&bytes, format))
    };
    let [short, long] = HEADER_BYTES;
    let error = match attempt(short)? {
        Ok(header) => return Ok((header, bytes)),
        Err(_) => match attempt(long)? {
            Ok(header) => return Ok((header, bytes)),
            Err(error) => error,
        },
    };
    let other = if len > long { format!("over {} MiB", long >> 20) } else { "cut short".into() };
    Err(problem(format_args!("its netCDF-3 header is damaged or {other}: {error}")))
}

fn element_of(kind: &NcType) -> Element {
    match kind {
        NcType::Byte => Element::I8,
        NcType::Short => Element::I16,
        NcType::Int => Element::I32,
        NcType::Int64 => Element::I64,
        NcType::UByte => Element::U8,
        NcType::UShort => Element::U16,
        NcType::UInt => Element::U32,
        NcType::UInt64 => Element::U64,
        NcType::Float => Element::F32,
        NcType::Double => Element::F64,
        // The parser allows no other.
        _ => CHAR,
    }
}

impl Contents {
    fn check_structure(&self) -> Result<()> {
        check_names("dimension", self.dimensions.iter().map(|it| &it.name))?;
        check_names("variable", self.variables.iter().map(|it| &it.name))?;
        for list in self.variables.iter().map(|it| &it.attributes).chain([&self.attributes]) {
            check_names("attribute", list.iter().map(|it| &it.name))?;
        }
        if self.dimensions.iter().filter(|it| it.is_unlimited).count() > 1 {
            return Err(damaged("it has several unlimited dimensions"));
        }
        for Variable { name, dimensions, .. } in &self.variables {
            if dimensions.iter().skip(1).any(|id| self.dimensions[*id].is_unlimited) {
                return Err(damaged(format_args!("{name:?} is unlimited along a later axis")));
            }
            if dimensions.len() > Layout::MAX_RANK {
                let (axes, most) = (dimensions.len(), Layout::MAX_RANK);
                return Err(problem(format_args!(
                    "{name:?} has {axes} axes, and HDF5 allows {most}"
                )));
            }
        }
        Ok(())
    }

    /// The fixed variables lie one behind the other, and then so do the parts of the first record.
    fn check_places(&self, mut end: u64, len: u64) -> Result<()> {
        let mut variables: Vec<_> = self.variables.iter().collect();
        variables.retain(|it| !it.place.shape.contains(&0));
        variables.sort_by_key(|it| (it.place.record_stride.is_some(), it.place.start));
        let mut record_end = None;
        for Variable { name, place, .. } in &variables {
            let limit = place.record_stride.map(|it| place.start.saturating_add(it));
            record_end = record_end.or(limit);
            let start = place.start;
            if start < mem::replace(&mut end, start.saturating_add(place.run_len()))
                || record_end.is_some_and(|it| end > it)
            {
                return Err(damaged(format_args!("the values of {name:?} overlap others")));
            }
        }
        match variables.iter().map(|it| it.place.end()).max() {
            Some(full) if full > len => Err(problem(format_args!(
                "it is truncated, or its netCDF-3 header is damaged: it has {} of the {full} \
                 that the header promises",
                output::count(len, "byte")
            ))),
            _ => Ok(()),
        }
    }
}

fn check_names<'a>(kind: &str, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        // HDF5 would take these for paths.
        let is_path = kind != "attribute" && (name.contains('/') || name == ".");
        if is_path || name.is_empty() || name.contains('\0') {
            return Err(problem(format_args!("netCDF-4 allows no {kind} to be called {name:?}")));
        }
        if !seen.insert(name) {
            return Err(damaged(format_args!("two {kind}s are called {name:?}")));
        }
    }
    Ok(())
}
