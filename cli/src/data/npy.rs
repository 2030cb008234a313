//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use h5zwasm::{Element, Layout, Result, probe};
use npyz::{DType, Endianness, NpyHeader, Order};

use super::{CHUNK_BYTES, Sample, stride};
use crate::files;
use crate::output::{problem, shown};

pub const MAGIC: &[u8] = b"\x93NUMPY";

struct Reader {
    file: File,
    element: Element,
    /// As the data lies in the file, so reversed for Fortran order.
    shape: Vec<usize>,
    big_endian: bool,
}

impl Reader {
    fn open(path: &Path) -> Result<Self> {
        let mut file = File::open(path).map_err(problem)?;
        let header = NpyHeader::from_reader(&mut file).map_err(problem)?;
        let dtype = header.dtype();
        let size = dtype.num_bytes().filter(|_| !header.uses_pickled_array());
        let size = size.ok_or_else(|| problem("it holds Python objects, not plain values"))?;
        let (number, big_endian) = match &dtype {
            DType::Plain(plain) => {
                let name = format!("{}{}", plain.type_char().to_str(), size.saturating_mul(8));
                (Element::from_name(&name, size), plain.endianness() == Endianness::Big)
            }
            _ => (None, false),
        };
        let mut shape: Vec<_> = header.shape().iter().map(|&extent| extent as usize).collect();
        if header.order() == Order::Fortran {
            shape.reverse();
        }
        shape.resize(shape.len().max(1), 1);
        let len = shape.iter().fold(size, |len, extent| len.saturating_mul(*extent));
        let rest = file
            .metadata()
            .map_err(problem)?
            .len()
            .saturating_sub(file.stream_position().map_err(problem)?);
        match len {
            0 => Err(problem("its array is empty")),
            _ if rest < len as u64 => Err(problem("it is cut short")),
            _ => {
                let element = number.unwrap_or(Element::Opaque(size));
                Ok(Self { file, element, shape, big_endian: big_endian && number.is_some() })
            }
        }
    }

    fn read(&mut self, layout: Layout) -> Result<(Layout, Vec<u8>)> {
        let mut data = vec![0; layout.byte_len()];
        self.file.read_exact(&mut data).map_err(problem)?;
        if self.big_endian {
            data.chunks_exact_mut(self.element.size()).for_each(<[u8]>::reverse);
        }
        Ok((layout, data))
    }
}

pub(super) fn sample(path: &Path) -> Result<Sample> {
    let mut reader = Reader::open(path)?;
    let layout = Layout::new(reader.element, reader.shape.clone())?;
    let mut chunks = Vec::new();
    for (index, chunk) in probe::slabs(&layout, CHUNK_BYTES).enumerate() {
        if index % stride(layout.byte_len()) == 0 {
            chunks.push(reader.read(chunk)?);
        } else {
            reader.file.seek(SeekFrom::Current(chunk.byte_len() as i64)).map_err(problem)?;
        }
    }
    Ok(Sample {
        name: shown(path.file_name().unwrap_or_default().as_ref()),
        chunks,
        fills: Vec::new(),
    })
}

/// A whole array, as one hyperslab.
pub fn read(path: &Path) -> Result<(Layout, Vec<u8>)> {
    let read = || {
        let mut reader = Reader::open(path)?;
        let layout = Layout::new(reader.element, reader.shape.clone())?;
        if stride(layout.byte_len()) > 1 {
            return Err(problem("it is too large for one block; use --data"));
        }
        reader.read(layout)
    };
    read().map_err(|error| error.within(format_args!("can't read {}", shown(path))))
}

pub fn write(path: &Path, layout: &Layout, data: &[u8]) -> Result<()> {
    let element = layout.element();
    let kind = if element.is_number() { &element.name()[..1] } else { "V" };
    let shape: String = layout.shape().iter().map(|extent| format!("{extent},")).collect();
    let header = format!(
        "{{'descr': '<{kind}{}', 'fortran_order': False, 'shape': ({shape})}}",
        element.size()
    );
    // The data starts at a multiple of 64, after 10 bytes, the header, and a newline.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    let header = format!("{header:width$}\n");
    let len = (header.len() as u16).to_le_bytes();
    files::write(path, [MAGIC, &[1, 0], &len, header.as_bytes(), data].concat()).map(drop)
}
