//! The caller's own libhdf5, reached without linking it.
//!
//! This bottom layer holds the workarounds for HDF5's traps. The filter, direct chunk I/O and the
//! command all go through it.
//!
//! Ids belong to one copy of the library, and a process may hold several. Call HDF5 only on the
//! thread on which it called us: another would wait for ever for its lock.
#![allow(unsafe_code, reason = "these are calls into libhdf5")]

mod census;
mod chunks;
mod creation_list;
mod dataset;
mod datatype;
mod errors;
mod file;
mod filter;
mod gds;
mod group;
mod io;
mod mappings;
mod members;
mod open;
mod superblock;

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};

use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_platform::PerProcess;
use h5zwasm_platform::heap::Heap;
use h5zwasm_platform::library::{Library, base_of};

pub use census::{Fronts, Search, Users};
pub use chunks::{ChunkLocation, Stored};
pub use dataset::{Allocation, Dataset, Datatype, Filling};
pub use file::File;
pub use filter::Filter;
pub use gds::Handover;
pub use group::Group;
pub use io::Io;
pub use mappings::{Mapping, Source};

/// `hid_t`, since HDF5 1.10.
pub type Id = i64;

/// Declares a table of HDF5's functions. Those after `optional` are missing from some versions.
macro_rules! functions {
    ($table:ident { $($name:ident: $signature:ty;)* } optional { $($rare:ident: $rare_signature:ty;)* }) => {
        #[expect(non_snake_case, reason = "these are HDF5's names")]
        pub(crate) struct $table {
            $(pub $name: $signature,)*
            $(pub $rare: Option<$rare_signature>,)*
        }

        impl $table {
            pub fn find(library: &Library) -> Option<Self> {
                use std::mem::transmute;
                let find = |name: &str| Some(library.symbol(&std::ffi::CString::new(name).ok()?)?.as_ptr());
                // SAFETY: HDF5's headers give each function this signature, from 1.10 to 2.2.
                unsafe {
                    Some(Self {
                        $($name: transmute::<*mut c_void, $signature>(find(stringify!($name))?),)*
                        $($rare: find(stringify!($rare)).map(|it| transmute::<*mut c_void, $rare_signature>(it)),)*
                    })
                }
            }
        }
    };
}
use functions;

functions! { Functions {
    H5get_libversion: unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint) -> c_int;
    H5Iis_valid: extern "C" fn(Id) -> c_int;

    H5Pget_nfilters: extern "C" fn(Id) -> c_int;
    H5Pget_filter2: unsafe extern "C" fn(Id, c_uint, *mut c_uint, *mut usize, *mut c_uint, usize, *mut c_char, *mut c_uint) -> c_int;
    H5Pmodify_filter: unsafe extern "C" fn(Id, c_int, c_uint, usize, *const c_uint) -> c_int;
    H5Pget_chunk: unsafe extern "C" fn(Id, c_int, *mut u64) -> c_int;
    H5Pfill_value_defined: unsafe extern "C" fn(Id, *mut c_int) -> c_int;
    H5Pget_fill_value: unsafe extern "C" fn(Id, Id, *mut c_void) -> c_int;

    H5Tget_class: extern "C" fn(Id) -> c_int;
    H5Tget_size: extern "C" fn(Id) -> usize;
    H5Tget_precision: extern "C" fn(Id) -> usize;
    H5Tget_order: extern "C" fn(Id) -> c_int;
    H5Tget_sign: extern "C" fn(Id) -> c_int;
    H5Tget_ebias: extern "C" fn(Id) -> usize;
    H5Tget_fields: unsafe extern "C" fn(Id, *mut usize, *mut usize, *mut usize, *mut usize, *mut usize) -> c_int;

    H5Eregister_class: unsafe extern "C" fn(*const c_char, *const c_char, *const c_char) -> Id;
    H5Eget_class_name: unsafe extern "C" fn(Id, *mut c_char, usize) -> isize;
    H5Ecreate_msg: unsafe extern "C" fn(Id, c_int, *const c_char) -> Id;
    H5Ecreate_stack: extern "C" fn() -> Id;
    H5Epush2: unsafe extern "C" fn(Id, *const c_char, *const c_char, c_uint, Id, Id, Id, *const c_char, ...) -> c_int;
    H5Eset_current_stack: extern "C" fn(Id) -> c_int;
} optional {} }

/// One copy of libhdf5.
pub struct Hdf5 {
    call: Functions,
    version: [c_uint; 3],
    pub(crate) heap: Option<Heap>,
    /// A program that links HDF5 statically may lack these.
    io: Option<io::Functions>,
    groups: Option<group::Functions>,
    drivers: file::Drivers,
    error_ids: Mutex<Option<errors::ErrorIds>>,
    census: Mutex<census::Census>,
    virtuals: Mutex<mappings::Cache>,
}

impl Hdf5 {
    /// Whether it refuses a decoded chunk that is too short. Earlier versions read past its end.
    pub fn checks_decoded_len(&self) -> bool {
        self.version >= [2, 2, 0]
    }

    /// The copy that holds the code at `address`, if it exports its functions.
    pub fn calling_from(address: *const c_void) -> Option<&'static Self> {
        // Finding the library of an address takes as long as coding a small chunk.
        static CALLERS: Known = PerProcess::empty();
        static COPIES: Known = PerProcess::empty();
        remembered(&CALLERS, address.addr(), || {
            let find = || Some(&*Box::leak(Box::new(Self::find(address)?)));
            remembered(&COPIES, base_of(address)?, find)
        })
    }

    fn find(address: *const c_void) -> Option<Self> {
        let library = Library::containing(address)?;
        let (call, io) = (Functions::find(&library)?, io::Functions::find(&library));
        let [mut major, mut minor, mut release] = [0; 3];
        // SAFETY: each pointer is to one number.
        unsafe { (call.H5get_libversion)(&raw mut major, &raw mut minor, &raw mut release) };
        // Before 1.10, ids had 32 bits.
        ((major, minor) >= (1, 10)).then(|| Self {
            call,
            version: [major, minor, release],
            heap: Heap::of_hdf5(&library),
            io,
            groups: group::Functions::find(&library),
            drivers: file::Drivers::find(&library),
            error_ids: Mutex::default(),
            census: Mutex::default(),
            virtuals: Mutex::default(),
        })
    }
}

/// Copies of HDF5, by an address.
type Known = PerProcess<Mutex<HashMap<usize, Option<&'static Hdf5>>>>;

/// No lock is held during `find`, which calls HDF5. On a thread-safe HDF5 it may wait for another
/// thread, which is in a callback of ours and needs that lock.
fn remembered(
    known: &'static Known,
    address: usize,
    find: impl FnOnce() -> Option<&'static Hdf5>,
) -> Option<&'static Hdf5> {
    let known = known.get_or_init(Mutex::default);
    if let Some(copy) = lock(known).get(&address) {
        return *copy;
    }
    let copy = find();
    *lock(known).entry(address).or_insert(copy)
}

/// Locks a mutex even after a panic. Ours guard caches, which stay valid.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The result of the HDF5 function `name`, unless it is negative.
fn checked(name: &str, result: c_int) -> Result<c_int> {
    if result < 0 {
        Err(Error::new(ErrorKind::Failed, format_args!("{name} failed")))
    } else {
        Ok(result)
    }
}
