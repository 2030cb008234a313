//! Cutting a chunk into blocks: boxes that each lie in one piece in memory.

use crate::{Error, Layout, Result};

/// The size of the largest block. A compressor has 4 GiB for its input, its output and its work.
pub const MAX_BLOCK_BYTES: usize = 1 << 30;

/// One axis is divided into nearly equal pieces. Slower axes go step by step, faster ones whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    /// The axis that is divided.
    pub axis: usize,
    /// Into how many pieces it is divided.
    pub pieces: usize,
}

impl Cut {
    /// The chunk is a single block.
    pub const WHOLE: Self = Self { axis: 0, pieces: 1 };

    /// A cut into blocks of about `target` bytes. It must never depend on the resources at hand.
    pub fn aiming_for(layout: &Layout, target: usize) -> Self {
        let mut len = layout.byte_len();
        if len <= target {
            return Self::WHOLE;
        }
        let last = layout.shape().len() - 1;
        let mut axis = 0;
        // A step that is a little too long makes a better block than two halves of it do.
        while axis < last && len / layout.shape()[axis] > target + target / 2 {
            len /= layout.shape()[axis];
            axis += 1;
        }
        // An even number keeps two threads equally busy.
        Self { axis, pieces: len.div_ceil(target).next_multiple_of(2).min(layout.shape()[axis]) }
    }

    /// Refuses a cut that doesn't fit the layout, or leaves a block too large.
    pub(super) fn check(self, layout: &Layout) -> Result<()> {
        let fits = |&extent: &usize| self == Self::WHOLE || (1..=extent).contains(&self.pieces);
        match layout.shape().get(self.axis).filter(|extent| fits(extent)) {
            Some(extent)
                if layout.slab(self.axis, extent.div_ceil(self.pieces)).byte_len()
                    <= MAX_BLOCK_BYTES =>
            {
                Ok(())
            }
            _ => Err(Error::corrupt("its blocks don't fit the chunk")),
        }
    }

    /// The layout of each block, in the order in which they lie in memory.
    pub fn blocks(self, layout: &Layout) -> impl Iterator<Item = Layout> {
        let extent = layout.shape()[self.axis] as u128;
        let edge = move |piece: usize| (piece as u128 * extent / self.pieces as u128) as usize;
        let rounds =
            if layout.byte_len() == 0 { 0 } else { layout.shape()[..self.axis].iter().product() };
        (0..rounds)
            .flat_map(move |_| 0..self.pieces)
            .map(move |piece| layout.slab(self.axis, edge(piece + 1) - edge(piece)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Element;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn blocks_cover_the_chunk_and_stay_near_the_target(
            shape in prop::collection::vec(1_usize..40, 1..5),
            size in 1_usize..20,
            target in 64_usize..50_000,
        ) {
            let layout = Layout::new(Element::Opaque(size), shape).unwrap();
            let cut = Cut::aiming_for(&layout, target);
            prop_assert!(cut.check(&layout).is_ok());
            let lens: Vec<usize> = cut.blocks(&layout).map(|block| block.byte_len()).collect();
            prop_assert_eq!(lens.iter().sum::<usize>(), layout.byte_len());
            prop_assert!(lens.iter().all(|&len| len > 0 && len <= 2 * target));
        }
    }
}
