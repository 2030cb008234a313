//! The blocks of a chunk that a tile touches.

use std::ops::Range;

use h5zwasm::Opened;
use h5zwasm_format::frame::blocks_within;

use super::chunks::Chunks;
use crate::array::memory::{Input, Output};
use crate::array::region::{Axis, Region, Tile};

/// How a chunk falls into blocks that can be decoded by themselves.
///
/// The parts of an element, as of a complex number, count as one more axis. Usually there is one.
pub struct Division {
    shape: Vec<usize>,
    pieces: Vec<usize>,
    part_size: usize,
}

/// What a tile has of one block.
pub struct Overlap {
    /// The block's place among those of its chunk.
    pub index: usize,
    /// The positions that it covers in the dataset.
    pub bounds: Bounds,
    in_tile: Region,
    in_block: Region,
}

pub type Bounds = Vec<Range<u64>>;

impl Division {
    /// A chunk as one block.
    pub fn whole(chunks: &Chunks) -> Self {
        let shape = [&chunks.shape[..], &[1]].concat();
        Self { pieces: vec![1; shape.len()], shape, part_size: chunks.element_size }
    }

    /// That of a frame, if it has several blocks that can be decoded by themselves.
    pub fn of(frame: &Opened, chunks: &Chunks) -> Option<Self> {
        let (layout, mut pieces) = frame.separable_blocks()?;
        let (mut shape, part_size) = (layout.shape().to_vec(), layout.element().size());
        if shape.len() == chunks.shape.len() {
            shape.push(1);
            pieces.push(1);
        }
        let fits = shape.split_last().is_some_and(|(parts, elements)| {
            *elements == chunks.shape && parts * part_size == chunks.element_size
        });
        (fits && pieces.iter().any(|count| *count > 1)).then_some(Self { shape, pieces, part_size })
    }

    /// The shape of a chunk.
    pub fn chunk(&self) -> &[usize] {
        &self.shape[..self.shape.len() - 1]
    }

    pub fn element_size(&self) -> usize {
        self.parts() * self.part_size
    }

    fn parts(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// The blocks that hold an element of a tile, in order.
    pub fn overlaps(&self, tile: &Tile) -> Vec<Overlap> {
        let Region(mut axes) = tile.within_cell();
        axes.push(Axis::range(0, self.parts() as u64));
        let hull = |axis: &Axis| axis.start as usize..axis.end().unwrap_or(0) as usize;
        let hull: Vec<_> = axes.iter().map(hull).collect();
        let overlap = |(index, sides): (usize, Vec<Range<usize>>)| {
            let common = axes.iter().zip(&sides).map(|(axis, side)| {
                axis.common(Axis::range(side.start as u64, side.len() as u64)).map(<(_, _)>::from)
            });
            let (in_tile, in_block): (Vec<_>, Vec<_>) = common.collect::<Option<_>>()?;
            let origins = sides.iter().zip(tile.origin.iter().chain([&0]));
            let bounds = origins.map(|(it, at)| at + it.start as u64..at + it.end as u64).collect();
            Some(Overlap { index, bounds, in_tile: Region(in_tile), in_block: Region(in_block) })
        };
        blocks_within(&self.shape, &self.pieces, &hull).filter_map(overlap).collect()
    }

    /// The length of a block.
    pub fn byte_len(&self, overlap: &Overlap) -> usize {
        self.part_size * overlap.block_shape().iter().product::<usize>()
    }

    /// Copies what a tile has of a decoded block to that tile's array.
    pub fn copy(&self, overlap: &Overlap, block: &[u8], out: &mut Output) {
        let values = Input::packed(block, &overlap.block_shape(), self.part_size);
        let mut out = out.in_parts(self.parts());
        out.part(&overlap.in_tile).copy_from(&values.part(&overlap.in_block));
    }
}

impl Overlap {
    fn block_shape(&self) -> Vec<usize> {
        self.bounds.iter().map(|side| (side.end - side.start) as usize).collect()
    }
}
