//! Direct chunk I/O for arrays in device memory.

use std::ffi::{c_int, c_void};

use h5zwasm::Direction;
use h5zwasm::device::{Foreign, Strided};

use super::direct::{CRegion, KeepGoing, checked_strides, region_of};
use super::status;
use crate::direct::Dataset;

/// Defines one of the two functions, which differ only in their direction.
macro_rules! transfer {
    ($name:ident, $direction:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            hdf5: *const c_void,
            dataset: i64,
            datatype: i64,
            region: Option<&CRegion>,
            stream: *mut c_void,
            data: *const c_void,
            strides: *const isize,
            keep_going: KeepGoing,
        ) -> c_int {
            // SAFETY: the header asks for these.
            let view = |shape: &[usize], size, keep_going: &mut dyn FnMut() -> _| unsafe {
                let mut array = Strided::packed(data.addr() as u64, shape, size);
                if let Some(strides) = checked_strides(data, strides, shape)? {
                    array.strides = strides.into();
                }
                Foreign::new(array, stream, keep_going)
            };
            let keep_going = || keep_going.is_none_or(|ask| ask() != 0);
            status(|| {
                // SAFETY: as above.
                let dataset = unsafe { Dataset::new(hdf5, dataset) }?;
                let region = region_of(region, &dataset)?;
                dataset.on_device($direction, datatype, &region, view, &keep_going)
            })
        }
    };
}

transfer!(h5zwasm_write_device_strided, Direction::Encode);
transfer!(h5zwasm_read_device_strided, Direction::Decode);
