//! The functions that direct chunk I/O calls, their ids, and their errors.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null_mut;

use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_platform::PerProcess;
use h5zwasm_platform::library::Library;

use super::{Hdf5, Id, Known, functions, remembered};

/// `H5P_DEFAULT` and `H5E_DEFAULT`.
pub(super) const DEFAULT: Id = 0;
const H5E_WALK_UPWARD: c_int = 0;

type Walker = unsafe extern "C" fn(c_uint, *const ErrorEntry, *mut c_void) -> c_int;
type PropertyVisitor = unsafe extern "C" fn(Id, *const c_char, *mut c_void) -> c_int;
type ChunkVisitor = unsafe extern "C" fn(*const u64, c_uint, u64, u64, *mut c_void) -> c_int;

functions! { Functions {
    H5Zregister: unsafe extern "C" fn(*const c_void) -> c_int;
    H5Zfilter_avail: extern "C" fn(c_int) -> c_int;

    H5Iget_type: extern "C" fn(Id) -> c_int;
    H5Idec_ref: extern "C" fn(Id) -> c_int;
    H5Iget_file_id: extern "C" fn(Id) -> Id;

    H5Eget_auto2: unsafe extern "C" fn(Id, *mut *mut c_void, *mut *mut c_void) -> c_int;
    H5Eset_auto2: unsafe extern "C" fn(Id, *mut c_void, *mut c_void) -> c_int;
    H5Ewalk2: unsafe extern "C" fn(Id, c_int, Walker, *mut c_void) -> c_int;

    H5Fopen: unsafe extern "C" fn(*const c_char, c_uint, Id) -> Id;
    H5Fflush: extern "C" fn(Id, c_int) -> c_int;
    H5Fget_filesize: unsafe extern "C" fn(Id, *mut u64) -> c_int;
    H5Fget_eoa: unsafe extern "C" fn(Id, *mut u64) -> c_int;
    H5Fget_freespace: extern "C" fn(Id) -> i64;
    H5Fget_obj_count: extern "C" fn(Id, c_uint) -> isize;
    H5Fget_obj_ids: unsafe extern "C" fn(Id, c_uint, usize, *mut Id) -> isize;
    H5Fget_name: unsafe extern "C" fn(Id, *mut c_char, usize) -> isize;
    H5Fget_intent: unsafe extern "C" fn(Id, *mut c_uint) -> c_int;
    H5Fget_access_plist: extern "C" fn(Id) -> Id;
    H5Fget_vfd_handle: unsafe extern "C" fn(Id, Id, *mut *mut c_void) -> c_int;

    H5Dopen2: unsafe extern "C" fn(Id, *const c_char, Id) -> Id;
    H5Dget_space: extern "C" fn(Id) -> Id;
    H5Dget_type: extern "C" fn(Id) -> Id;
    H5Dget_create_plist: extern "C" fn(Id) -> Id;
    H5Dget_access_plist: extern "C" fn(Id) -> Id;
    H5Dread: unsafe extern "C" fn(Id, Id, Id, Id, Id, *mut c_void) -> c_int;
    H5Dwrite: unsafe extern "C" fn(Id, Id, Id, Id, Id, *const c_void) -> c_int;
    H5Dwrite_chunk: unsafe extern "C" fn(Id, Id, u32, *const u64, usize, *const c_void) -> c_int;
    H5Dget_chunk_storage_size: unsafe extern "C" fn(Id, *const u64, *mut u64) -> c_int;
    H5Dset_extent: unsafe extern "C" fn(Id, *const u64) -> c_int;
    H5Dget_storage_size: extern "C" fn(Id) -> u64;
    H5Dflush: extern "C" fn(Id) -> c_int;

    H5Pset_filter: unsafe extern "C" fn(Id, c_int, c_uint, usize, *const c_uint) -> c_int;
    H5Pdecode: unsafe extern "C" fn(*const u8) -> Id;
    H5Piterate: unsafe extern "C" fn(Id, *mut c_int, PropertyVisitor, *mut c_void) -> c_int;
    H5Pget_layout: extern "C" fn(Id) -> c_int;
    H5Pget_driver: extern "C" fn(Id) -> Id;
    H5Pget_fapl_core: unsafe extern "C" fn(Id, *mut usize, *mut c_void) -> c_int;
    H5Pget_chunk_opts: unsafe extern "C" fn(Id, *mut c_uint) -> c_int;
    H5Pget_chunk_cache: unsafe extern "C" fn(Id, *mut usize, *mut usize, *mut f64) -> c_int;
    H5Pget_alloc_time: unsafe extern "C" fn(Id, *mut c_int) -> c_int;
    H5Pget_fill_time: unsafe extern "C" fn(Id, *mut c_int) -> c_int;
    H5Pget_page_buffer_size: unsafe extern "C" fn(Id, *mut usize, *mut c_uint, *mut c_uint) -> c_int;
    H5Pget_virtual_count: unsafe extern "C" fn(Id, *mut usize) -> c_int;
    H5Pget_virtual_vspace: extern "C" fn(Id, usize) -> Id;
    H5Pget_virtual_srcspace: extern "C" fn(Id, usize) -> Id;
    H5Pget_virtual_filename: unsafe extern "C" fn(Id, usize, *mut c_char, usize) -> isize;
    H5Pget_virtual_dsetname: unsafe extern "C" fn(Id, usize, *mut c_char, usize) -> isize;
    H5Pget_virtual_prefix: unsafe extern "C" fn(Id, *mut c_char, usize) -> isize;

    H5Screate_simple: unsafe extern "C" fn(c_int, *const u64, *const u64) -> Id;
    H5Sget_simple_extent_dims: unsafe extern "C" fn(Id, *mut u64, *mut u64) -> c_int;
    H5Sget_simple_extent_npoints: extern "C" fn(Id) -> i64;
    H5Sselect_hyperslab: unsafe extern "C" fn(Id, c_int, *const u64, *const u64, *const u64, *const u64) -> c_int;
    H5Sget_select_type: extern "C" fn(Id) -> c_int;
    H5Sget_regular_hyperslab: unsafe extern "C" fn(Id, *mut u64, *mut u64, *mut u64, *mut u64) -> c_int;

    H5Tequal: extern "C" fn(Id, Id) -> c_int;
    H5Tconvert: unsafe extern "C" fn(Id, Id, usize, *mut c_void, *mut c_void, Id) -> c_int;
    H5Tis_variable_str: extern "C" fn(Id) -> c_int;
    H5Tget_nmembers: extern "C" fn(Id) -> c_int;
    H5Tget_member_type: extern "C" fn(Id, c_uint) -> Id;
    H5Tget_member_offset: extern "C" fn(Id, c_uint) -> usize;
    H5Tget_member_index: unsafe extern "C" fn(Id, *const c_char) -> c_int;
    H5Tget_super: extern "C" fn(Id) -> Id;
} optional {
    H5Dread_chunk: unsafe extern "C" fn(Id, Id, *const u64, *mut u32, *mut c_void) -> c_int;
    H5Dread_chunk2: unsafe extern "C" fn(Id, Id, *const u64, *mut u32, *mut c_void, *mut usize) -> c_int;
    H5Dget_num_chunks: unsafe extern "C" fn(Id, Id, *mut u64) -> c_int;
    H5_checksum_metadata: unsafe extern "C" fn(*const u8, usize, u32) -> u32;
    H5Oget_info2: unsafe extern "C" fn(Id, *mut c_void, c_uint) -> c_int;
    H5Oget_info3: unsafe extern "C" fn(Id, *mut c_void, c_uint) -> c_int;
    H5Dchunk_iter: unsafe extern "C" fn(Id, Id, ChunkVisitor, *mut c_void) -> c_int;
    H5FDis_driver_registered_by_name: unsafe extern "C" fn(*const c_char) -> c_int;
    H5Pset_driver_by_name: unsafe extern "C" fn(Id, *const c_char, *const c_char) -> c_int;
    H5Fget_mpi_atomicity: unsafe extern "C" fn(Id, *mut c_void) -> c_int;
} }

/// `H5E_error2_t`.
#[repr(C)]
pub(crate) struct ErrorEntry {
    ids: [Id; 3],
    line: c_uint,
    function: *const c_char,
    file: *const c_char,
    description: *const c_char,
}

/// A copy of libhdf5 that has all that direct chunk I/O needs.
#[derive(Clone, Copy)]
pub struct Io {
    pub(super) hdf5: &'static Hdf5,
    pub(super) call: &'static Functions,
}

impl Hdf5 {
    pub fn io(&'static self) -> Option<Io> {
        Some(Io { hdf5: self, call: self.io.as_ref()? })
    }
}

impl Io {
    /// The copy that the module at `address` is, or links.
    pub fn linked_to(address: *const c_void) -> Result<Self> {
        static LINKED: Known = PerProcess::empty();
        let find = || {
            let inside = Library::containing(address)?.linked_symbol(c"H5Dwrite_chunk")?;
            Hdf5::calling_from(inside.as_ptr())
        };
        let message = "can't find the functions of the caller's HDF5. It must be 1.10.3 or later, and \
                       a shared library, or else be linked whole and with -rdynamic";
        let io = remembered(&LINKED, address.addr(), find).and_then(Hdf5::io);
        io.ok_or_else(|| Error::new(ErrorKind::Unavailable, message))
    }

    /// `class` must be one of this library's, which are static.
    pub(crate) fn register(self, class: *const c_void) -> Result<()> {
        // SAFETY: as above.
        self.check(unsafe { (self.call.H5Zregister)(class) }).map(drop)
    }

    /// Adds our filter to a dataset creation list, as a mandatory one.
    pub(crate) fn set_filter(self, creation_list: Id, words: &[u32]) -> Result<()> {
        let id = crate::FILTER_ID.into();
        // SAFETY: the pointer and the count describe `words`.
        let status =
            unsafe { (self.call.H5Pset_filter)(creation_list, id, 0, words.len(), words.as_ptr()) };
        self.check(status).map(drop)
    }

    pub fn hdf5(self) -> &'static Hdf5 {
        self.hdf5
    }

    /// Whether HDF5 has this filter, or finds a plugin for it.
    pub fn has_filter(self, id: u16) -> bool {
        (self.call.H5Zfilter_avail)(id.into()) > 0
    }

    /// Runs `work` while HDF5 prints no errors. They are returned instead, and some are expected.
    pub fn quietly<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Io, [*mut c_void; 2]);
        impl Drop for Restore {
            fn drop(&mut self) {
                // SAFETY: these are what HDF5 had before.
                unsafe { (self.0.call.H5Eset_auto2)(DEFAULT, self.1[0], self.1[1]) };
            }
        }
        let [mut printer, mut context] = [null_mut(); 2];
        // SAFETY: each pointer is to one pointer, and a null printer turns printing off.
        let _restore = unsafe {
            ((self.call.H5Eget_auto2)(DEFAULT, &raw mut printer, &raw mut context) >= 0).then(
                || {
                    (self.call.H5Eset_auto2)(DEFAULT, null_mut(), null_mut());
                    Restore(self, [printer, context])
                },
            )
        };
        work()
    }

    /// The result of a call, or its error if it is negative. No other call may come between.
    pub fn check<T: Copy + Default + PartialOrd>(self, result: T) -> Result<T> {
        /// Keeps the innermost message, but not one from the search for a plugin.
        unsafe extern "C" fn keep(_: c_uint, entry: *const ErrorEntry, kept: *mut c_void) -> c_int {
            // SAFETY: HDF5 passes an entry whose pointers are null or C strings, and ours from
            // below.
            unsafe {
                let text = |start: *const c_char| {
                    (!start.is_null()).then(|| CStr::from_ptr(start).to_string_lossy())
                };
                let kept = &mut *kept.cast::<Option<String>>();
                if kept.is_none()
                    && !text((*entry).function).is_some_and(|name| name.starts_with("H5PL"))
                {
                    *kept = text((*entry).description).map(Into::into);
                }
            }
            0
        }
        if result >= T::default() {
            return Ok(result);
        }
        let mut message = None::<String>;
        // SAFETY: `keep` takes a pointer to such an option.
        unsafe { (self.call.H5Ewalk2)(DEFAULT, H5E_WALK_UPWARD, keep, (&raw mut message).cast()) };
        let message = message.unwrap_or("an unknown error".into());
        Err(Error::new(ErrorKind::Io, format_args!("HDF5: {}", message.trim())))
    }

    /// Takes over the id that a call has returned.
    pub(super) fn own(self, id: Id) -> Result<Handle> {
        self.check(id).map(|id| Handle { io: self, id, is_ours: true })
    }

    /// The caller's id, which must be of this `H5I_type_t`. A reference of ours would keep HDF5
    /// from starting SWMR. None is needed, as a closed id is only an error, and never reused.
    pub(super) fn borrow(self, id: Id, kind: c_int, name: &str) -> Result<Handle> {
        if (self.call.H5Iget_type)(id) != kind {
            return Err(Error::new(ErrorKind::Invalid, format_args!("{id} is not an open {name}")));
        }
        Ok(Handle { io: self, id, is_ours: false })
    }

    /// The text of a function that reports its length when it is given no room.
    pub(super) fn text(self, get: impl Fn(*mut c_char, usize) -> isize) -> Result<Vec<u8>> {
        let mut text = vec![0_u8; self.check(get(null_mut(), 0))? as usize + 1];
        self.check(get(text.as_mut_ptr().cast(), text.len()))?;
        text.pop();
        Ok(text)
    }
}

/// An open object.
pub(super) struct Handle {
    pub io: Io,
    pub id: Id,
    is_ours: bool,
}

impl Handle {
    /// Runs `work` while a thread-safe HDF5 serves no other thread. This must be a property list,
    /// as `work` is the callback for its first property. It must not panic.
    pub fn within_lock(&self, mut work: &mut dyn FnMut()) {
        unsafe extern "C" fn run_once(_: Id, _: *const c_char, work: *mut c_void) -> c_int {
            // SAFETY: HDF5 passes the pointer from below.
            unsafe { (*work.cast::<&mut dyn FnMut()>())() };
            1
        }
        // SAFETY: the starting index is optional, and `run_once` takes a pointer to such a
        // reference.
        unsafe { (self.io.call.H5Piterate)(self.id, null_mut(), run_once, (&raw mut work).cast()) };
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if self.is_ours {
            (self.io.call.H5Idec_ref)(self.id);
        }
    }
}
