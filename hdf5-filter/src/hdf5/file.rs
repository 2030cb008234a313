//! What a dataset's file allows.

use std::ffi::{CString, OsStr, c_int, c_uint, c_void};
use std::fs;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_platform::library::Library;

use super::io::{DEFAULT, Handle};
use super::{Dataset, Id};

const H5F_ACC_RDWR: c_uint = 1;
const H5F_ACC_SWMR_WRITE: c_uint = 0x20;
const H5F_ACC_SWMR_READ: c_uint = 0x40;

/// Where a copy of HDF5 keeps the id of its plain driver, sec2. `H5close` can change it.
pub(super) struct Drivers {
    function: Option<extern "C" fn() -> Id>,
    /// The address of the variable that HDF5 2 has instead.
    variable: Option<usize>,
}

impl Drivers {
    pub fn find(library: &Library) -> Self {
        // SAFETY: HDF5's header gives the function this signature.
        let function = library.symbol(c"H5FD_sec2_init").map(|address| unsafe {
            std::mem::transmute::<*mut c_void, extern "C" fn() -> Id>(address.as_ptr())
        });
        let variable = library.symbol(c"H5FD_SEC2_id_g").map(|it| it.as_ptr().expose_provenance());
        Self { function, variable }
    }

    fn sec2(&self) -> Option<Id> {
        // SAFETY: the variable is an id, which only HDF5's start and end change.
        let read = |address| unsafe { std::ptr::with_exposed_provenance::<Id>(address).read() };
        self.function.map(|function| function()).or(self.variable.map(read))
    }
}

pub struct File {
    pub(super) handle: Handle,
}

impl File {
    pub(super) fn new(handle: Handle) -> Self {
        Self { handle }
    }

    /// It changes when SWMR starts.
    fn intent(&self) -> c_uint {
        let mut intent = 0;
        // SAFETY: the pointer is to one number.
        unsafe { (self.handle.io.call.H5Fget_intent)(self.handle.id, &raw mut intent) };
        intent
    }

    pub fn is_writable(&self) -> bool {
        self.intent() & H5F_ACC_RDWR != 0
    }

    pub fn is_swmr(&self) -> bool {
        self.intent() & (H5F_ACC_SWMR_READ | H5F_ACC_SWMR_WRITE) != 0
    }

    /// Whether MPI ranks share it.
    pub fn is_parallel(&self) -> bool {
        // Only a driver with MPI has an answer.
        let (ask, mut flag) = (self.handle.io.call.H5Fget_mpi_atomicity, 0_u64);
        // SAFETY: there is room for a flag, whichever size HDF5 gives it.
        ask.is_some_and(|ask| unsafe { ask(self.handle.id, (&raw mut flag).cast()) } >= 0)
    }

    pub(super) fn access_list(&self) -> Result<Handle> {
        self.handle.io.own((self.handle.io.call.H5Fget_access_plist)(self.handle.id))
    }

    /// The file itself, if it is a single ordinary one.
    pub fn on_disk(&self) -> Option<fs::File> {
        let (Handle { io, id, .. }, list) = (&self.handle, self.access_list().ok()?);
        io.hdf5.drivers.sec2().filter(|sec2| *sec2 == (io.call.H5Pget_driver)(list.id))?;
        let mut descriptor = null_mut();
        // SAFETY: for sec2, this gives the address of a descriptor that is open as long as the file.
        unsafe {
            io.check((io.call.H5Fget_vfd_handle)(*id, DEFAULT, &raw mut descriptor)).ok()?;
            let descriptor = BorrowedFd::borrow_raw(*descriptor.cast::<c_int>().as_ref()?);
            descriptor.try_clone_to_owned().ok().map(Into::into)
        }
    }

    /// Whether chunks that HDF5 has written may not have reached the file yet.
    pub fn buffers_pages(&self) -> bool {
        let (io, mut size) = (self.handle.io, 0);
        // SAFETY: the one pointer is to one number, and the null ones are optional results.
        let asked = self.access_list().and_then(|list| unsafe {
            io.check((io.call.H5Pget_page_buffer_size)(
                list.id,
                &raw mut size,
                null_mut(),
                null_mut(),
            ))
        });
        self.is_writable() && (asked.is_err() || size > 0)
    }

    /// The name by which it was opened.
    pub fn name(&self) -> Result<PathBuf> {
        let Handle { io, id, .. } = self.handle;
        // SAFETY: `text` passes a buffer with its size.
        let name = io.text(|start, room| unsafe { (io.call.H5Fget_name)(id, start, room) })?;
        Ok(OsStr::from_bytes(&name).into())
    }

    /// Opens another file for reading, with this one's settings.
    pub fn open_beside(&self, path: &Path) -> Result<Self> {
        let (io, path, list) =
            (self.handle.io, c_string(path.as_os_str().as_bytes())?, self.access_list()?);
        // SAFETY: the path is a C string.
        io.own(unsafe {
            (io.call.H5Fopen)(path.as_ptr(), self.intent() & H5F_ACC_SWMR_READ, list.id)
        })
        .map(Self::new)
    }

    pub fn dataset(&self, name: &[u8]) -> Result<Dataset> {
        let (Handle { io, id, .. }, name) = (&self.handle, c_string(name)?);
        // SAFETY: the name is a C string.
        Dataset::new(io.own(unsafe { (io.call.H5Dopen2)(*id, name.as_ptr(), DEFAULT) })?)
    }
}

fn c_string(bytes: &[u8]) -> Result<CString> {
    CString::new(bytes).map_err(|error| Error::new(ErrorKind::Invalid, error))
}
