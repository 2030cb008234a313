//! What a dataset's file allows.

use std::ffi::{CString, c_int, c_uint, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_platform::files::{Descriptors, FileId, open_regular};
use h5zwasm_platform::library::Library;
use h5zwasm_platform::paths;

use super::io::{DEFAULT, Handle};
use super::superblock::{self, Unmarked};
use super::{Dataset, Id, Io};

const H5F_ACC_RDWR: c_uint = 1;
const H5F_ACC_SWMR_WRITE: c_uint = 0x20;
const H5F_ACC_SWMR_READ: c_uint = 0x40;
const H5F_SCOPE_LOCAL: c_int = 0;

/// Where a copy of HDF5 keeps the id of its plain driver, sec2. `H5close` can change it.
pub(super) struct Drivers {
    function: Option<extern "C" fn() -> Id>,
    /// The address of the variable that HDF5 2 has instead.
    variable: Option<usize>,
    descriptors: Option<Descriptors>,
}

impl Drivers {
    pub fn find(library: &Library) -> Self {
        // SAFETY: HDF5's header gives the function this signature.
        let function = library.symbol(c"H5FD_sec2_init").map(|address| unsafe {
            std::mem::transmute::<*mut c_void, extern "C" fn() -> Id>(address.as_ptr())
        });
        let variable = library.symbol(c"H5FD_SEC2_id_g").map(|it| it.as_ptr().expose_provenance());
        Self { function, variable, descriptors: Descriptors::of(library) }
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

    pub fn io(&self) -> Io {
        self.handle.io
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

    /// The file itself, if it is a single ordinary one. On Windows, a read or write of it must not
    /// overlap with one of HDF5's.
    pub fn on_disk(&self) -> Option<fs::File> {
        let (Handle { io, id, .. }, list) = (&self.handle, self.access_list().ok()?);
        io.hdf5.drivers.sec2().filter(|sec2| *sec2 == (io.call.H5Pget_driver)(list.id))?;
        let mut descriptor = null_mut();
        // SAFETY: for sec2, this gives the address of a descriptor that is open as long as the
        // file.
        unsafe {
            io.check((io.call.H5Fget_vfd_handle)(*id, DEFAULT, &raw mut descriptor)).ok()?;
            io.hdf5.drivers.descriptors?.duplicate(*descriptor.cast::<c_int>().as_ref()?).ok()
        }
    }

    /// What tells it from other files, if it is a single ordinary one.
    pub fn id_on_disk(&self) -> Option<FileId> {
        FileId::of_open(&self.on_disk()?)
    }

    /// Gives back the disk blocks that lie beyond its end. If that fails, they merely stay.
    pub fn release_preallocated(&self) {
        if let Some((file, list)) = self.on_disk().zip(self.access_list().ok()) {
            // Another thread must not make the file longer between these two calls.
            list.within_lock(&mut || _ = file.metadata().and_then(|it| file.set_len(it.len())));
        }
    }

    /// A guard that takes the write mark off again when it is dropped, if [`Self::flush`] has once.
    pub fn keep_unmarked(&self) -> Option<Unmarked> {
        Unmarked::of(|| self.is_writable().then(|| self.on_disk().zip(self.access_list().ok()))?)
    }

    /// The file on disk that has its name, unless its driver stores nothing there or uses MPI.
    pub fn by_name(&self) -> Option<fs::File> {
        let (io, list, mut is_kept) = (self.handle.io, self.access_list().ok()?, 0_u64);
        // SAFETY: there is room for a flag, whichever size HDF5 gives it, and the size is optional.
        let is_in_memory = unsafe {
            (io.call.H5Pget_fapl_core)(list.id, null_mut(), (&raw mut is_kept).cast()) >= 0
        };
        if is_in_memory && is_kept == 0 || self.is_parallel() {
            return None;
        }
        open_regular(&self.name().ok()?).ok().map(|(file, _)| file)
    }

    /// The length that it will have once all that HDF5 has allocated is written.
    pub fn allocated_len(&self) -> Result<u64> {
        let (Handle { io, id, .. }, mut len) = (&self.handle, 0);
        // SAFETY: the pointer is to one number.
        io.check(unsafe { (io.call.H5Fget_filesize)(*id, &raw mut len) }).map(|_| len)
    }

    /// Numbers that change when HDF5 allocates or frees space in it.
    pub fn space_in_use(&self) -> (u64, i64) {
        let (Handle { io, id, .. }, mut end) = (&self.handle, 0);
        // SAFETY: the pointer is to one number. Drivers that have no answer leave it alone.
        unsafe { (io.call.H5Fget_eoa)(*id, &raw mut end) };
        (end, (io.call.H5Fget_freespace)(*id))
    }

    /// Hands all that HDF5 holds to the operating system, so that it survives the process.
    ///
    /// `H5Dflush` is no substitute. It leaves the recorded end of the file stale, so that the index
    /// which it writes leads beyond that, and then earlier chunks can't be read either.
    pub fn flush(&self) -> Result<()> {
        let Handle { io, id, .. } = self.handle;
        io.check((io.call.H5Fflush)(id, H5F_SCOPE_LOCAL))?;
        if !self.is_swmr()
            && let Some(file) = self.on_disk()
        {
            let list = self.access_list()?;
            superblock::clear_write_mark(&file, &list)
                .map_err(|it| Error::new(ErrorKind::Io, it))?;
        }
        Ok(())
    }

    /// Whether chunks that HDF5 has written may not have reached the file yet.
    pub fn buffers_pages(&self) -> bool {
        if !self.is_writable() {
            return false;
        }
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
        asked.is_err() || size > 0
    }

    /// The name by which it was opened.
    pub fn name(&self) -> Result<PathBuf> {
        let name = self.handle.io.file_name(self.handle.id)?;
        Ok(paths::from_bytes(&name))
    }

    /// Opens another file for reading, with this one's settings.
    pub fn open_beside(&self, path: &Path) -> Result<Self> {
        let (io, path, list) =
            (self.handle.io, c_string(paths::to_bytes(path))?, self.access_list()?);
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

impl Io {
    /// The name by which an object's file was opened.
    pub(super) fn file_name(self, object: Id) -> Result<Vec<u8>> {
        // SAFETY: `text` passes a buffer with its size.
        self.text(|start, room| unsafe { (self.call.H5Fget_name)(object, start, room) })
    }
}

fn c_string(bytes: &[u8]) -> Result<CString> {
    CString::new(bytes).map_err(|error| Error::new(ErrorKind::Invalid, error))
}
