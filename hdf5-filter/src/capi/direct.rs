//! Direct chunk I/O.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, TryLockError};

use h5zwasm::{Error, ErrorKind, Layout, Result};

use super::{input, invalid, output, status};
use crate::array::memory::{Input, Output};
use crate::direct::{Aids, Axis, Dataset, Region, Writer};

/// `h5zwasm_region`.
#[repr(C)]
pub(super) struct CRegion {
    rank: usize,
    start: [u64; Layout::MAX_RANK],
    count: [u64; Layout::MAX_RANK],
    step: [u64; Layout::MAX_RANK],
}

/// `h5zwasm_keep_going`.
pub(super) type KeepGoing = Option<extern "C" fn() -> c_int>;

/// `h5zwasm_writer`.
struct CWriter {
    process: u32,
    /// A signal's handler can call in while a call is running.
    writer: Mutex<Writer>,
}

pub(super) fn region_of(region: Option<&CRegion>, dataset: &Dataset) -> Result<Region> {
    let Some(CRegion { rank, start, count, step }) = region else {
        return Ok(Region::whole(&dataset.shape()?));
    };
    if *rank > Layout::MAX_RANK {
        return Err(invalid(format_args!("no dataset has rank {rank}")));
    }
    let axis =
        |axis: usize| Axis { start: start[axis], step: step[axis].max(1), count: count[axis] };
    Ok(Region((0..*rank).map(axis).collect()))
}

/// # Safety
///
/// Unless it is null, `strides` must have as many entries as `shape`.
pub(super) unsafe fn checked_strides<'a>(
    data: *const c_void,
    strides: *const isize,
    shape: &[usize],
) -> Result<Option<&'a [isize]>> {
    if data.is_null() && !shape.contains(&0) {
        return Err(invalid("`data` is NULL"));
    }
    // SAFETY: the caller promises this.
    (!strides.is_null()).then(|| unsafe { input("strides", strides, shape.len()) }).transpose()
}

/// # Safety
///
/// `data` and `strides` must describe an array of whatever shape and size the result is called
/// with.
unsafe fn input_view<'a>(
    data: *const c_void,
    strides: *const isize,
) -> impl FnOnce(&[usize], usize) -> Result<Input<'a>> {
    // SAFETY: the caller promises this.
    move |shape, size| unsafe {
        Ok(Input::from_raw(data.cast(), shape, checked_strides(data, strides, shape)?, size))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_write_strided(
    hdf5: *const c_void,
    dataset: i64,
    datatype: i64,
    region: Option<&CRegion>,
    data: *const c_void,
    strides: *const isize,
    keep_going: KeepGoing,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for these.
        let (dataset, view) = unsafe { (Dataset::new(hdf5, dataset)?, input_view(data, strides)) };
        dataset.write_with(datatype, &region_of(region, &dataset)?, view, &|| {
            keep_going.is_none_or(|ask| ask() != 0)
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_read_strided(
    hdf5: *const c_void,
    dataset: i64,
    datatype: i64,
    region: Option<&CRegion>,
    data: *mut c_void,
    strides: *const isize,
    keep_going: KeepGoing,
) -> c_int {
    // SAFETY: the header asks for these.
    unsafe { read(hdf5, [dataset, datatype], region, (data, strides), keep_going, Aids::default()) }
}

/// # Safety
///
/// As the header says of `h5zwasm_read_strided`.
pub(super) unsafe fn read(
    hdf5: *const c_void,
    [dataset, datatype]: [i64; 2],
    region: Option<&CRegion>,
    (data, strides): (*mut c_void, *const isize),
    keep_going: KeepGoing,
    aids: Aids,
) -> c_int {
    status(|| {
        // SAFETY: the caller promises this.
        let (dataset, view) = unsafe {
            let view = |shape: &[usize], size| {
                Ok(Output::from_raw(
                    data.cast(),
                    shape,
                    checked_strides(data, strides, shape)?,
                    size,
                ))
            };
            (Dataset::new(hdf5, dataset)?, view)
        };
        let keep_going = || keep_going.is_none_or(|ask| ask() != 0);
        dataset.read_with(datatype, &region_of(region, &dataset)?, view, &keep_going, aids)
    })
}

/// For the Python package, where only h5py can do a transfer. `transfer` returns 0 unless HDF5
/// fails, and may be called again then. `written` is null for a read.
#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_private_guard(
    hdf5: *const c_void,
    dataset: i64,
    written: Option<&CRegion>,
    heap_bytes: u64,
    transfer: extern "C" fn() -> c_int,
) -> c_int {
    status(|| {
        // SAFETY: the package holds h5py's lock.
        let dataset = unsafe { Dataset::new(hdf5, dataset)? };
        let region = written.map(|_| region_of(written, &dataset)).transpose()?;
        dataset.guard(region.as_ref(), heap_bytes, || match transfer() {
            0 => Ok(()),
            _ => Err(Error::new(ErrorKind::Io, "the transfer has failed")),
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_writer_open_in(
    hdf5: *const c_void,
    dataset: i64,
    out: *mut *mut CWriter,
) -> c_int {
    status(|| {
        // SAFETY: the header asks for these.
        let (dataset, out) = unsafe { (Dataset::new(hdf5, dataset)?, output("writer", out, 1)?) };
        let writer =
            CWriter { process: std::process::id(), writer: Mutex::new(dataset.into_writer()?) };
        out[0].write(Box::into_raw(Box::new(writer)));
        Ok(())
    })
}

fn with_writer<T>(
    writer: Option<&CWriter>,
    work: impl FnOnce(&mut Writer) -> Result<T>,
) -> Result<T> {
    let CWriter { process, writer } = writer.ok_or_else(|| invalid("`writer` is NULL"))?;
    if *process != std::process::id() {
        return Err(invalid("the writer belongs to the parent process"));
    }
    match writer.try_lock() {
        Ok(mut writer) => work(&mut writer),
        Err(TryLockError::Poisoned(poisoned)) => work(&mut poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => Err(invalid("another call is using the writer")),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_writer_append_strided(
    writer: Option<&CWriter>,
    datatype: i64,
    count: u64,
    data: *const c_void,
    strides: *const isize,
    keep_going: KeepGoing,
) -> c_int {
    // SAFETY: the header asks for these.
    let view = unsafe { input_view(data, strides) };
    let keep_going = || keep_going.is_none_or(|ask| ask() != 0);
    status(|| with_writer(writer, |writer| writer.append_with(datatype, count, view, &keep_going)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_writer_frames(writer: Option<&CWriter>, frames: *mut u64) -> c_int {
    status(|| {
        // SAFETY: the header asks for this.
        let out = unsafe { output("frames", frames, 1)? };
        with_writer(writer, |writer| Ok(writer.frames())).map(|frames| _ = out[0].write(frames))
    })
}

#[unsafe(no_mangle)]
extern "C" fn h5zwasm_writer_flush(writer: Option<&CWriter>) -> c_int {
    status(|| with_writer(writer, Writer::flush))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn h5zwasm_writer_close(writer: *mut CWriter) -> c_int {
    // SAFETY: the header asks for an open writer. It is freed only if no other call is using it.
    status(|| unsafe {
        with_writer(writer.as_ref(), |_| Ok(()))?;
        Box::from_raw(writer)
            .writer
            .into_inner()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
            .close()
    })
}
