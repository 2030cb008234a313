//! h5zwasm for programs that use the `hdf5-metno` crate, in safe code.
//!
//! ```no_run
//! use h5zwasm_metno::Region;
//!
//! let file = hdf5_metno::File::create("out.h5")?;
//! let filters = [h5zwasm_metno::filter("shuffle|zstd")?];
//! let dataset =
//!     file.new_dataset::<u32>().shape(1000).chunk(100).set_filters(&filters).create("counts")?;
//! let (all, values) = (Region::whole(&[1000]), Vec::from_iter(0..1000_u32));
//! h5zwasm_metno::write(&dataset, &all, &values)?;
//! assert_eq!(h5zwasm_metno::read::<u32>(&dataset, &all)?, values);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The filter is linked into the program. Compressors are looked for in `H5ZWASM_PATH`, beside the
//! program, and in `HDF5_PLUGIN_PATH`. Each call here holds the lock of `hdf5-metno`, as that
//! crate's own calls do.

mod writer;

use std::ffi::c_void;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
pub use h5zwasm::{Error, ErrorKind, Result};
pub use h5zwasm_hdf5::direct::{Axis, Region};
use h5zwasm_hdf5::{FILTER_ID, Params, direct, runtime};
use hdf5_metno::filters::Filter;
use hdf5_metno::sync::sync;
use hdf5_metno::{Dataset, Datatype, H5Type};
pub use writer::Writer;

/// Gives HDF5 the filter, so that the ordinary calls of `hdf5-metno` can read and write with it.
pub fn register() -> Result<()> {
    sync(|| h5zwasm_hdf5::register_with(address_in_hdf5()))
}

/// The filter with a spec, for a builder's `set_filters`. This checks the spec, and calls
/// [`register`].
pub fn filter(spec: &str) -> Result<Filter> {
    let params = Params::new(spec.parse()?);
    runtime().check(&params.spec)?;
    register()?;
    Ok(Filter::user(FILTER_ID.into(), &params.to_words()?))
}

/// Reads a region in C order, on all threads. Numbers are converted to `T`.
pub fn read<T: H5Type + Pod>(dataset: &Dataset, region: &Region) -> Result<Vec<T>> {
    sync(|| {
        let engine = engine(dataset)?;
        engine.check(region, size_of::<T>())?;
        let len = region.0.iter().map(|axis| axis.count as usize).product();
        let mut values = bytemuck::allocation::try_zeroed_vec(len)
            .map_err(|()| Error::no_memory(len * size_of::<T>()))?;
        engine.read(datatype::<T>()?.id(), region, cast_slice_mut(&mut values)).map(|()| values)
    })
}

/// Writes a region from values in C order, on all threads.
///
/// If a compressor fails, all is written nonetheless, and the error is [`ErrorKind::StoredRaw`].
pub fn write<T: H5Type + Pod>(dataset: &Dataset, region: &Region, values: &[T]) -> Result<()> {
    sync(|| engine(dataset)?.write(datatype::<T>()?.id(), region, cast_slice(values)))
}

fn address_in_hdf5() -> *const c_void {
    hdf5_metno_sys::h5d::H5Dread as _
}

/// The result may be used and dropped only within [`sync`], and only with types that are [`Pod`].
#[expect(unsafe_code, reason = "this crate upholds the contract of direct chunk I/O")]
fn engine(dataset: &Dataset) -> Result<direct::Dataset> {
    // SAFETY: `sync` keeps other threads out of HDF5, and a `Pod` type holds no pointers.
    unsafe { direct::Dataset::new(address_in_hdf5(), dataset.id()) }
}

fn datatype<T: H5Type>() -> Result<Datatype> {
    Datatype::from_type::<T>().map_err(|error| Error::new(ErrorKind::Invalid, error))
}
