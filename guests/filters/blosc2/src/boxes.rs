//! An array as Blosc2's n-dimensional frames hold it: in boxes of one shape, padded at its edges.

use h5zwasm_registered::{damaged, room};
use h5zwasm_sdk::Result;

pub struct Boxes {
    /// The array's extents, the slowest first.
    pub shape: Vec<usize>,
    /// Those of a box.
    pub sides: Vec<usize>,
    /// The bytes of an element.
    pub size: usize,
}

impl Boxes {
    /// Boxes of up to about `block_len` bytes. As in the native filter, their sides are doubled in
    /// turn from the fastest on. Then each shrinks as far as it can without another box.
    pub fn of_about(block_len: usize, shape: Vec<usize>, size: usize) -> Self {
        let mut this = Self { sides: shape.iter().map(|it| 2.min(*it)).collect(), shape, size };
        let mut before = 0;
        while before != this.block_len() {
            before = this.block_len();
            for axis in (0..this.shape.len()).rev() {
                let longer = this.shape[axis].min(2 * this.sides[axis]);
                if this.block_len() / this.sides[axis] * longer <= block_len {
                    this.sides[axis] = longer;
                }
            }
        }
        for (side, extent) in this.sides.iter_mut().zip(&this.shape) {
            *side = extent.div_ceil(extent.div_ceil(*side));
        }
        this
    }

    pub fn block_len(&self) -> usize {
        self.sides.iter().product::<usize>() * self.size
    }

    /// The bytes of all boxes, if they can be counted.
    fn padded_len(&self) -> Option<usize> {
        let mut extents = self.shape.iter().zip(&self.sides);
        extents.try_fold(self.size, |len, (extent, side)| {
            len.checked_mul(extent.checked_next_multiple_of(*side)?)
        })
    }

    /// Shows `copy` each piece of a row that lies in one box, in the array's order: where it starts
    /// among the boxes, and its bytes.
    fn for_each_piece(&self, mut copy: impl FnMut(usize, usize)) {
        let (last, block_len) = (self.shape.len() - 1, self.block_len());
        let [row_len, piece_len] = [self.shape[last], self.sides[last]].map(|it| it * self.size);
        for mut row in 0..self.shape[..last].iter().product() {
            let (mut start, mut within) = (0, piece_len);
            let mut between = block_len * row_len.div_ceil(piece_len);
            for (extent, side) in self.shape.iter().zip(&self.sides).rev().skip(1) {
                let at = row % extent;
                start += at / side * between + at % side * within;
                (row, within, between) =
                    (row / extent, within * side, between * extent.div_ceil(*side));
            }
            for (index, done) in (0..row_len).step_by(piece_len).enumerate() {
                copy(start + index * block_len, piece_len.min(row_len - done));
            }
        }
    }

    pub fn gather(&self, mut array: &[u8]) -> Vec<u8> {
        let mut boxes = vec![0; self.padded_len().expect("the padding is less than the array")];
        self.for_each_piece(|start, len| {
            boxes[start..][..len].copy_from_slice(array.split_off(..len).expect("the shape fits"));
        });
        boxes
    }

    /// No extent and no side may be 0.
    pub fn scatter(&self, boxes: Vec<u8>) -> Result<Vec<u8>> {
        if self.padded_len() != Some(boxes.len()) {
            return Err(damaged("it has another length than its shape"));
        }
        let len = self.shape.iter().product::<usize>() * self.size;
        let (mut array, _) = room(len as u64)?;
        self.for_each_piece(|start, len| array.extend_from_slice(&boxes[start..][..len]));
        Ok(array)
    }
}
