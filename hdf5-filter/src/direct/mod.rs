//! Parallel reading and writing, which goes around HDF5's filter pipeline.
//!
//! Workers compress and decompress whole chunks, and only the calling thread calls HDF5. What can't
//! be done in this way goes through `H5Dread` and `H5Dwrite`, with the same result.
//!
//! ```no_run
//! use h5zwasm_hdf5::direct::{Dataset, Region};
//!
//! # let (dataset_id, native_f32, function_of_hdf5) = (0, 0, std::ptr::null());
//! // SAFETY: no other thread uses this HDF5, and f32 holds no pointers.
//! let dataset = unsafe { Dataset::new(function_of_hdf5, dataset_id) }?;
//! let mut bytes = vec![0; 100 * 200 * 4];
//! dataset.read(native_f32, &Region::whole(&[100, 200]), &mut bytes)?;
//! dataset.write(native_f32, &Region::whole(&[100, 200]), &bytes)?;
//! # Ok::<(), h5zwasm::Error>(())
//! ```

mod appender;
mod batches;
mod block_cache;
mod blocks;
mod chunks;
mod coder;
mod device;
mod filters;
mod index;
mod ordinary;
mod partial;
mod plain;
mod read;
mod route;
mod sink;
mod source_parts;
mod sources;
mod watch;
mod write;

use std::ffi::c_void;

use h5zwasm::device::Foreign;
use h5zwasm::{Direction, Error, ErrorKind, Result};

use crate::array::memory::{Input, Output};
pub use crate::array::region::{Axis, Region};
use crate::hdf5::{self, Datatype, Io};
use crate::plugin;
use crate::safety::checkpoint;
use crate::safety::room::Room;
use crate::scopes::with_grant;
use appender::Appender;
pub(crate) use block_cache::BlockCache;
use chunks::Chunks;
#[doc(hidden)]
pub use coder::Coder;
pub(crate) use watch::HeldLock;
use watch::Watch;

/// An open dataset of the caller's own HDF5. Each `datatype` is the id of the type in memory.
pub struct Dataset(hdf5::Dataset);

/// What the Python package adds to a read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Aids<'a> {
    pub lock: Option<HeldLock>,
    /// Only for a dataset that can't change, and is not virtual.
    pub cache: Option<&'a BlockCache>,
}

/// Runs one call of the API.
fn call<T>(io: Io, work: impl FnOnce() -> Result<T>) -> Result<T> {
    with_grant(|| io.quietly(work))
}

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

fn check_len(len: usize, shape: &[usize], size: usize) -> Result<()> {
    match size * shape.iter().product::<usize>() {
        wanted if wanted == len => Ok(()),
        wanted => Err(invalid(format_args!("the array has {len} bytes, and the region {wanted}"))),
    }
}

impl Dataset {
    /// Borrows the dataset `id`, which must stay open. `hdf5` is any address in the HDF5 library
    /// that has opened it, or in a program or library that links that one.
    ///
    /// # Safety
    ///
    /// Whenever this value or its [`Writer`] is used or dropped, calling that HDF5 must be safe:
    /// unless it is thread-safe, no other thread may be in it. If a datatype holds pointers, those
    /// in the bytes that are written must be valid.
    #[expect(unsafe_code, reason = "Rust can't see who else calls HDF5")]
    pub unsafe fn new(hdf5: *const c_void, id: i64) -> Result<Self> {
        let io = Io::linked_to(hdf5)?;
        io.quietly(|| {
            plugin::register(io).and_then(|()| Ok(hdf5::Dataset::borrow(io, id)?.unmarked()))
        })
        .map(Self)
    }

    /// Its shape as it is now.
    pub fn shape(&self) -> Result<Vec<u64>> {
        let [shape, _] = self.0.io().quietly(|| self.0.extents())?;
        Ok(shape)
    }

    /// Refuses a region as a read would, so that no memory is taken for a wrong one.
    #[doc(hidden)]
    pub fn check(&self, region: &Region, element_size: usize) -> Result<()> {
        region.check(&self.shape()?, element_size)
    }

    /// Reads a region into `out`, in C order.
    pub fn read(&self, datatype: i64, region: &Region, out: &mut [u8]) -> Result<()> {
        let view = |shape: &[usize], size| {
            check_len(out.len(), shape, size).map(move |()| Output::packed(out, shape, size))
        };
        self.read_with(datatype, region, view, &|| true, Aids::default())
    }

    /// Writes a region from `data`, which is in C order.
    ///
    /// If a compressor fails, all is written nonetheless, and the error is
    /// [`ErrorKind::StoredRaw`]. After any other, each chunk has either its old values or its new
    /// ones.
    pub fn write(&self, datatype: i64, region: &Region, data: &[u8]) -> Result<()> {
        let view = |shape: &[usize], size| {
            check_len(data.len(), shape, size).map(|()| Input::packed(data, shape, size))
        };
        self.write_with(datatype, region, view, &|| true)
    }

    /// A writer that appends along the first axis, with the resources that are in force now.
    pub fn into_writer(self) -> Result<Writer> {
        self.check_writable()?;
        call(self.0.io(), || Appender::new(self.0)).map(|appender| Writer(Some(appender)))
    }

    /// `view` makes the array from its shape and its element's size.
    pub(crate) fn read_with<'a>(
        &self,
        datatype: i64,
        region: &Region,
        view: impl FnOnce(&[usize], usize) -> Result<Output<'a>>,
        keep_going: &dyn Fn() -> bool,
        Aids { lock, cache }: Aids,
    ) -> Result<()> {
        let dataset = &self.0;
        self.transfer(datatype, region, |datatype| {
            let mut out = view(&region.shape(), datatype.size())?;
            let watch = &mut Watch::new(keep_going);
            // A read that goes in several rounds must not let a write come between them.
            // The sources of a virtual dataset may be open for writing, whatever its own file is.
            let is_safe = || !dataset.file.is_writable() || datatype.equals(&dataset.datatype);
            watch.lock = lock.filter(|_| dataset.chunk.is_some() && is_safe());
            checkpoint::around_read(dataset, Some(region), || match cache {
                Some(_) => read::read(dataset, datatype, region, &mut out, watch, cache),
                None => sources::read(dataset, datatype, region, &mut out, watch, 0),
            })
        })
    }

    /// Whether the workers can handle its chunks, and HDF5 has their filters too. With `exactly`,
    /// those must also keep all values as they are.
    pub(crate) fn suits_engine(&self, exactly: bool) -> Result<bool> {
        call(self.0.io(), || {
            let chunks = Chunks::of(&self.0)?.filter(|_| self.0.missing_filter().is_none());
            Ok(chunks.is_some_and(|chunks| !(exactly && chunks.filters.may_be_lossy())))
        })
    }

    pub(crate) fn write_with<'a>(
        &self,
        datatype: i64,
        region: &Region,
        view: impl FnOnce(&[usize], usize) -> Result<Input<'a>>,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<()> {
        self.check_writable()?;
        self.transfer(datatype, region, |datatype| {
            let data = view(&region.shape(), datatype.size())?;
            write::write(&self.0, datatype, region, &data, &mut Watch::new(keep_going))
        })
    }

    /// Writes or reads an array in device memory.
    pub(crate) fn on_device(
        &self,
        direction: Direction,
        datatype: i64,
        region: &Region,
        view: impl FnOnce(&[usize], usize, &mut dyn FnMut() -> Result<()>) -> Result<Foreign>,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<()> {
        (direction == Direction::Encode).then(|| self.check_writable()).transpose()?;
        self.transfer(datatype, region, |datatype| {
            if !datatype.is_self_contained() {
                return Err(invalid("a device array can't have a type that holds pointers"));
            }
            let watch = &mut Watch::new(keep_going);
            let array = &view(&region.shape(), datatype.size(), &mut || watch.check())?;
            let transfer = device::Transfer { dataset: &self.0, datatype, region, array };
            if direction == Direction::Encode {
                transfer.write(watch)
            } else {
                checkpoint::around_read(&self.0, Some(region), || transfer.read(watch))
            }
        })
    }

    /// Runs the program's own `H5Dread`, or with a region its `H5Dwrite`, under the guards that
    /// ours have. `heap_bytes` are those of variable-length values.
    pub(crate) fn guard(
        &self,
        written: Option<&Region>,
        heap_bytes: u64,
        mut transfer: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let dataset = &self.0;
        let transfer = || ordinary::with_filters(dataset, &mut transfer);
        call(dataset.io(), || {
            let Some(region) = written.filter(|_| dataset.file.is_writable()) else {
                return checkpoint::around_read(dataset, None, transfer);
            };
            region.check(&dataset.extents()?[0], dataset.datatype.size())?;
            let room = &mut Room::for_region(dataset, region)?;
            checkpoint::around_cached_write(dataset, region, || {
                ordinary::within_room(dataset, region, heap_bytes, room, transfer)
            })
        })
    }

    fn transfer(
        &self,
        datatype: i64,
        region: &Region,
        work: impl FnOnce(&Datatype) -> Result<()>,
    ) -> Result<()> {
        call(self.0.io(), || {
            let datatype = Datatype::borrow(self.0.io(), datatype)?;
            // From then on its extents and mappings are known without asking.
            self.0.as_virtual()?;
            region.check(&self.0.extents()?[0], datatype.size().max(self.0.datatype.size()))?;
            if region.len() == 0 { Ok(()) } else { work(&datatype) }
        })
    }

    fn check_writable(&self) -> Result<()> {
        if self.0.file.is_writable() {
            Ok(())
        } else {
            Err(Error::new(ErrorKind::Io, "the file is open for reading only"))
        }
    }
}

/// Appends frames to a dataset, each one slice along its first axis.
///
/// Each chunk is written once, and the dataset grows as they are.
///
/// Dropping it closes it, but only [`Self::close`] can return an error.
pub struct Writer(Option<Appender>);

impl Writer {
    /// The length that the dataset will have, with all frames that were taken.
    pub fn frames(&self) -> u64 {
        self.0.as_ref().map_or(0, Appender::len)
    }

    /// Copies `count` frames in C order. It waits while too many chunks are under way.
    pub fn append(&mut self, datatype: i64, count: u64, frames: &[u8]) -> Result<()> {
        let view = |shape: &[usize], size| {
            check_len(frames.len(), shape, size).map(|()| Input::packed(frames, shape, size))
        };
        self.append_with(datatype, count, view, &|| true)
    }

    pub(crate) fn append_with<'a>(
        &mut self,
        datatype: i64,
        count: u64,
        view: impl FnOnce(&[usize], usize) -> Result<Input<'a>>,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<()> {
        self.with_appender(|appender| {
            let datatype = Datatype::borrow(appender.dataset().io(), datatype)?;
            let frames = view(&appender.next(count, datatype.size())?.shape(), datatype.size())?;
            appender.append(&datatype, &frames, &mut Watch::new(keep_going))
        })
    }

    /// Writes all chunks that are complete, and flushes the file, so that they survive a kill.
    pub fn flush(&mut self) -> Result<()> {
        self.with_appender(Appender::flush)
    }

    /// Writes the rest. A compressor's failure on any chunk is reported here, as for
    /// [`Dataset::write`].
    pub fn close(mut self) -> Result<()> {
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        let Some(mut appender) = self.0.take() else { return Ok(()) };
        // The appender's ids are released in there too, since they may have been closed already.
        call(appender.dataset().io(), move || appender.finish())
    }

    fn with_appender(&mut self, work: impl FnOnce(&mut Appender) -> Result<()>) -> Result<()> {
        let appender = self.0.as_mut().ok_or_else(|| invalid("the writer is closed"))?;
        call(appender.dataset().io(), || work(appender))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Err(error) = self.finish() {
            h5zwasm::log::error(error);
        }
    }
}
