//! Groups: walking them, and keeping strings of bytes in them.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::null;

use h5zwasm::{Error, ErrorKind, Result};
use h5zwasm_platform::library::Library;

use super::io::{DEFAULT, Handle};
use super::{Dataset, File, Id, Io, functions};
use crate::array::memory::Output;
use crate::array::region::Region;

const H5I_FILE: c_int = 1;
const H5I_GROUP: c_int = 2;
const H5I_DATASET: c_int = 5;
const H5L_TYPE_HARD: c_int = 0;
const H5_INDEX_NAME: c_int = 0;
const H5_ITER_INC: c_int = 0;
const H5P_CRT_ORDER_TRACKED_AND_INDEXED: c_uint = 3;
const H5T_ENUM: c_int = 8;
const H5T_SGN_NONE: c_int = 0;
const H5D_VIRTUAL: c_int = 3;
const H5S_ALL: Id = 0;
const H5F_SCOPE_LOCAL: c_int = 0;

/// A new group's header has room for so many links, so that adding one takes a single write.
const LINKS: c_uint = 32;
/// This fits the name of a compressor and its hash.
const NAME_LEN: c_uint = 96;

/// The description of a link starts with its type, in every version.
type LinkVisitor = unsafe extern "C" fn(Id, *const c_char, *const c_int, *mut c_void) -> c_int;

functions! { Functions {
    H5Aexists: unsafe extern "C" fn(Id, *const c_char) -> c_int;
    H5Dcreate_anon: extern "C" fn(Id, Id, Id, Id, Id) -> Id;
    H5Fflush: extern "C" fn(Id, c_int) -> c_int;
    H5Gcreate_anon: extern "C" fn(Id, Id, Id) -> Id;
    H5Gget_create_plist: extern "C" fn(Id) -> Id;
    H5Ldelete: unsafe extern "C" fn(Id, *const c_char, Id) -> c_int;
    H5Lexists: unsafe extern "C" fn(Id, *const c_char, Id) -> c_int;
    H5Odecr_refcount: extern "C" fn(Id) -> c_int;
    H5Oincr_refcount: extern "C" fn(Id) -> c_int;
    H5Olink: unsafe extern "C" fn(Id, Id, *const c_char, Id, Id) -> c_int;
    H5Oopen: unsafe extern "C" fn(Id, *const c_char, Id) -> Id;
    H5Pcreate: extern "C" fn(Id) -> Id;
    H5Pget_class: extern "C" fn(Id) -> Id;
    H5Pget_external_count: extern "C" fn(Id) -> c_int;
    H5Pset_attr_creation_order: extern "C" fn(Id, c_uint) -> c_int;
    H5Pset_est_link_info: extern "C" fn(Id, c_uint, c_uint) -> c_int;
    H5Pset_link_creation_order: extern "C" fn(Id, c_uint) -> c_int;
    H5Pset_link_phase_change: extern "C" fn(Id, c_uint, c_uint) -> c_int;
    H5Tcopy: extern "C" fn(Id) -> Id;
    H5Tcreate: extern "C" fn(c_int, usize) -> Id;
    H5Tset_sign: extern "C" fn(Id, c_int) -> c_int;
} optional {
    H5Lvisit: unsafe extern "C" fn(Id, c_int, c_int, LinkVisitor, *mut c_void) -> c_int;
    H5Lvisit2: unsafe extern "C" fn(Id, c_int, c_int, LinkVisitor, *mut c_void) -> c_int;
} }

pub struct Group {
    handle: Handle,
    call: &'static Functions,
}

impl File {
    pub fn borrow(io: Io, id: Id) -> Result<Self> {
        io.borrow(id, H5I_FILE, "file").map(Self::new)
    }

    pub fn root(&self) -> Result<Group> {
        let Handle { io, id, .. } = self.handle;
        let call = io.hdf5.groups.as_ref().ok_or_else(|| {
            Error::new(
                ErrorKind::Unavailable,
                "the program's HDF5 doesn't export all its functions",
            )
        })?;
        // SAFETY: the name is a C string.
        Ok(Group { handle: io.own(unsafe { (call.H5Oopen)(id, c"/".as_ptr(), DEFAULT) })?, call })
    }
}

impl Group {
    /// The paths of all hard links beneath it.
    pub fn paths(&self) -> Result<Vec<CString>> {
        unsafe extern "C" fn keep(
            _: Id,
            path: *const c_char,
            kind: *const c_int,
            paths: *mut c_void,
        ) -> c_int {
            // SAFETY: HDF5 passes a C string and the link's description, and the pointer from
            // below.
            unsafe {
                if *kind == H5L_TYPE_HARD {
                    (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr(path).into());
                }
            }
            0
        }
        let (Handle { io, id, .. }, mut paths) = (&self.handle, Vec::<CString>::new());
        // SAFETY: `keep` takes a pointer to such a vector.
        io.check(self.call.H5Lvisit2.or(self.call.H5Lvisit).map_or(-1, |visit| unsafe {
            visit(*id, H5_INDEX_NAME, H5_ITER_INC, keep, (&raw mut paths).cast())
        }))?;
        Ok(paths)
    }

    /// The object at `path`, if it is of this `H5I_type_t`.
    fn open(&self, path: &CStr, kind: c_int) -> Result<Option<Handle>> {
        let Handle { io, id, .. } = self.handle;
        // SAFETY: the path is a C string.
        let object = io.own(unsafe { (self.call.H5Oopen)(id, path.as_ptr(), DEFAULT) })?;
        Ok(Some(object).filter(|it| (io.call.H5Iget_type)(it.id) == kind))
    }

    /// None if something else is at `path`.
    pub fn dataset(&self, path: &CStr) -> Result<Option<Dataset>> {
        self.open(path, H5I_DATASET)?.map(Dataset::new).transpose()
    }

    /// None if nothing or something else has this name.
    pub fn group(&self, name: &CStr) -> Result<Option<Self>> {
        let Handle { io, id, .. } = self.handle;
        // SAFETY: the name is a C string.
        if io.check(unsafe { (self.call.H5Lexists)(id, name.as_ptr(), DEFAULT) })? == 0 {
            return Ok(None);
        }
        Ok(self.open(name, H5I_GROUP)?.map(|handle| Self { handle, call: self.call }))
    }

    pub fn has_attribute(&self, name: &CStr) -> bool {
        // SAFETY: the name is a C string.
        unsafe { (self.call.H5Aexists)(self.handle.id, name.as_ptr()) > 0 }
    }

    /// Makes a group, which gets its name only once `fill` is done with it. It keeps the order of
    /// creation, without which netCDF won't write to the file.
    pub fn create_group(&self, name: &CStr, fill: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        let (Handle { io, id, .. }, call) = (&self.handle, self.call);
        // HDF5's constants are variables, which a program may have moved. So ask for the class.
        let model = io.own((call.H5Gget_create_plist)(*id))?;
        let class = io.own((call.H5Pget_class)(model.id))?;
        let list = io.own((call.H5Pcreate)(class.id))?;
        io.check((call.H5Pset_link_creation_order)(list.id, H5P_CRT_ORDER_TRACKED_AND_INDEXED))?;
        io.check((call.H5Pset_attr_creation_order)(list.id, H5P_CRT_ORDER_TRACKED_AND_INDEXED))?;
        io.check((call.H5Pset_link_phase_change)(list.id, LINKS, LINKS / 2))?;
        io.check((call.H5Pset_est_link_info)(list.id, LINKS, NAME_LEN))?;
        let group = Self { handle: io.own((call.H5Gcreate_anon)(*id, list.id, DEFAULT))?, call };
        fill(&group)?;
        self.link(name, &group.handle)
    }

    /// Stores bytes as a dataset, which gets its name only once it is complete.
    pub fn store(&self, name: &CStr, bytes: &[u8]) -> Result<()> {
        let (Handle { io, id, .. }, call) = (&self.handle, self.call);
        // Likewise: an enum is the one way to an integer type that needs no constant.
        let enumeration = io.own((call.H5Tcreate)(H5T_ENUM, 1))?;
        let base = io.own((io.call.H5Tget_super)(enumeration.id))?;
        let byte = io.own((call.H5Tcopy)(base.id))?;
        io.check((call.H5Tset_sign)(byte.id, H5T_SGN_NONE))?;
        let len = bytes.len() as u64;
        // SAFETY: the space has one extent, and `bytes` fill it.
        unsafe {
            let space = io.own((io.call.H5Screate_simple)(1, &raw const len, null()))?;
            let dataset =
                io.own((call.H5Dcreate_anon)(*id, byte.id, space.id, DEFAULT, DEFAULT))?;
            let start = bytes.as_ptr().cast();
            io.check((io.call.H5Dwrite)(dataset.id, byte.id, H5S_ALL, H5S_ALL, DEFAULT, start))?;
            self.link(name, &dataset)
        }
    }

    /// Names a new object. A flush writes in no safe order, so the object is flushed first.
    fn link(&self, name: &CStr, object: &Handle) -> Result<()> {
        let (Handle { io, id, .. }, call) = (&self.handle, self.call);
        // If its link reached the file before its count of links, it could never be deleted.
        io.check((call.H5Oincr_refcount)(object.id))?;
        let linked = self.flush().and_then(|()| {
            // SAFETY: the name is a C string.
            io.check(unsafe { (call.H5Olink)(object.id, *id, name.as_ptr(), DEFAULT, DEFAULT) })
        });
        io.check((call.H5Odecr_refcount)(object.id))?;
        linked.and_then(|_| self.flush())
    }

    /// The bytes of a dataset, if `admit` accepts it and their count.
    pub fn load(
        &self,
        name: &CStr,
        admit: impl Fn(&Dataset, u64) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let unfit = || Error::new(ErrorKind::Corrupt, "it is not a row of bytes inside the file");
        let (io, dataset) = (self.handle.io, self.dataset(name)?.ok_or_else(unfit)?);
        let list = dataset.creation_list()?;
        if (io.call.H5Pget_layout)(list) == H5D_VIRTUAL
            || (self.call.H5Pget_external_count)(list) != 0
            || !dataset.datatype.is_number()
            || dataset.datatype.size() != 1
        {
            return Err(unfit());
        }
        let [len] = dataset.extents()?[0][..] else { return Err(unfit()) };
        admit(&dataset, len)?;
        let mut bytes = vec![0; len as usize];
        let mut out = Output::packed(&mut bytes, &[len as usize], 1);
        dataset.read(&dataset.datatype, &Region::whole(&[len]), &mut out)?;
        Ok(bytes)
    }

    pub fn remove(&self, name: &CStr) -> Result<()> {
        let Handle { io, id, .. } = self.handle;
        // SAFETY: the name is a C string.
        io.check(unsafe { (self.call.H5Ldelete)(id, name.as_ptr(), DEFAULT) })?;
        self.flush()
    }

    fn flush(&self) -> Result<()> {
        self.handle.io.check((self.call.H5Fflush)(self.handle.id, H5F_SCOPE_LOCAL)).map(drop)
    }
}
