//! Pcodec's standalone format, for blocks of any numeric type.
//!
//! Floats of 4 and 8 bytes go in as they are, and everything else as unsigned integers. That halves
//! the machine code.

use h5zwasm_predict::{Word, with_word};
use h5zwasm_sdk::{Block, Element, Error, Layout, Number, Result};
use pco::standalone::{simple_compress, simple_decompress_into};
use pco::{ChunkConfig, DeltaSpec, PagingSpec};

/// How hard Pcodec tries.
#[derive(Clone, Copy)]
pub struct Effort {
    /// Pcodec's compression level, from 0 to 12.
    pub level: u8,
    /// Whether Pcodec tries delta encoding, which it needn't if the input is differences already.
    pub deltas: bool,
}

/// Compresses a block of elements of 1, 2, 4 or 8 bytes.
pub fn compress(mut block: Block, effort: Effort) -> Result<Vec<u8>> {
    let config = ChunkConfig::default()
        .with_compression_level(effort.level.into())
        .with_delta_spec(if effort.deltas { DeltaSpec::Auto } else { DeltaSpec::NoOp })
        .with_paging_spec(PagingSpec::EqualPagesUpTo(1 << 20))
        .with_enable_8_bit(true);
    let stream = match block.layout().element {
        Element::F32 => simple_compress(block.values::<f32>()?, &config),
        Element::F64 => simple_compress(block.values::<f64>()?, &config),
        element => with_word!(element.size(), W => {
            let values = block.values_mut::<W>()?;
            reorder(values, element, true);
            simple_compress(values, &config)
        }, else return Err(unfit())),
    };
    stream.map_err(Error::failed)
}

/// Undoes [`compress`].
pub fn decompress(stream: &[u8], layout: &Layout) -> Result<Block> {
    let mut block = Block::zeroed(layout);
    match layout.element {
        Element::F32 => fill::<f32>(&mut block, stream)?,
        Element::F64 => fill::<f64>(&mut block, stream)?,
        element => with_word!(element.size(), W => {
            fill::<W>(&mut block, stream)?;
            reorder(block.values_mut::<W>()?, element, false);
        }, else return Err(unfit())),
    }
    Ok(block)
}

/// The error for elements of another size.
pub fn unfit() -> Error {
    Error::unsupported("it takes elements of 1, 2, 4 or 8 bytes")
}

fn fill<T: Number + pco::data_types::Number>(block: &mut Block, stream: &[u8]) -> Result<()> {
    let values = block.values_mut::<T>()?;
    match simple_decompress_into(stream, values).map_err(Error::corrupt)? {
        progress if progress.finished && progress.n_processed == values.len() => Ok(()),
        _ => Err(Error::corrupt("the stream has the wrong number of values")),
    }
}

/// Turns signed numbers into unsigned ones of the same order, or back.
fn reorder<W: Word>(values: &mut [W], element: Element, forward: bool) {
    let top = W::wrap(1 << (W::BITS - 1));
    match element {
        Element::F16 if forward => values.iter_mut().for_each(|it| *it = it.ordered() ^ top),
        Element::F16 => values.iter_mut().for_each(|it| *it = (*it ^ top).ordered()),
        _ if element.name().starts_with('i') => values.iter_mut().for_each(|it| *it = *it ^ top),
        _ => {}
    }
}
