//! Finding those of many regions that may overlap another, without going through them all.

use std::collections::HashSet;
use std::ops::Range;

use super::region::Region;

/// An interval tree over the axis along which the regions differ most.
///
/// The entries are sorted by their starts. The middle one of a run is the root of that run's
/// subtree.
pub struct RegionIndex {
    axis: usize,
    entries: Vec<Entry>,
}

struct Entry {
    span: Range<u64>,
    /// The greatest end of a span in its subtree.
    reach: u64,
    /// The region's place among those that were given.
    number: usize,
}

fn span(region: &Region, axis: usize) -> Range<u64> {
    region.0.get(axis).map_or(0..1, |it| it.start..it.end().unwrap_or(u64::MAX))
}

impl RegionIndex {
    /// All regions must have one rank.
    pub fn new<'a>(regions: impl Iterator<Item = &'a Region> + Clone) -> Self {
        let rank = regions.clone().next().map_or(0, |region| region.0.len());
        let starts = |axis: &usize| {
            regions.clone().map(|it| it.0[*axis].start).collect::<HashSet<_>>().len()
        };
        let axis = (0..rank).max_by_key(starts).unwrap_or(0);
        let entry = |(number, region)| Entry { span: span(region, axis), reach: 0, number };
        let mut entries: Vec<_> = regions.enumerate().map(entry).collect();
        entries.sort_by_key(|entry| entry.span.start);
        set_reach(&mut entries);
        Self { axis, entries }
    }

    /// The places of the regions that overlap `region` along the index's axis, in order.
    pub fn near(&self, region: &Region) -> Vec<usize> {
        let mut found = Vec::new();
        search(&self.entries, &span(region, self.axis), &mut found);
        found.sort_unstable();
        found
    }
}

fn set_reach(entries: &mut [Entry]) -> u64 {
    let (before, [root, after @ ..]) = entries.split_at_mut(entries.len() / 2) else { return 0 };
    root.reach = root.span.end.max(set_reach(before)).max(set_reach(after));
    root.reach
}

fn search(entries: &[Entry], wanted: &Range<u64>, found: &mut Vec<usize>) {
    let (before, [root, after @ ..]) = entries.split_at(entries.len() / 2) else { return };
    if root.reach <= wanted.start {
        return;
    }
    search(before, wanted, found);
    if root.span.start < wanted.end {
        found.extend((root.span.end > wanted.start).then_some(root.number));
        search(after, wanted, found);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::direct::Axis;

    fn region() -> impl Strategy<Value = Region> {
        (0_u64..99, 1_u64..4, 1_u64..30).prop_map(|(start, step, count)| {
            Region(vec![Axis::range(0, 5), Axis { start, step, count }])
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_finds_what_a_scan_finds(all in prop::collection::vec(region(), 0..60), wanted in region()) {
            let overlaps = |at: &usize| {
                let (a, b) = (span(&all[*at], 1), span(&wanted, 1));
                a.start < b.end && b.start < a.end
            };
            let expected: Vec<_> = (0..all.len()).filter(overlaps).collect();
            prop_assert_eq!(RegionIndex::new(all.iter()).near(&wanted), expected);
        }
    }
}
