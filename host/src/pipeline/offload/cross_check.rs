//! When a device's work is done again on the CPU, and compared.
//!
//! For an untrusted compressor that is always, in place of reading back. For a trusted one it is
//! until its kernels have once been right, as a driver compiles them anew for each kind of GPU.

use std::sync::{Mutex, MutexGuard};

use h5zwasm_format::{Element, Error};
use h5zwasm_platform::PerProcess;

use super::Offload;
use crate::base::lock;
use crate::capabilities::cuda::{Device, Owner};

/// A compressor, a device, a type, and whether it is for writing.
type Case = (Owner, usize, Element, bool);

type Agreed = MutexGuard<'static, Vec<Case>>;

/// The duty to check one batch. For a trusted compressor the other batches wait for the outcome, so
/// that none is passed unchecked and only one is repeated.
pub(super) struct CrossCheck(Option<(Agreed, Case)>);

impl CrossCheck {
    /// Notes that a block which has been through the compressor's kernels was as on the CPU.
    pub fn note_agreement(self) {
        if let Some((mut agreed, case)) = self.0 {
            agreed.push(case);
        }
    }
}

impl Offload<'_> {
    /// None if a batch on this device needs no check.
    pub(super) fn cross_check(&self, device: &Device) -> Option<CrossCheck> {
        static AGREED: PerProcess<Mutex<Vec<Case>>> = PerProcess::empty();
        if !self.compressor.is_trusted() {
            return Some(CrossCheck(None));
        }
        let case = (self.owner(), device.ordinal(), self.layout.element(), self.plan.is_some());
        let agreed = lock(AGREED.get_or_init(Mutex::default));
        (!agreed.contains(&case)).then(|| CrossCheck(Some((agreed, case))))
    }

    pub(super) fn disagreement(&self) -> Error {
        let name = self.compressor.name();
        Error::failed(format_args!(
            "the kernels of `{name}` give other bytes than its code for the CPU"
        ))
    }
}
