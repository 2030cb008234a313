//! GPUDirect Storage: HDF5's driver `gds` writes from device memory straight to the disk.

use std::ffi::CStr;
use std::ptr::{null, without_provenance};

use h5zwasm::device::Device;
use h5zwasm::{Result, log};

use super::{Allocation, Dataset};

const DRIVER: &CStr = c"gds";

/// From where `H5Dwrite_chunk` takes the frames that a device has made.
#[derive(Clone, Copy, PartialEq)]
pub enum Handover {
    Device,
    Pinned,
    /// That driver would take pinned memory for a device's.
    Copy,
}

impl Dataset {
    /// A device's pointer is safe only if HDF5 hands it to that driver, and never reads from it.
    pub fn handover(&self) -> Handover {
        if self.uses_gds() != Some(true) {
            return Handover::Pinned;
        }
        let obstacle = match (self.file.buffers_pages(), self.allocation()) {
            (false, Ok(Allocation::Incremental)) => return Handover::Device,
            (true, _) => "the file has a page buffer",
            _ => "the dataset's allocation is not incremental",
        };
        log::info(format_args!("frames reach the gds driver through host memory, as {obstacle}"));
        Handover::Copy
    }

    /// The driver's id can only be had by setting it on a list.
    fn uses_gds(&self) -> Option<bool> {
        let (call, list) = (self.io().call, self.file.access_list().ok()?);
        let (is_known, set) = (call.H5FDis_driver_registered_by_name?, call.H5Pset_driver_by_name?);
        let driver = (call.H5Pget_driver)(list.id);
        // SAFETY: the name is a C string, and the list is a copy of ours. Asking first spares a
        // search for plugins.
        let is_set =
            unsafe { is_known(DRIVER.as_ptr()) > 0 && set(list.id, DRIVER.as_ptr(), null()) >= 0 };
        Some(is_set && driver >= 0 && (call.H5Pget_driver)(list.id) == driver)
    }

    /// The handover must be from the device, and that have `len` bytes at `address`.
    pub fn write_chunk_from(
        &self,
        origin: &[u64],
        device: &Device,
        address: u64,
        len: usize,
    ) -> Result<()> {
        let start = without_provenance(address as usize);
        // SAFETY: only the driver reads from it, and that asks CUDA where it is.
        device.within(|| unsafe { self.write_chunk_at(origin, start, len, 0) })?
    }
}
