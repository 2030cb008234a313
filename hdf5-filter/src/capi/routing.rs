//! For the Python package: what tells whether the engine would beat one of h5py's own calls.

use std::ffi::{c_int, c_void};

use h5zwasm::{Layout, Result};

use super::{output, status};
use crate::boundary::without_panic;
use crate::direct::Dataset;
use crate::hdf5::{self, Io};

/// A dataset that has filters, or is virtual.
#[repr(C)]
struct Survey {
    rank: usize,
    item_bytes: usize,
    cache_bytes: usize,
    is_virtual: bool,
    shape: [u64; Layout::MAX_RANK],
    greatest: [u64; Layout::MAX_RANK],
    chunk: [usize; Layout::MAX_RANK],
}

impl Survey {
    fn fill(&mut self, dataset: &hdf5::Dataset) -> Result<bool> {
        self.is_virtual = dataset.is_virtual();
        if !self.is_virtual && !dataset.has_filters()? {
            return Ok(false);
        }
        let [shape, greatest] = dataset.extents()?;
        (self.rank, self.item_bytes) = (shape.len(), dataset.datatype.size());
        self.cache_bytes = dataset.cache_bytes()?;
        for axis in 0..self.rank {
            (self.shape[axis], self.greatest[axis]) = (shape[axis], greatest[axis]);
            self.chunk[axis] = dataset.chunk.as_ref().map_or(1, |chunk| chunk[axis]);
        }
        Ok(self.rank > 0)
    }
}

/// Tells whether the dataset is such a one. h5py takes several times as long to find out as much.
#[unsafe(no_mangle)]
extern "C" fn h5zwasm_private_survey(hdf5: *const c_void, dataset: i64, out: &mut Survey) -> bool {
    let survey = || {
        let io = Io::linked_to(hdf5)?;
        io.quietly(|| out.fill(&hdf5::Dataset::borrow(io, dataset)?))
    };
    without_panic(survey).unwrap_or(false)
}

/// Sets `answer` to whether both the engine and HDF5 have a dataset's filters, and with `exactly`
/// whether those are also lossless.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_suits_engine(
    hdf5: *const c_void,
    dataset: i64,
    exactly: c_int,
    answer: *mut c_int,
) -> c_int {
    status(|| {
        // SAFETY: the package holds h5py's lock, and passes room for the answer.
        let (dataset, out) =
            unsafe { (Dataset::new(hdf5, dataset)?, output("answer", answer, 1)?) };
        out[0].write(dataset.suits_engine(exactly != 0)?.into());
        Ok(())
    })
}
