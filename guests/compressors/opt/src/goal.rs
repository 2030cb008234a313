//! What a trial gives, and which of two outcomes is the better.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

/// A setting to try: a variant of a child, and a value for its option.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    /// The index of the variant.
    pub variant: u64,
    /// The value for the option that is searched, or NaN if the child is tried as it is.
    pub value: f64,
}

/// The result of trying a candidate. It is plain data, so that ranks can exchange it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Outcome {
    pub candidate: Candidate,
    /// The bytes of the stream. It is infinite, as are the next three fields, if the child
    /// has refused the setting.
    pub size: f64,
    /// How far the decoded chunk misses its limits, as in [`crate::quality::Measure`].
    pub excess: f64,
    /// The sum of the squared errors, as in [`crate::quality::Measure`].
    pub squares: f64,
    /// The time that encoding took.
    pub seconds: f64,
    /// An MPI rank that has the stream.
    pub rank: u64,
    /// It is 1 if a metric has failed, and then that rank has the message.
    pub is_unmeasured: u64,
}

/// What the search minimizes.
#[derive(Clone, Copy)]
pub enum Goal {
    /// The smallest stream that meets the limits on quality.
    Smallest,
    /// The least error that meets the limits on quality, within so many bytes.
    Size(f64),
}

impl Goal {
    /// Whether an outcome meets all constraints.
    pub fn admits(self, outcome: &Outcome) -> bool {
        outcome.excess <= 0.0 && self.pressure(outcome) <= 0.0
    }

    /// Orders outcomes with the better first. No two settings tie, so all ranks agree on the best.
    pub fn order(self, a: &Outcome, b: &Outcome) -> Ordering {
        let key = |it: &Outcome| {
            [self.cost(it), it.size, it.squares, it.candidate.variant as f64, it.candidate.value]
        };
        key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal)
    }

    pub fn cost(self, outcome: &Outcome) -> f64 {
        if let Self::Smallest = self { outcome.size } else { outcome.squares }
    }

    /// The function whose root the search looks for: the logarithm of how far an outcome passes the
    /// limit that opposes its cost. It rises as the cost falls, and is 0 at the edge of what is
    /// allowed.
    pub fn pressure(self, outcome: &Outcome) -> f64 {
        if let Self::Size(most) = self { (outcome.size / most).ln() } else { outcome.excess }
    }
}
