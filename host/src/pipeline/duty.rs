//! What the host must do for a block, beside running the stages on it.
//!
//! The CPU and the devices both go by this. A device does nothing but run the stage, so it gets
//! only plans that leave the host no duty.

use super::fidelity::Fidelity;
use super::guarantees::Guarantees;
use super::guard::Marks;
use super::plan::{BoundStage, Plan, Quantizing};
use crate::sandbox::Trait;

#[derive(Clone, Copy)]
pub(super) enum Duty {
    /// Every block needs the guard, to keep what this names.
    Always(&'static str),
    /// Blocks that hold NaN, infinities or exact zeros do.
    MissingValuesAndZeros,
    /// Blocks that hold exact zeros do.
    Zeros,
}

impl Duty {
    /// What the host keeps, for a message.
    pub fn subject(self) -> &'static str {
        match self {
            Self::Always(subject) => subject,
            Self::MissingValuesAndZeros => "its NaNs, infinities and zeros",
            Self::Zeros => "its zeros",
        }
    }
}

impl Plan {
    /// None if the stages keep every guarantee by themselves, given their options.
    pub fn duty(&self) -> Option<Duty> {
        // There is no `..` here, so that a new guarantee doesn't compile until it has a place below.
        // The bounds are in the fidelity, `stable` is in the grid, and the lists are in the marks.
        let BoundStage { compressor: _, options: _, abs: _, asked, marks } = &self.stages[0];
        let Guarantees {
            rel: _,
            relative: _,
            fills: asked_fills,
            thresholds: _,
            needs_loss: _,
            stable: _,
            only_floats: _,
        } = asked;
        let Marks { fills, thresholds, is_zero_exact } = marks;
        let fill_value = Duty::Always("its fill value");
        match self.fidelity {
            Fidelity::Exact => None,
            _ if fills.len() > 1
                || !thresholds.is_empty()
                || self.quantizing() != Quantizing::Never =>
            {
                Some(Duty::Always("`pw_rel`, `digits`, thresholds and several fill values"))
            }
            Fidelity::Unbounded if self.takes_missing_values() => {
                (!asked_fills.is_empty()).then_some(fill_value)
            }
            Fidelity::Unbounded if fills.is_empty() => Some(Duty::MissingValuesAndZeros),
            Fidelity::Unbounded => Some(fill_value),
            Fidelity::Within(_) | Fidelity::Rel(_) if !self.is_self_guarding() => {
                Some(Duty::Always("its bound"))
            }
            Fidelity::Within(_) | Fidelity::Rel(_) => {
                (*is_zero_exact && !self.first_stage_is(Trait::KeepsZero)).then_some(Duty::Zeros)
            }
        }
    }

    /// Whether missing values can stay in a block without spoiling their neighbours. A compressor
    /// with no bound that is rewrite-stable treats each value by itself, and children have their
    /// own guards.
    pub fn takes_missing_values(&self) -> bool {
        let is_apart = || self.first_stage_is(Trait::RewriteStable) || self.has_children();
        self.is_self_guarding() || self.fidelity == Fidelity::Unbounded && is_apart()
    }
}
