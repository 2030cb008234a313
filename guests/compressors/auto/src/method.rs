//! The methods among which `auto` chooses: a coder, with or without Lorenzo differences first.
//!
//! A stream's last byte names both. `docs/streams.md` specifies them.

use std::num::NonZero;

use h5zwasm_field::bytes::damaged;
use h5zwasm_libpco::Effort;
use h5zwasm_libzstd::Settings;
use h5zwasm_predict::{Axes, Word, add_up, choose, subtract, with_word};
use h5zwasm_sdk::{Block, Element, Error, Layout, Result};
use h5zwasm_transpose::{bits, bytes};

use crate::{SAMPLE_LEN, field};

/// The fewest bytes of a byte plane that pay for Zstandard entropy tables of its own. A tuning
/// choice, as in the `zstd` compressor. The decoder doesn't depend on it.
const MIN_PLANE_LEN: usize = 4 << 10;

/// A way to code a block. The discriminants are stored, so their order is fixed.
#[derive(Clone, Copy, PartialEq)]
pub enum Coder {
    Lz4,
    ShuffleLz4,
    BitshuffleLz4,
    Zstd,
    ShuffleZstd,
    Pco,
    Field,
}

/// Each coder at the index of its stored number.
const CODERS: [Coder; 7] = {
    use Coder::*;
    [Lz4, ShuffleLz4, BitshuffleLz4, Zstd, ShuffleZstd, Pco, Field]
};

/// A block as it is, or as its differences along some axes.
pub struct Predicted {
    pub block: Block,
    pub axes: Axes,
}

impl Predicted {
    /// A block's Lorenzo differences along the axes that look best, if it holds numbers.
    pub fn differences(block: &Block) -> Result<Option<Self>> {
        let Layout { element, shape } = block.layout();
        let Some(layout) = signed(block.layout()) else { return Ok(None) };
        with_word!(element.size(), W => {
            let mut values = block.values::<W>()?.to_vec();
            order(&mut values, *element);
            let axes = choose(&values, shape);
            subtract(&mut values, shape, axes);
            let block = Block::from_bytes(&layout, bytemuck::cast_slice(&values).into())?;
            Ok(Some(Self { block, axes }))
        }, else Ok(None))
    }

    /// Codes the block, and appends the byte that names the axes and the coder.
    pub fn encode(&self, coder: Coder, level: u8) -> Result<Vec<u8>> {
        let (data, size) = (self.block.bytes(), self.block.layout().element.size());
        let zstd = |data: &[u8], planes: usize| {
            let parts = NonZero::new(planes)
                .filter(|_| planes <= 16 && data.len() / planes >= MIN_PLANE_LEN);
            let level = [1, 3, 3, 9][usize::from(level)];
            let settings = Settings {
                level,
                light: parts.is_some() && planes > 1 && level <= 3,
                parts: parts.unwrap_or(NonZero::<usize>::MIN),
            };
            h5zwasm_libzstd::compress(data, settings).map_err(Error::failed)
        };
        let mut stream = match coder {
            Coder::Lz4 => h5zwasm_liblz4::compress(data),
            Coder::ShuffleLz4 => h5zwasm_liblz4::compress(&bytes::to_planes(size, data)),
            Coder::BitshuffleLz4 => h5zwasm_liblz4::compress(&bits::to_planes(size, data)),
            Coder::Zstd => zstd(data, 1)?,
            Coder::ShuffleZstd => zstd(&bytes::to_planes(size, data), size)?,
            Coder::Pco => {
                let effort = Effort {
                    // Finding many bins takes long, and a few elements can't pay for them.
                    level: if level > 2 {
                        10
                    } else if data.len() <= SAMPLE_LEN * size {
                        6
                    } else {
                        8
                    },
                    deltas: self.axes == 0 || level > 2,
                };
                h5zwasm_libpco::compress(self.block.clone(), effort)?
            }
            Coder::Field => field::encode(&self.block)?,
        };
        stream.push(self.axes << 4 | coder as u8);
        Ok(stream)
    }
}

pub fn decode(output: &Layout, stream: &[u8]) -> Result<Block> {
    let (&method, stream) = stream.split_last().ok_or_else(damaged)?;
    let (axes, coder) = (method >> 4, CODERS.get(usize::from(method & 15)).ok_or_else(damaged)?);
    let layout = if axes == 0 { output.clone() } else { signed(output).ok_or_else(damaged)? };
    let (size, count, len) = (output.element.size(), output.count(), output.byte_len());
    let lz4 = |len| {
        h5zwasm_liblz4::decompress(stream, len).filter(|it| it.len() == len).ok_or_else(damaged)
    };
    let zstd = || {
        h5zwasm_libzstd::decompress(stream, len)
            .ok()
            .filter(|it| it.len() == len)
            .ok_or_else(damaged)
    };
    let data = match coder {
        Coder::Lz4 => lz4(len)?,
        Coder::ShuffleLz4 => bytes::from_planes(size, &lz4(len)?),
        Coder::BitshuffleLz4 => {
            bits::from_planes(size, count, &lz4(8 * size * bits::plane_len(count))?)
        }
        Coder::Zstd => zstd()?,
        Coder::ShuffleZstd => bytes::from_planes(size, &zstd()?),
        Coder::Pco => h5zwasm_libpco::decompress(stream, &layout)?.into_bytes(),
        Coder::Field => field::decode(stream, &layout)?.into_bytes(),
    };
    let mut block = Block::from_bytes(output, data)?;
    if axes != 0 {
        with_word!(size, W => {
            let values = block.values_mut::<W>()?;
            add_up(values, &output.shape, axes);
            order(values, output.element);
        }, else return Err(damaged()));
    }
    Ok(block)
}

/// The layout of the differences between numbers.
fn signed(layout: &Layout) -> Option<Layout> {
    let is_number = Element::NUMBERS.contains(&layout.element);
    let mut signed = [Element::I8, Element::I16, Element::I32, Element::I64].into_iter();
    let element = signed.find(|it| is_number && it.size() == layout.element.size())?;
    Some(Layout { element, shape: layout.shape.clone() })
}

/// Turns the bits of floats into integers of the same order, or back. Other types stay as they are.
fn order<W: Word>(values: &mut [W], element: Element) {
    if matches!(element, Element::F16 | Element::F32 | Element::F64) {
        values.iter_mut().for_each(|value| *value = value.ordered());
    }
}
