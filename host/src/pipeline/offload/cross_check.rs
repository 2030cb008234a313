//! When a device's work is done again on the CPU, and compared.
//!
//! For an untrusted compressor that is always, in place of reading back. For a trusted one it is
//! until its kernels have once been right, as a driver compiles them anew for each kind of GPU.

use std::sync::Mutex;

use h5zwasm_format::{Element, Error};
use h5zwasm_platform::PerProcess;

use super::Offload;
use crate::base::lock;
use crate::capabilities::cuda::{Device, Owner};

/// A compressor, a device, a type, and whether it is for writing.
type Case = (Owner, usize, Element, bool);

fn agreed() -> &'static Mutex<Vec<Case>> {
    static AGREED: PerProcess<Mutex<Vec<Case>>> = PerProcess::empty();
    AGREED.get_or_init(Mutex::default)
}

impl Offload<'_> {
    fn case(&self, device: &Device) -> Case {
        (self.owner(), device.ordinal(), self.layout.element(), self.plan.is_some())
    }

    pub(super) fn needs_cross_check(&self, device: &Device) -> bool {
        !self.compressor.is_trusted() || !lock(agreed()).contains(&self.case(device))
    }

    /// Notes that a block which has been through the compressor's kernels was as on the CPU.
    pub(super) fn note_agreement(&self, device: &Device) {
        let (case, mut agreed) = (self.case(device), lock(agreed()));
        if !agreed.contains(&case) {
            agreed.push(case);
        }
    }

    pub(super) fn disagreement(&self) -> Error {
        let name = self.compressor.name();
        Error::failed(format_args!(
            "the kernels of `{name}` give other bytes than its code for the CPU"
        ))
    }
}
