//! A file driver that has HDF5 work on a [`Draft`], so that none of its writes reaches the disk.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::slice;

use h5zwasm::Result;
use hdf5_metno_sys::h5fd::H5FDregister;
use hdf5_metno_sys::h5i::hid_t;
use hdf5_metno_sys::h5p::H5Pset_driver;

use super::{Id, check};
use crate::in_place::Draft;

/// HDF5 leaves the values from 256 to 511 to drivers that no file ever names.
const DRIVER_VALUE: c_int = 511;
const H5F_CLOSE_WEAK: c_int = 1;
const H5FD_MEM_SUPER: c_int = 1;
/// `H5FD_FEAT_AGGREGATE_METADATA` and `H5FD_FEAT_AGGREGATE_SMALLDATA`, as the usual driver has
/// them.
const FEATURES: c_ulong = 0x01 | 0x10;
/// `H5FD_FLMAP_DICHOTOMY`, which the free-space records of the usual driver's files follow.
const FREE_LISTS: [c_int; 7] = [1, 1, 1, 3, 3, 1, 1];
/// The name by which HDF5 opens the draft. The driver refuses any other file.
pub const NAME: &CStr = c"(draft)";

thread_local! {
    static OFFERED: RefCell<Option<Rc<RefCell<Draft>>>> = const { RefCell::new(None) };
}

/// An open file. It starts with room for an `H5FD_t`, which HDF5 fills in.
#[repr(C)]
struct Open {
    public: [u64; 32],
    end_of_addresses: u64,
    draft: Rc<RefCell<Draft>>,
}

/// `H5FD_class_t` of version 1, which HDF5 checks. Each array stands for members that stay null.
#[repr(C)]
struct Class {
    version: c_uint,
    value: c_int,
    name: *const c_char,
    max_address: u64,
    close_degree: c_int,
    superblock_and_lists: [usize; 11],
    open: unsafe extern "C" fn(*const c_char, c_uint, hid_t, u64) -> *mut Open,
    close: unsafe extern "C" fn(*mut Open) -> c_int,
    compare: [usize; 1],
    query: extern "C" fn(*const Open, Option<&mut c_ulong>) -> c_int,
    allocation: [usize; 3],
    get_eoa: extern "C" fn(&Open, c_int) -> u64,
    set_eoa: extern "C" fn(&mut Open, c_int, u64) -> c_int,
    get_eof: extern "C" fn(&Open, c_int) -> u64,
    get_handle: [usize; 1],
    read: unsafe extern "C" fn(&Open, c_int, hid_t, u64, usize, *mut c_void) -> c_int,
    write: unsafe extern "C" fn(&Open, c_int, hid_t, u64, usize, *const c_void) -> c_int,
    vectors_and_flush: [usize; 5],
    truncate: extern "C" fn(&Open, hid_t, bool) -> c_int,
    lock: extern "C" fn(&Open, bool) -> c_int,
    unlock_and_control: [usize; 3],
    free_lists: [c_int; 7],
}

/// Runs `open_file`, during which the access list leads to the draft under [`NAME`].
pub(super) fn with_draft<T>(
    access: &Id,
    draft: &Rc<RefCell<Draft>>,
    open_file: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let class = Class {
        version: 1,
        value: DRIVER_VALUE,
        name: c"h5zwasm-draft".as_ptr(),
        max_address: i64::MAX as u64,
        close_degree: H5F_CLOSE_WEAK,
        superblock_and_lists: [0; _],
        open,
        close,
        compare: [0; _],
        query,
        allocation: [0; _],
        get_eoa,
        set_eoa,
        get_eof,
        get_handle: [0; _],
        read,
        write,
        vectors_and_flush: [0; _],
        truncate,
        lock,
        unlock_and_control: [0; _],
        free_lists: FREE_LISTS,
    };
    // SAFETY: HDF5 copies the class, whose name is static, and the driver takes no settings.
    unsafe {
        let driver = check(H5FDregister((&raw const class).cast()))?;
        check(H5Pset_driver(access.0, driver, null()))?;
    }
    OFFERED.set(Some(Rc::clone(draft)));
    let result = open_file();
    OFFERED.set(None);
    result
}

unsafe extern "C" fn open(name: *const c_char, _: c_uint, _: hid_t, _: u64) -> *mut Open {
    // SAFETY: HDF5 passes a C string.
    let is_draft = unsafe { CStr::from_ptr(name) } == NAME;
    let draft = OFFERED.with_borrow(Clone::clone).filter(|_| is_draft);
    draft.map_or(null_mut(), |draft| {
        Box::into_raw(Box::new(Open { public: [0; _], end_of_addresses: 0, draft }))
    })
}

unsafe extern "C" fn close(file: *mut Open) -> c_int {
    // SAFETY: `open` has made this box, and HDF5 closes each file once.
    drop(unsafe { Box::from_raw(file) });
    0
}

extern "C" fn query(_: *const Open, features: Option<&mut c_ulong>) -> c_int {
    features.into_iter().for_each(|features| *features = FEATURES);
    0
}

extern "C" fn get_eoa(file: &Open, _: c_int) -> u64 {
    file.end_of_addresses
}

extern "C" fn set_eoa(file: &mut Open, _: c_int, end: u64) -> c_int {
    file.end_of_addresses = end;
    0
}

extern "C" fn get_eof(file: &Open, _: c_int) -> u64 {
    file.draft.borrow().len
}

/// The draft holds the lock already. Without this, HDF5 would also ignore another writer's mark.
extern "C" fn lock(_: &Open, _: bool) -> c_int {
    0
}

extern "C" fn truncate(file: &Open, _: hid_t, _: bool) -> c_int {
    file.draft.borrow_mut().len = file.end_of_addresses;
    0
}

unsafe extern "C" fn read(
    file: &Open,
    _: c_int,
    _: hid_t,
    offset: u64,
    len: usize,
    start: *mut c_void,
) -> c_int {
    // SAFETY: HDF5 passes a buffer with its size, and it is initialised before it is lent out.
    let out = unsafe {
        start.cast::<u8>().write_bytes(0, len);
        slice::from_raw_parts_mut(start.cast(), len)
    };
    file.draft.borrow().read(offset, out).map_or(-1, |()| 0)
}

unsafe extern "C" fn write(
    file: &Open,
    kind: c_int,
    _: hid_t,
    offset: u64,
    len: usize,
    start: *const c_void,
) -> c_int {
    // SAFETY: HDF5 passes a buffer with its size.
    let bytes = unsafe { slice::from_raw_parts(start.cast(), len) };
    let mut draft = file.draft.borrow_mut();
    if kind == H5FD_MEM_SUPER && draft.superblock.is_empty() {
        draft.superblock = offset..offset + len as u64;
    }
    draft.write(offset, bytes).map_or(-1, |()| 0)
}
