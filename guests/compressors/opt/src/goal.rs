//! What a trial gives, and which of two results is the better.

use std::cmp::Ordering;

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    /// The letter that names the child.
    pub letter: u64,
    /// The value for the option that is varied, or NaN if the child is tried as it is.
    pub value: f64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Outcome {
    pub candidate: Candidate,
    /// Infinite, as is the rest, if the child has refused the setting.
    pub size: f64,
    pub excess: f64,
    pub squares: f64,
    pub seconds: f64,
    /// A rank that has the stream.
    pub rank: u64,
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// The smallest that meets the limits.
    Smallest,
    /// The least error that meets them, within so many bytes.
    Size(f64),
}

impl Goal {
    pub fn admits(self, outcome: &Outcome) -> bool {
        outcome.excess <= 0.0 && self.pressure(outcome) <= 0.0
    }

    /// The better comes first. No two settings are equal, so all ranks agree on the best.
    pub fn order(self, a: &Outcome, b: &Outcome) -> Ordering {
        let key = |it: &Outcome| {
            [self.cost(it), it.size, it.squares, it.candidate.letter as f64, it.candidate.value]
        };
        key(a).partial_cmp(&key(b)).unwrap_or(Ordering::Equal)
    }

    pub fn cost(self, outcome: &Outcome) -> f64 {
        if let Self::Smallest = self { outcome.size } else { outcome.squares }
    }

    /// It rises as the cost falls, and is 0 at the edge of what is allowed.
    pub fn pressure(self, outcome: &Outcome) -> f64 {
        if let Self::Size(most) = self { (outcome.size / most).ln() } else { outcome.excess }
    }
}
